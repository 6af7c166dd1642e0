"""How probable a history is with a season of a given prior, and what that season then is.

The trend is filtered out of the passes and of each fortnight's share in them alike. What is left is a
Bayesian regression on the fortnights.
"""

from dataclasses import dataclass, fields

import numpy as np

from permway.forecast.auto import screening
from permway.forecast.auto.blocks import HistoryBlock
from permway.forecast.auto.seasons import FORTNIGHTS, fortnight_of
from permway.forecast.auto.smoother import BEND_PER_YEAR, LEAST_RATE_SPREAD, UNKNOWN_LEVEL_VARIANCE
from permway.forecast.auto.sums import whiten
from permway.model.arrays import Floats, Ints

# Fortnights are alike over about this long. The correlation is rough, since a thaw has sharp corners.
SMOOTHNESS_YEARS = 0.2
# Bursts of growth must not be taken for a season, so the level may wander in a year by this much, and by
# this share of the year's growth.
LEVEL_WANDER_MM, LEVEL_WANDER_SHARE = 0.02, 0.3


def _smooth_shapes() -> Floats:
    """The exponential correlation between the fortnights, round the year."""
    angles = np.pi * np.arange(FORTNIGHTS) / FORTNIGHTS
    apart = np.abs(np.sin(angles[:, None] - angles)) / np.pi / SMOOTHNESS_YEARS
    return np.asarray(np.exp(-apart))


SMOOTH_SHAPES = _smooth_shapes()


@dataclass(frozen=True)
class SeasonSums:
    """By segment: XᵀX and Xᵀy of the fortnights, and the log probability of the history without a season."""

    products: Floats
    target: Floats
    log_without: Floats


@dataclass(frozen=True)
class SeasonPrior:
    """By segment: the log odds against no season, and the mean and precision by fortnight.

    `log_volume` is the log determinant of the covariance.
    """

    log_odds: Floats
    mean_mm: Floats
    precision: Floats
    log_volume: Floats

    @classmethod
    def of(cls, log_odds: Floats, mean_mm: Floats, covariance: Floats) -> "SeasonPrior":
        """The mean and covariance are by segment, or one for all."""
        shape = (len(log_odds), FORTNIGHTS, FORTNIGHTS)
        return cls(
            log_odds,
            np.broadcast_to(mean_mm, shape[:2]),
            np.broadcast_to(np.linalg.inv(covariance), shape),
            np.broadcast_to(np.linalg.slogdet(covariance)[1], shape[:1]),
        )

    def take(self, which: Ints) -> "SeasonPrior":
        """Only these segments."""
        return SeasonPrior(*(getattr(self, field.name)[which] for field in fields(self)))


def season_sums(block: HistoryBlock, screened: screening.Screened, rate: Floats) -> SeasonSums:
    """The sums of a block, given its outliers and steps and each segment's rough growth in mm a year."""
    passes, segments = np.arange(len(block.years))[:, None], np.arange(len(block.rows))
    before, after, share = fortnight_of(block.calendar_years)
    columns = np.zeros((len(block.years), FORTNIGHTS + 2, len(block.rows)))
    columns[passes, before, segments], columns[passes, after, segments] = 1 - share, share
    columns[:, -2], columns[:, -1] = block.sd_mm - rate * block.years, block.years
    sums, log_determinant = _without_trend(block, screened, rate, columns)
    log_without = _log_jumps(block, screened) - (sums[:, -1, -1] + log_determinant) / 2
    return SeasonSums(sums[:, :-1, :-1], sums[:, :-1, -1], log_without)


def log_without_season(block: HistoryBlock, screened: screening.Screened, rate: Floats) -> Floats:
    """`log_without` alone, which is much quicker."""
    columns = np.stack([block.sd_mm - rate * block.years, block.years], axis=1)
    sums, log_determinant = _without_trend(block, screened, rate, columns)
    return np.asarray(_log_jumps(block, screened) - (sums[:, 0, 0] + log_determinant) / 2)


def _without_trend(
    block: HistoryBlock, screened: screening.Screened, rate: Floats, columns: Floats
) -> tuple[Floats, Floats]:
    """The sums and log determinant once the steady rate, the last column, is integrated out."""
    rate_variance = (LEAST_RATE_SPREAD + rate) ** 2
    level_wander = LEVEL_WANDER_MM**2 + (LEVEL_WANDER_SHARE * rate) ** 2
    sums, log_determinant, _, _ = whiten(
        block, screened, columns, level_wander, BEND_PER_YEAR * rate_variance
    )
    precision, shared = sums[:, -1, -1] + 1 / rate_variance, sums[:, :-1, -1]
    reduced = sums[:, :-1, :-1] - shared[:, :, None] * (shared / precision[:, None])[:, None]
    return reduced, log_determinant + np.log(precision * rate_variance)


def _log_jumps(block: HistoryBlock, screened: screening.Screened) -> Floats:
    """The log probability of the outliers and steps themselves, which `whiten` takes as given."""
    usual, jump_variance = screening.Hazards(), screening.USUAL_JUMP_MM**2
    outliers = np.log(usual.outlier_share) - (np.log(jump_variance) + 1) / 2
    per_year = np.where(screened.step_mm < 0, usual.falls_per_year, usual.rises_per_year)
    chance = 2 * per_year * np.maximum(block.gaps_years, screening.SHORTEST_GAP_YEARS)
    steps = np.log(chance) + (np.log(UNKNOWN_LEVEL_VARIANCE / jump_variance) - 1) / 2
    return np.asarray(((screened.outlier_mm != 0) * outliers + (screened.step_mm != 0) * steps).sum(axis=0))


def likeliest_season(sums: SeasonSums, priors: list[SeasonPrior]) -> tuple[Floats, Floats, Floats]:
    """Under each segment's best prior: the log odds against no season, and the season's mean and precision.

    With prior mean m and precision P, the precision is XᵀX + P, and the mean is its inverse times Xᵀy + P·m.
    """
    log_odds = np.array([_log_odds(sums, prior) for prior in priors])
    best = log_odds.argmax(axis=0)
    precision, target = sums.products.copy(), sums.target.copy()
    for index, prior in enumerate(priors):
        chosen = prior.take(these := np.flatnonzero(best == index))
        precision[these] += chosen.precision
        target[these] += np.einsum("nij,nj->ni", chosen.precision, chosen.mean_mm)
    return log_odds.max(axis=0), np.linalg.solve(precision, target[..., None])[..., 0], precision


def _log_odds(sums: SeasonSums, prior: SeasonPrior) -> Floats:
    """One Cholesky factor L gives both the determinant and, in an added row, L⁻¹·r for r = Xᵀy - XᵀX·m."""
    left = sums.target - np.einsum("nij,nj->ni", sums.products, prior.mean_mm)
    bordered = np.empty((len(left), FORTNIGHTS + 1, FORTNIGHTS + 1))
    np.add(sums.products, prior.precision, out=bordered[:, :-1, :-1])
    bordered[:, -1, :-1] = bordered[:, :-1, -1] = left
    # The corner only has to keep the matrix positive definite.
    bordered[:, -1, -1] = np.finfo(float).max
    factor = np.linalg.cholesky(bordered)
    explained = (prior.mean_mm * (sums.target + left) + factor[:, -1, :-1] ** 2).sum(axis=1)
    log_volume = prior.log_volume + 2 * np.log(factor.diagonal(axis1=1, axis2=2)[:, :-1]).sum(axis=1)
    return np.asarray(prior.log_odds + (explained - log_volume) / 2)
