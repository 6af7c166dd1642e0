"""What a history shows beyond its trend, its season and its noise, which the bounds must allow for."""

import numpy as np

from permway.forecast.auto.blocks import ROUNDING_VARIANCE, WEATHER_YEARS, HistoryBlock
from permway.forecast.auto.cycles import is_tamping
from permway.forecast.auto.outlier_or_step import LEAST_LEVEL_MM
from permway.forecast.auto.screening import CAPPED_SDS, Screened
from permway.forecast.auto.seasons import (
    HEIGHT_SPREAD,
    SEASON_MEMORY_YEARS,
    Seasons,
    at_time_of_year,
)
from permway.model.arrays import Floats

# A history counts as this much longer, so that one early step does not set its bounds.
QUIET_YEARS = 2.0
# Heaved track does not settle quite where it lay: this share of the season's height.
SEASON_REMAINDER = 0.05
# How often a season's height changes for good, and by about what share.
CHANGES_PER_YEAR, CHANGE_SPREAD = 0.05, 0.7
# How far a season adds to the level in quadrature (1) rather than in full (0), until the years show it.
QUADRATURE_SHARE, QUADRATURE_SPREAD = 0.6, 0.6
# Residuals of neighbouring passes agree by chance up to this many standard errors.
CHANCE_SDS = 1.0


def unexplained_variance(block: HistoryBlock, screened: Screened, residual_mm: Floats) -> Floats:
    """Swings that last longer than one pass are real, and rounding does not average out."""
    weight = block.real * (screened.outlier_mm == 0) / block.noise(screened.noise_factor)
    pairs = weight[1:] * weight[:-1]
    total = np.maximum(pairs.sum(axis=0), 1e-12)
    shared = (pairs * residual_mm[1:] * residual_mm[:-1]).sum(axis=0) / total
    error = np.sqrt(((pairs * residual_mm[1:] * residual_mm[:-1]) ** 2).sum(axis=0)) / total
    return np.asarray(np.maximum(shared - CHANCE_SDS * error, 0.0) + block.rounded[-1] * ROUNDING_VARIANCE)


def unexplained_per_year(block: HistoryBlock, screened: Screened, seasons: Seasons) -> Floats:
    """The variance that a year adds by steps that were not tamping, and by what a season leaves behind."""
    steps_mm = np.where(is_tamping(block, screened.step_mm), 0.0, screened.step_mm)
    left_mm = SEASON_REMAINDER * seasons.height_mm[block.rows].max(axis=1)
    return np.asarray((steps_mm**2).sum(axis=0) / (QUIET_YEARS - block.years[0]) + left_mm**2)


def height_change(block: HistoryBlock, screened: Screened, residual_mm: Floats, seasons: Seasons) -> Floats:
    """The share by which each season's height has lastingly changed, as after drainage work; mostly near 0.

    The last year, and the last two, are each weighed as such a change against being only weather.
    """
    height_mm = at_time_of_year(seasons.height_mm, block.rows, block.calendar_years)
    weight = block.real * (screened.outlier_mm == 0) * height_mm / block.variance
    years_ago = np.floor(block.calendar_years[-1] - block.calendar_years)
    odds, sizes = [np.ones(len(block.rows))], [np.zeros(len(block.rows))]
    precision, score = np.zeros((2, len(block.rows)))
    for year in range(2):
        information = np.maximum((weight * height_mm * (years_ago == year)).sum(axis=0), 1e-9)
        variance = HEIGHT_SPREAD**2 + 1 / information
        score = score + (weight * residual_mm * (years_ago == year)).sum(axis=0) / information / variance
        precision = precision + 1 / variance
        widening = 1 + CHANGE_SPREAD**2 * precision
        sizes.append(score * CHANGE_SPREAD**2 / widening)
        odds.append(CHANGES_PER_YEAR * np.exp(np.minimum(score * sizes[-1] / 2, 50.0)) / np.sqrt(widening))
    return np.asarray(np.maximum(np.average(sizes, axis=0, weights=odds), -1.0))


def height_by_level(block: HistoryBlock, screened: Screened, residual_mm: Floats, seasons: Seasons) -> Floats:
    """The share by which each season is higher at today's level than at the level that it was learnt at.

    Heave that is unrelated to the wear adds to it in quadrature, so it shows less on rougher track. Heave at
    the worn spots adds in full. The years tell where a segment lies between the two.
    """
    height_mm = at_time_of_year(seasons.height_mm, block.rows, block.calendar_years)
    level_mm, peak_mm = block.sd_mm - residual_mm, seasons.height_mm[block.rows].max(axis=1)
    weight = block.real * (screened.outlier_mm == 0) / block.noise(screened.noise_factor)
    learnt = weight * height_mm**2 / (1 + (block.years / SEASON_MEMORY_YEARS) ** 2) + 1e-12
    learnt_mm = np.average(level_mm, axis=0, weights=learnt)
    in_quadrature = (learnt_mm - level_mm) / np.maximum(learnt_mm + peak_mm, LEAST_LEVEL_MM)
    term_mm, prior = in_quadrature * height_mm, QUADRATURE_SPREAD**-2
    share = ((weight * term_mm * residual_mm).sum(axis=0) + prior * QUADRATURE_SHARE) / (
        (weight * term_mm**2).sum(axis=0) + prior
    )
    return np.asarray(np.clip(share, 0, 1) * np.clip(in_quadrature[-1], -0.5, 0.5))


def latest_departure(
    block: HistoryBlock, screened: Screened, residual_mm: Floats, seasons: Seasons
) -> Floats:
    """How far the latest weeks stand from the usual year, in standard deviations of a year."""
    years = block.calendar_years
    spread_mm = np.sqrt(at_time_of_year(seasons.yearly_variance, block.rows, years))
    # An older pass says less of today's weather.
    faded = np.expm1(np.minimum(2 * (years[-1] - years) / WEATHER_YEARS, 50.0))
    noise = (block.variance + spread_mm**2 / 4) * (1 + faded) + spread_mm**2 * faded
    weight = block.real * (screened.outlier_mm == 0) * spread_mm / noise
    departure = (weight * residual_mm).sum(axis=0) / (1 + (weight * spread_mm).sum(axis=0))
    return np.asarray(np.clip(departure, -CAPPED_SDS, CAPPED_SDS))
