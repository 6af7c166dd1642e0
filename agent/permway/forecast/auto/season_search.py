"""Decides which segments have a season, and learns each from its own years and from its neighbours'.

A thaw can be read as tamping, and tamping as a thaw. So each history is screened both ways, and keeps a
season only if that makes it more probable than the steps and outliers that it would otherwise need.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from permway.forecast.auto import season_evidence as evidence
from permway.forecast.auto.blocks import HistoryBlock
from permway.forecast.auto.screening import (
    RUNNING_MEDIAN_PASSES,
    Hazards,
    Screened,
    plain_outliers,
    residuals_mm,
    rough_rates,
    screen,
)
from permway.forecast.auto.season_evidence import SMOOTH_SHAPES, SeasonPrior, likeliest_season
from permway.forecast.auto.seasons import (
    FORTNIGHTS,
    SEASON_MEMORY_YEARS,
    Seasons,
    at_time_of_year,
    fortnight_of,
    usual_yearly_variance,
)
from permway.model.arrays import Bools, Floats

# A season of its own needs a history that comes round to the same time of year.
OWN_SEASON_YEARS, OWN_SEASON_PASSES = 1.0, 8
# The standard deviations of a slight and of a strong season, and the share of track that has either.
SEASON_SIZES_MM, SEASONAL_SHARE = (0.08, 0.3), 0.05
# Frost heave is the commonest season. Its usual course, by day of the year, is only a first guess, from which
# a segment may depart between November and May. The rest of the year is then nearly level.
FROST_DAYS, FROST_COURSE = (0, 45, 75, 115, 315, 365), (0.7, 1.0, 0.9, 0.0, 0.0, 0.7)
COLD_DAYS, COLD_SHARE = (0, 100, 140, 300, 335, 365), (1.0, 1.0, 0.08, 0.08, 1.0, 1.0)
# Frost also shows in less than a year, from mid-February to midsummer.
FROZEN_YEARS, THAWED_YEARS = 0.12, 0.45
# Ground and drainage are alike over about this distance. Another track counts for this much beside it, and
# track anywhere in the piece of line for this much.
NEIGHBOURHOOD_M, OTHER_TRACK_WEIGHT, DISTANT_WEIGHT = 1000.0, 0.1, 0.002
# The weight of `SEASONAL_SHARE`, in neighbours.
USUAL_SHARE_NEIGHBOURS = 0.3
# How far a segment's season differs from its neighbours' in height and in shape, as shares of theirs.
HEIGHT_DIFFERENCE, SHAPE_DIFFERENCE = 0.4, 0.25
# The weight of the usual difference between years, in spells of weather, and the most that one spell adds.
USUAL_YEAR_SPELLS, LARGEST_DEPARTURE_SDS = 4.0, 4.0
# However alike its years are, a history is allowed this share of their usual variance.
LEAST_SCATTER_SHARE = 0.05
# Steady growth that is undone on the same date each year is tamping, however well a season would fit.
SAWTOOTH_CORRELATION = 0.93
# Each round screens the history without its season, and learns the season again.
OWN_ROUNDS, SHARED_ROUNDS = 2, 1


def find_seasons(blocks: list[HistoryBlock], segments: pd.DataFrame, line_rate: float) -> Seasons:
    """The seasons of a piece of line. `line_rate` is its rough growth in mm a year."""
    seasons, (judged, thawed) = Seasons.none(len(segments)), np.zeros((2, len(segments)), bool)
    for block in blocks:
        first, last = block.calendar_years[[0, -1]]
        enough = block.real.sum(axis=0) >= OWN_SEASON_PASSES
        judged[block.rows] = enough & (last - first >= OWN_SEASON_YEARS)
        thawed[block.rows] = enough & (last >= np.ceil(first - FROZEN_YEARS) + THAWED_YEARS)
    if not (judged | thawed).any():
        return seasons
    searches = [_Search(block, line_rate) for block in blocks]
    own = _own_priors(judged, judged | thawed)
    for search in searches:
        search.improve(seasons, own)
    if seasons.present.any():
        borrowed = _from_neighbours(seasons.height_mm, judged | seasons.present, segments)
        for search in searches:
            search.improve(seasons, own, borrowed)
    return seasons


class _Search:
    """One block, with what stays the same whichever priors are tried on it."""

    def __init__(self, block: HistoryBlock, line_rate: float) -> None:
        self._block, self._line_rate = block, line_rate
        self._rate = (rough_rates(block)[0] + line_rate) / 2
        # With few passes a year a winter looks like an outlier, so at first these are only trusted less.
        doubted = replace(block, variance=block.variance + (plain_outliers(block, self._rate) / 2) ** 2)
        unscreened = Screened(
            np.zeros_like(block.years), np.zeros_like(block.years), np.ones(len(block.rows))
        )
        self._first_sums = evidence.season_sums(doubted, unscreened, self._rate)
        self._log_without = np.full(len(block.rows), np.nan)

    def improve(self, seasons: Seasons, own: list[SeasonPrior], borrowed: SeasonPrior | None = None) -> None:
        """Put into `seasons` those that these priors support, starting from any that it holds."""
        priors, rounds = (own, OWN_ROUNDS) if borrowed is None else ([borrowed, *own], SHARED_ROUNDS)
        rows = self._block.rows
        known = seasons.present[rows]
        log_odds, mean_mm, _ = likeliest_season(self._first_sums, [prior.take(rows) for prior in priors])
        if borrowed is not None:
            # Tamping that is yet to be found bends this first fit, so only its height is taken.
            shape_mm = borrowed.mean_mm[rows]
            share = (mean_mm * shape_mm).sum(axis=1) / np.maximum((shape_mm**2).sum(axis=1), 1e-12)
            mean_mm = np.where(borrowed.log_odds[rows, None] > 0, share[:, None] * shape_mm, mean_mm)
        trial = Seasons.none(len(seasons.height_mm))
        trial.height_mm[rows] = np.where(known[:, None], seasons.height_mm[rows], _above_calmest(mean_mm))
        trial.yearly_variance[rows] = np.where(
            known[:, None], seasons.yearly_variance[rows], usual_yearly_variance(trial.height_mm[rows])
        )
        which = np.flatnonzero(known | (log_odds > 0))
        for _ in range(rounds):
            if not which.size:
                return
            block = self._block.columns(which)
            learnt, log_odds, log_with = _learn(block, trial, priors, self._line_rate)
            kept = log_odds > 0
            trial.put(block.rows[kept], learnt, kept)
            which, log_with = which[kept], log_with[kept]
        if (unread := which[np.isnan(self._log_without[which])]).size:
            block = self._block.columns(unread)
            screened = screen(block, self._line_rate, Hazards())
            self._log_without[unread] = evidence.log_without_season(block, screened, self._rate[unread])
        accepted = np.zeros(len(trial.height_mm), bool)
        accepted[rows[which]] = log_with > self._log_without[which]
        accepted &= ~_is_sawtooth(trial.height_mm)
        seasons.put(np.flatnonzero(accepted), trial, accepted)


def _learn(
    block: HistoryBlock, trial: Seasons, priors: list[SeasonPrior], line_rate: float
) -> tuple[Seasons, Floats, Floats]:
    """A block's seasons, their log odds given the same steps, and the log probability of each history."""
    calm = trial.removed_from(block)
    rate, screened = (rough_rates(calm)[0] + line_rate) / 2, screen(calm, line_rate, Hazards())
    yearly = at_time_of_year(trial.yearly_variance, block.rows, block.calendar_years)
    # The screening allows so much for the weather that it lets a wild pass through in winter.
    wild_mm = plain_outliers(replace(calm, weather_variance=yearly / 4), rate)
    wild_mm *= (calm.weather_variance > calm.variance) & (block.same_weather >= RUNNING_MEDIAN_PASSES)
    screened = replace(screened, outlier_mm=np.where(screened.outlier_mm != 0, screened.outlier_mm, wild_mm))
    # Years that happen to be alike must not count against the season for being less scattered than usual.
    shown, spells = _scatter(block, screened, residuals_mm(calm, screened, rate), yearly)
    yearly *= np.clip(shown / np.maximum(spells, 1e-9), LEAST_SCATTER_SHARE, 1.0)
    yearly *= 1 + (block.years / SEASON_MEMORY_YEARS) ** 2
    sums = evidence.season_sums(replace(block, weather_variance=yearly), screened, rate)
    log_odds, mean_mm, precision = likeliest_season(sums, [prior.take(block.rows) for prior in priors])
    height_mm, own_rows = _above_calmest(mean_mm), np.arange(len(rate))
    usual = usual_yearly_variance(height_mm)
    calm = replace(calm, sd_mm=block.sd_mm - at_time_of_year(height_mm, own_rows, block.calendar_years))
    usual_by_pass = at_time_of_year(usual, own_rows, block.calendar_years)
    shown, spells = _scatter(block, screened, residuals_mm(calm, screened, rate), usual_by_pass)
    # The season was fitted to these same years, which hides one year's worth of their scatter.
    years = np.maximum(np.ptp(block.calendar_years, axis=0), 1.0)
    yearly = usual * ((shown + USUAL_YEAR_SPELLS) / (spells * (1 - 1 / years) + USUAL_YEAR_SPELLS))[:, None]
    error = _error_variance(calm, np.linalg.inv(precision)) + yearly / years[:, None]
    return Seasons(height_mm, yearly, error), log_odds, log_odds + sums.log_without


def _above_calmest(mean_mm: Floats) -> Floats:
    """Counted from the calmest quarter of the year, which noise moves less than the lowest fortnight."""
    return np.asarray(mean_mm - np.sort(mean_mm, axis=1)[:, : FORTNIGHTS // 4].mean(axis=1, keepdims=True))


def _scatter(
    block: HistoryBlock, screened: Screened, residual_mm: Floats, usual: Floats
) -> tuple[Floats, Floats]:
    """The residuals' variance beyond the noise, and the `usual` one, both summed in spells of weather."""
    noise = block.variance * screened.noise_factor
    total = usual + noise
    weight = block.real * (screened.outlier_mm == 0) * usual / total**2 / block.same_weather
    excess = np.minimum(residual_mm**2, LARGEST_DEPARTURE_SDS**2 * total) - noise
    return np.maximum((weight * excess).sum(axis=0), 0.0), (weight * usual).sum(axis=0)


def _error_variance(calm: HistoryBlock, covariance: Floats) -> Floats:
    """The level comes from the last year's passes, so only a fortnight's error against those matters."""
    weight = (
        calm.real
        * np.exp(calm.calendar_years - calm.calendar_years[-1])
        / (calm.variance + calm.weather_variance)
    )
    weight /= weight.sum(axis=0)
    before, after, share = fortnight_of(calm.calendar_years)
    first_cell, cells = np.arange(len(calm.rows)) * FORTNIGHTS, len(calm.rows) * FORTNIGHTS
    seen = np.bincount((first_cell + before).ravel(), (weight * (1 - share)).ravel(), cells)
    seen += np.bincount((first_cell + after).ravel(), (weight * share).ravel(), cells)
    contrast = np.eye(FORTNIGHTS) - seen.reshape(-1, 1, FORTNIGHTS)
    return np.asarray(np.maximum((contrast @ covariance * contrast).sum(axis=2), 0.0))


def _is_sawtooth(height_mm: Floats) -> Bools:
    ramp = np.arange(FORTNIGHTS) - (FORTNIGHTS - 1) / 2
    ramps = np.array([np.roll(ramp, shift) for shift in range(FORTNIGHTS)]) / np.linalg.norm(ramp)
    # Tamping seldom falls on the edge of a fortnight.
    ramps = np.vstack([ramps, (halves := ramps + np.roll(ramps, 1, axis=1)) / np.linalg.norm(halves[0])])
    size = height_mm.std(axis=1) * np.sqrt(FORTNIGHTS)
    return np.asarray((height_mm @ ramps.T).max(axis=1) > SAWTOOTH_CORRELATION * size)


def _own_priors(any_season: Bools, frost: Bools) -> list[SeasonPrior]:
    """A slight and a strong season of any shape, and of frost, each for the segments that could show it."""
    days = np.arange(FORTNIGHTS) * 365 / FORTNIGHTS
    course, cold = np.interp(days, FROST_DAYS, FROST_COURSE), np.interp(days, COLD_DAYS, COLD_SHARE)
    kinds = [
        (any_season, np.zeros(FORTNIGHTS), SMOOTH_SHAPES),
        (frost, 2 * course, np.outer(course, course) + np.outer(cold, cold) * SMOOTH_SHAPES / 2),
    ]
    return [
        SeasonPrior.of(
            np.where(possible, np.log(SEASONAL_SHARE / len(kinds) / len(SEASON_SIZES_MM)), -np.inf),
            size_mm * mean,
            size_mm**2 * covariance,
        )
        for possible, mean, covariance in kinds
        for size_mm in SEASON_SIZES_MM
    ]


def _from_neighbours(height_mm: Floats, judged: Bools, segments: pd.DataFrame) -> SeasonPrior:
    """The neighbours' mean season at a height of its own, as likely as a season is among them."""
    start_m, track = segments["start_m"].to_numpy(np.float32), pd.factorize(segments["track"])[0]
    weight = np.exp(-np.abs(start_m[:, None] - start_m) / NEIGHBOURHOOD_M)
    weight[track[:, None] != track] *= OTHER_TRACK_WEIGHT
    weight += DISTANT_WEIGHT
    np.fill_diagonal(weight, 0.0)
    seasonal = height_mm.any(axis=1)
    lent_mm = height_mm[seasonal] - height_mm[seasonal].mean(axis=1, keepdims=True)
    of_all, weight = weight @ judged, weight[:, seasonal]
    of_seasonal = weight.sum(axis=1, dtype=float)
    share = (of_seasonal + SEASONAL_SHARE * USUAL_SHARE_NEIGHBOURS) / (of_all + USUAL_SHARE_NEIGHBOURS)
    weight = weight / np.maximum(of_seasonal, DISTANT_WEIGHT)[:, None]
    mean_mm = weight @ lent_mm
    squares = (weight @ (lent_mm[:, :, None] * lent_mm[:, None]).reshape(len(lent_mm), -1)).reshape(
        -1, FORTNIGHTS, FORTNIGHTS
    )
    covariance = squares + (HEIGHT_DIFFERENCE**2 - 1) * mean_mm[:, :, None] * mean_mm[:, None]
    covariance += SHAPE_DIFFERENCE**2 * mean_mm.var(axis=1)[:, None, None] * SMOOTH_SHAPES
    # Without a seasonal neighbour this prior is ruled out, but its covariance must still have an inverse.
    covariance[of_seasonal == 0] = SMOOTH_SHAPES
    return SeasonPrior.of(
        np.where(of_seasonal > 0, np.log(share / (1 - share)), -np.inf), mean_mm, covariance
    )
