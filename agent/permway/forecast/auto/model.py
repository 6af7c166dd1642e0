"""Fits `auto` to a line and forecasts with it. A long line is fitted in pieces, which bounds the memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from permway.forecast.auto import unexplained
from permway.forecast.auto.blocks import HistoryBlock, cut_blocks
from permway.forecast.auto.cycles import is_tamping, level_corrections_mm, tamping_cycles
from permway.forecast.auto.line import Prior, learn_prior, posterior, weights_by_track
from permway.forecast.auto.noise import source_gains, unstated_variances
from permway.forecast.auto.outlier_or_step import LatestPassCounts, jumps_at
from permway.forecast.auto.piece import Piece, Restored
from permway.forecast.auto.screening import (
    USUAL_RATE_MM_PER_YEAR,
    Hazards,
    Screened,
    residuals_mm,
    rough_rates,
    screen,
)
from permway.forecast.auto.season_search import find_seasons
from permway.forecast.auto.seasons import Seasons, at_time_of_year
from permway.forecast.auto.sums import history_sums, join_sums
from permway.forecast.auto.trend import likely_laws
from permway.forecast.histories import Histories
from permway.forecast.outlook import Outlook, join_outlooks
from permway.forecast.two_cores import EachPiece
from permway.model.arrays import Floats
from permway.model.units import SECONDS_PER_YEAR

# The line's priors are estimated from at most this many segments. More would hardly change them.
PRIOR_SEGMENTS = 2000
# A longer line is fitted in pieces of about this many segments.
PIECE_SEGMENTS = 1000
# The priors scale with the line's rate, so a line that has not yet changed needs a floor.
LEAST_RATE_MM_PER_YEAR = 0.05
# The laws' shapes scale with the length of the history. Weeks of passes must not make them steep.
SHORTEST_SPAN_YEARS = 1.0
# With less than either, noise hides a segment's own rate, and its note says so.
SHORT_HISTORY_PASSES, SHORT_HISTORY_YEARS = 4, 0.25
# The usual rate counts as this many segments in the line's mean, so it matters only if no rate is known.
USUAL_RATE_SEGMENTS = 0.2


@dataclass(frozen=True)
class Auto:
    """`pieces` holds the rows of each piece of line, and its forecast. `cycles` is as `tamping_cycles` gives.

    `last_maintenance_s` is the time of the first pass after the latest tamping found, or NaN.
    """

    pieces: list[tuple[slice, Piece]]
    cycles: pd.DataFrame
    last_maintenance_s: Floats
    notes: list[str]

    def predict(self, lead_years: Floats, limit_mm: Floats) -> Outlook:
        """See `Fitted`."""
        return join_outlooks([piece.predict(lead_years[rows], limit_mm[rows]) for rows, piece in self.pieces])


@dataclass(frozen=True)
class _Line:
    """What is learnt from the whole line: by source, the gain and unstated variance, then its growth."""

    gains: Floats
    variances: Floats
    rate: float
    span_years: float
    hazards: Hazards
    prior: Prior | None = None


def fit_auto(
    histories: Histories, progress: Callable[[float], None] = lambda _share: None, each_piece: EachPiece = map
) -> Auto:
    """Fit seasons and growth laws to every segment, with priors estimated from the whole line.

    The steps are: each source's noise and gain, the seasons, the outliers and steps, the sums of each
    history, the line's priors, and each segment's posterior. `progress` hears the share that is done.
    """
    sample = histories.sample(PRIOR_SEGMENTS)
    line, seasons = _learn_line(sample)
    fitted, prior = _fit_piece(sample, seasons, line)
    if len(sample) == len(histories):
        return fitted
    edges = np.linspace(0, len(histories), len(histories) // PIECE_SEGMENTS + 1).astype(int).tolist()
    pieces, line = [slice(*ends) for ends in pairwise(edges)], replace(line, prior=prior)

    def fit(rows: slice) -> Auto:
        piece = histories.piece(rows)
        seasons = find_seasons(list(cut_blocks(piece, line.gains, line.variances)), piece.segments, line.rate)
        return _fit_piece(piece, seasons, line)[0]

    parts = []
    for rows, part in zip(pieces, each_piece(fit, pieces), strict=True):
        progress(rows.stop / len(histories))
        parts.append((rows, part))
    return Auto(
        [(rows, part.pieces[0][1]) for rows, part in parts],
        pd.concat([part.cycles.assign(segment=part.cycles["segment"] + rows.start) for rows, part in parts]),
        np.concatenate([part.last_maintenance_s for _, part in parts]),
        [note for _, part in parts for note in part.notes],
    )


def _learn_line(sample: Histories) -> tuple[_Line, Seasons]:
    gains, variances = source_gains(sample), unstated_variances(sample)
    blocks = list(cut_blocks(sample, gains, variances))
    seasons = find_seasons(blocks, sample.segments, _line_rate(blocks))
    if seasons.present.any():
        # Between passes that are weeks apart, a season looks like noise.
        season_mm = at_time_of_year(seasons.height_mm, sample.segment, sample.time_s / SECONDS_PER_YEAR)
        calm = replace(sample, sd_mm=sample.sd_mm - season_mm * gains[sample.source])
        variances = np.minimum(variances, unstated_variances(calm))
        blocks = [seasons.removed_from(block) for block in cut_blocks(sample, gains, variances)]
    rate, tally = _line_rate(blocks), LatestPassCounts()
    for block in blocks:
        tally.add(block, screen(block, rate, Hazards()))
    span_years = max(float(np.median(sample.span_years)), SHORTEST_SPAN_YEARS)
    return _Line(gains, variances, rate, span_years, tally.hazards()), seasons


def _line_rate(blocks: list[HistoryBlock]) -> float:
    rates, known = np.hstack([rough_rates(block) for block in blocks])
    mean = (rates @ known + USUAL_RATE_SEGMENTS * USUAL_RATE_MM_PER_YEAR) / (
        known.sum() + USUAL_RATE_SEGMENTS
    )
    return max(float(mean), LEAST_RATE_MM_PER_YEAR)


def _fit_piece(histories: Histories, seasons: Seasons, line: _Line) -> tuple[Auto, Prior]:
    """A piece's fit, and the priors of the laws: the line's, or if it has none yet, the piece's own."""
    tally, as_outlier, as_step, cycles = LatestPassCounts(), [], [], []
    apart_mm, calm_mm, gap_years, stepped, change, departure, variance, per_year = np.zeros(
        (8, len(histories))
    )
    latest_is_tamping = np.zeros(len(histories), bool)
    for measured in cut_blocks(histories, line.gains, line.variances):
        block, rows = seasons.removed_from(measured), measured.rows
        screened = screen(block, line.rate, line.hazards)
        tally.add(block, screened)
        apart_mm[rows], calm_mm[rows] = screened.outlier_mm[-1], block.sd_mm[-1]
        gap_years[rows], latest_is_tamping[rows] = (
            block.gaps_years[-1],
            is_tamping(block, screened.outlier_mm)[-1],
        )
        residual_mm = residuals_mm(block, screened, (rough_rates(block)[0] + line.rate) / 2)
        variance[rows] = unexplained.unexplained_variance(block, screened, residual_mm)
        per_year[rows] = unexplained.unexplained_per_year(block, screened, seasons)
        if seasons.present[rows].any():
            change[rows] = unexplained.height_change(block, screened, residual_mm, seasons)
            by_level = unexplained.height_by_level(block, screened, residual_mm, seasons)
            change[rows] = (1 + change[rows]) * (1 + by_level) - 1
            residual_mm -= change[rows] * (measured.sd_mm - block.sd_mm)
            departure[rows] = unexplained.latest_departure(block, screened, residual_mm, seasons)
        cycles.append(tamping_cycles(histories, block, screened, line.rate))
        as_outlier.append(history_sums(block, screened, line.rate, line.span_years))
        as_step.append(history_sums(*_with_last_as_step(block, screened), line.rate, line.span_years))
    sums = join_sums(as_outlier + as_step)
    del as_outlier, as_step

    prior = line.prior or learn_prior(sums.take(slice(len(histories))), line.rate)
    fitted = posterior(sums, prior)
    weights = weights_by_track(fitted, prior, pd.factorize(histories.segments["track"])[0][sums.rows])
    stepped[apart_mm != 0] = tally.chance_of_step(jumps_at(apart_mm, calm_mm), gap_years[apart_mm != 0])
    is_second = np.arange(len(weights)) >= len(histories)
    weights *= np.where(is_second, stepped[sums.rows], 1 - stepped[sums.rows])[:, None]
    trend = likely_laws(sums, fitted, weights, line.rate, prior.onset_variance)

    last_s = histories.time_s[histories.last]
    tampings = pd.concat(cycles).sort_values(["segment", "tamped_s"], ignore_index=True)
    maintained_s = np.where(latest_is_tamping & (stepped > 0.5), last_s, np.nan)
    np.fmax.at(maintained_s, tampings["segment"].to_numpy(), tampings["tamped_s"].to_numpy())
    restored = Restored.of(histories.segments, last_s, tampings)
    correction_mm = level_corrections_mm(tampings, len(histories))
    seasons = replace(seasons, height_mm=seasons.height_mm * (1 + change[:, None]))
    piece = Piece(
        trend, seasons, restored, last_s / SECONDS_PER_YEAR, correction_mm, departure, variance, per_year
    )
    notes = _notes(histories, apart_mm, stepped)
    for row in restored.rows:
        notes[row] = "tamped since the latest pass: forecast from what earlier tamping restored here"
    return Auto([(slice(0, len(histories)), piece)], tampings, maintained_s, notes), prior


def _with_last_as_step(block: HistoryBlock, screened: Screened) -> tuple[HistoryBlock, Screened]:
    """The histories whose latest pass stands apart, read the other way."""
    which = np.flatnonzero(screened.outlier_mm[-1])
    outliers, steps = screened.outlier_mm[:, which], screened.step_mm[:, which]
    steps[-1] = outliers[-1]
    outliers[-1] = 0.0
    other = replace(screened, outlier_mm=outliers, step_mm=steps, noise_factor=screened.noise_factor[which])
    return block.columns(which), other


def _notes(histories: Histories, apart_mm: Floats, stepped: Floats) -> list[str]:
    short = (histories.counts < SHORT_HISTORY_PASSES) | (histories.span_years < SHORT_HISTORY_YEARS)
    origin = "a typical one" if short.all() else "borrowed from the line"
    notes = np.where(short, f"short history: the rate is mostly {origin}", "").tolist()
    for row in np.flatnonzero(apart_mm):
        side, cause = ("above", "a new defect") if apart_mm[row] > 0 else ("below", "tamping")
        notes[row] = (
            f"latest pass is {abs(apart_mm[row]):.2f} mm {side} the trend: "
            f"{cause} ({stepped[row]:.0%}) or an outlier"
        )
    return list(notes)
