"""Finds the outliers and the steps (tamping, or a sudden defect) in each history.

A smoother for a slowly bending trend gives, for every pass at once, the odds that it is an outlier
and the odds that the level stepped just before it. The best supported changes are made, or earlier
ones undone, until none would make the history more probable.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from permway.forecast.auto.blocks import HistoryBlock
from permway.forecast.auto.smoother import shocks
from permway.model.arrays import Bools, Floats

# The assumed size of an outlier or step: about what tamping takes off.
USUAL_JUMP_MM = 0.5
# The growth assumed before any pass is seen, and its standard deviation, both in mm a year.
USUAL_RATE_MM_PER_YEAR, USUAL_RATE_SPREAD = 0.2, 0.5
# Two passes on one day can still have a night's tamping between them.
SHORTEST_GAP_YEARS = 0.003
# The weight of the line's noise against a segment's own.
LINE_NOISE_PASSES = 30
# Changes closer than this many passes are judged one after the other.
REACH_PASSES = 12
# What `_running_median` spans: enough to outvote two outliers in a row.
RUNNING_MEDIAN_PASSES = 5
# Bounds the time. Each round makes the best supported changes in every unsettled segment.
MOST_ROUNDS = 40
# In standard errors: a smaller shock cannot be likelier than noise, a larger residual would inflate the
# estimate of the noise, and a pass this far from the running median is an outlier from the start.
TESTED_SDS, CAPPED_SDS, PLAIN_OUTLIER_SDS = 2, 3.0, 4
# A segment is screened again if the logarithm of its noise variance has changed by more than this.
SETTLED_NOISE_CHANGE = 0.25
# A pass is marked and unmarked only once, or a close call could be made and undone for ever.
MOST_CHANGES = 2


@dataclass(frozen=True, slots=True)
class Hazards:
    """How often each disturbance occurs. The defaults hold until a line shows its own."""

    outlier_share: float = 0.02
    falls_per_year: float = 0.5
    rises_per_year: float = 0.02


@dataclass(frozen=True)
class Screened:
    """Passes by segments: the size of each outlier and of each step before a pass, and 0 elsewhere.

    Recorded tamping frees the level too, but is not among these steps.
    A latest pass that stands apart is always given as an outlier, as nothing yet tells it from a step.
    """

    outlier_mm: Floats
    step_mm: Floats
    noise_factor: Floats


def rough_rates(block: HistoryBlock) -> tuple[Floats, Floats]:
    """A growth rate that ignores outliers and steps, and how far (0 to 1) the passes determine it."""
    counts = block.real.sum(axis=0)
    passes = np.arange(len(block.years))[:, None]
    lag = np.maximum(counts // np.maximum(2 * block.tamped.sum(axis=0) + 2, 6), 1)
    earlier = np.maximum(passes - lag, 0)
    years = block.years - np.take_along_axis(block.years, earlier, axis=0)
    cycle = block.tamped.cumsum(axis=0)
    usable = (passes - lag >= len(passes) - counts) & (years > 0)
    usable &= cycle == np.take_along_axis(cycle, earlier, axis=0)
    rises = block.sd_mm - np.take_along_axis(block.sd_mm, earlier, axis=0)
    slopes = np.sort(np.where(usable, rises / np.maximum(years, 1e-9), np.inf), axis=0)
    pairs = usable.sum(axis=0)
    median = np.where(pairs > 0, slopes[pairs // 2, np.arange(len(pairs))], 0.0)
    information = (usable * years**2 / (4 * block.variance)).sum(axis=0) * USUAL_RATE_SPREAD**2
    known = information / (1 + information)
    return known * np.maximum(median, 0.0) + (1 - known) * USUAL_RATE_MM_PER_YEAR, known


def screen(block: HistoryBlock, line_rate: float, hazards: Hazards) -> Screened:
    """Find a block's outliers and steps. `line_rate` is the line's mean growth in mm a year."""
    rate = (rough_rates(block)[0] + line_rate) / 2
    outliers = plain_outliers(block, rate)
    steps, noise_factor = np.zeros_like(outliers), np.ones(len(rate))
    unsettled, changes = np.arange(len(rate)), np.zeros((2, *outliers.shape), np.int8)
    for _ in range(MOST_ROUNDS):
        part = block.columns(unsettled)
        current = Screened(outliers[:, unsettled], steps[:, unsettled], noise_factor[unsettled])
        undecided = changes[..., unsettled] < MOST_CHANGES
        revised, chosen = _revise(part, current, undecided, rate[unsettled], hazards)
        changes[..., unsettled] += chosen
        rescaled = np.abs(np.log(revised.noise_factor / current.noise_factor)) > SETTLED_NOISE_CHANGE
        outliers[:, unsettled], steps[:, unsettled] = revised.outlier_mm, revised.step_mm
        noise_factor[unsettled] = revised.noise_factor
        unsettled = unsettled[chosen.any(axis=(0, 1)) | rescaled]
        if not unsettled.size:
            break
    return Screened(outliers, steps, noise_factor)


def plain_outliers(block: HistoryBlock, rate: Floats) -> Floats:
    """A running median keeps steps, and stops two outliers in a row from being taken for a pair of them."""
    level = block.sd_mm - rate * block.years
    apart = level - _running_median(level)
    allowed = (
        PLAIN_OUTLIER_SDS * np.sqrt(block.variance + block.weather_variance) + 2 * rate * block.gaps_years
    )
    beside_tamping = block.tamped | np.roll(block.tamped, -1, axis=0)
    return np.where(block.real & ~beside_tamping & (np.abs(apart) > allowed), apart, 0.0)


def _running_median(values: Floats) -> Floats:
    """Of five passes. SciPy's filter takes ten times as long."""
    padded = np.pad(values, ((2, 2), (0, 0)), "edge")
    lower, higher = np.minimum(padded[:-1], padded[1:]), np.maximum(padded[:-1], padded[1:])
    # Of the four neighbours, neither the lowest nor the highest can be the median.
    one, other = np.maximum(lower[:-3], lower[3:]), np.minimum(higher[:-3], higher[3:])
    return np.clip(values, np.minimum(one, other), np.maximum(one, other))


def residuals_mm(block: HistoryBlock, screened: Screened, rate: Floats) -> Floats:
    """How far each pass lies from the smoothed trend."""
    noise = block.noise(screened.noise_factor) + _jump_variance(screened.outlier_mm)
    return np.asarray(noise * shocks(block, noise, _jump_variance(screened.step_mm), rate)[0][0])


def _jump_variance(size_mm: Floats) -> Floats:
    return np.where(size_mm != 0, np.maximum(size_mm**2, USUAL_JUMP_MM**2), 0.0)


def _revise(
    block: HistoryBlock, current: Screened, undecided: Bools, rate: Floats, hazards: Hazards
) -> tuple[Screened, Bools]:
    sizes_now = np.stack([current.outlier_mm, current.step_mm])
    allowed, present = _jump_variance(sizes_now), sizes_now != 0
    noise = block.noise(current.noise_factor) + allowed[0]
    score, precision = shocks(block, noise, allowed[1], rate)
    sizes = score / np.maximum(precision, 1e-12)

    tested = np.nonzero(present | (score * sizes > TESTED_SDS**2))
    size_mm, gap_years = sizes[tested], np.maximum(block.gaps_years[tested[1:]], SHORTEST_GAP_YEARS)
    per_year = np.where(size_mm < 0, hazards.falls_per_year, hazards.rises_per_year)
    prior_odds = np.where(tested[0] == 0, hazards.outlier_share, 2 * per_year * gap_years)
    # What the precision would be without the allowance already made at that pass.
    bare = precision[tested] / np.maximum(1 - allowed[tested] * precision[tested], 1e-12)
    widening = _jump_variance(size_mm) * np.maximum(bare, 0.0)
    log_odds = (size_mm**2 * bare * widening / (1 + widening) - np.log1p(widening)) / 2 + np.log(prior_odds)

    gain = np.zeros_like(sizes)
    gain[tested] = np.where(present[tested], -log_odds, log_odds) * undecided[tested]
    gain[0, ~block.real] = gain[1, block.tamped] = 0.0
    # A step needs two passes on either side, or it is only an outlier.
    gain[1, :2] = gain[1, -1] = 0.0
    gain[1, 2:][~block.real[:-2]] = 0.0
    # The first of two passes cannot be judged: if they disagree, the latest is the one marked.
    gain[0, :-1, block.real.sum(axis=0) <= 2] = 0.0
    # Equal gains are settled in favour of the later pass.
    gain *= 1 + 1e-6 * np.linspace(0, 1, gain.shape[1])[:, None]
    best = gain.max(axis=0)
    nearby = ndimage.maximum_filter1d(best, 2 * REACH_PASSES + 1, axis=0)
    chosen = (gain > 1e-3) & (gain == nearby) & (gain >= best.max(axis=0) / 2)
    outliers, steps = np.where(present ^ chosen, sizes, 0.0)

    # Where the weather hides the noise, a pass says little of it.
    ordinary = (block.real & ~present[0]) * (1 - block.weather_variance / noise) ** 2
    squares = np.minimum(score[0] * sizes[0], CAPPED_SDS**2) * current.noise_factor
    total, count = (squares * ordinary).sum(axis=0), ordinary.sum(axis=0)
    factor = (total + LINE_NOISE_PASSES) / (count + LINE_NOISE_PASSES)
    return Screened(outliers, steps, factor), chosen
