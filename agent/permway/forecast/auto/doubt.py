"""Whether a latest pass that stands apart is an outlier or the first sight of a step.

Its own history cannot say. The line can: it shows how often outliers and steps of that size occur, and
whether many segments have stepped lately, as they do in a tamping campaign.
"""

from dataclasses import dataclass, field

import numpy as np

from permway.forecast.auto import screening
from permway.forecast.auto.blocks import Block
from permway.samples import Floats

# The weights of the built-in beliefs against what the line shows.
BELIEF_YEARS, BELIEF_PASSES, BELIEF_STEPS = 10.0, 100.0, 1.0
RECENT_PASSES = 4
# Sizes are alike within this much of their logarithm.
LIKENESS = 0.35
SIZES_MM = np.geomspace(0.02, 20, 60)


@dataclass
class Tally:
    """The outliers and steps of the line, and the passes and years in which they occurred."""

    passes: int = 0
    years: float = 0.0
    recent_years: float = 0.0
    outliers_mm: list[float] = field(default_factory=list)
    steps_mm: list[float] = field(default_factory=list)
    recent_steps_mm: list[float] = field(default_factory=list)

    def add(self, block: Block, screened: screening.Screened) -> None:
        outliers, steps, gaps = screened.outlier_mm[:-1], screened.step_mm[:-1], block.gaps_years
        self.passes += int(block.real[:-1].sum())
        self.years += float(gaps[:-1].sum())
        self.recent_years += float(gaps[-RECENT_PASSES:].sum())
        self.outliers_mm += outliers[outliers != 0].tolist()
        self.steps_mm += steps[steps != 0].tolist()
        recent = screened.step_mm[-RECENT_PASSES:]
        self.recent_steps_mm += recent[recent != 0].tolist()

    def chance_of_step(self, size_mm: Floats, gap_years: Floats) -> Floats:
        chance = np.zeros(len(size_mm))
        for sign, per_year in ((-1, screening.FALLS_PER_YEAR), (1, screening.RISES_PER_YEAR)):
            these = np.sign(size_mm) == sign
            sizes, gaps = np.abs(size_mm[these]), np.maximum(gap_years[these], screening.SHORTEST_GAP_YEARS)
            steps, outliers = sign * np.array(self.steps_mm), sign * np.array(self.outliers_mm)
            years = self.years + BELIEF_YEARS
            as_step = _alike(sizes, steps, per_year * BELIEF_YEARS) / years * gaps
            believed_outliers = screening.OUTLIER_SHARE / 2 * BELIEF_PASSES
            as_outlier = _alike(sizes, outliers, believed_outliers) / (self.passes + BELIEF_PASSES)
            expected = (np.sum(steps > 0) + per_year * BELIEF_YEARS) / years * self.recent_years
            seen = np.sum(sign * np.array(self.recent_steps_mm) > 0)
            for _ in range(20):
                lately = (seen + chance[these].sum() + BELIEF_STEPS) / (expected + BELIEF_STEPS)
                chance[these] = lately * as_step / (lately * as_step + as_outlier)
        return chance


def _alike(sizes_mm: Floats, seen_mm: Floats, believed: float) -> Floats:
    """How many of those seen, and of those believed in beforehand, are of about each size."""
    grid = np.log(SIZES_MM)
    counts = np.bincount(np.searchsorted(grid[:-1], np.log(seen_mm[seen_mm > 0])), minlength=len(grid))
    usual = np.exp(-((grid - np.log(screening.USUAL_JUMP_MM)) ** 2) / 2)
    kernel = np.exp(-(((grid[:, None] - grid) / LIKENESS) ** 2) / 2)
    return np.interp(np.log(sizes_mm), grid, kernel @ (counts + believed * usual / usual.sum()))
