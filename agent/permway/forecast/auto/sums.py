"""Reduces each screened history to the sums of products that every growth law's regression needs.

The level, and any wander, are filtered out of the passes and of a law's terms alike. What is left is an
ordinary regression with three coefficients, so the passes are not needed again.
"""

from dataclasses import dataclass, fields

import numpy as np

from permway.forecast.auto.blocks import HistoryBlock
from permway.forecast.auto.laws import LAWS, PassAges, Shape
from permway.forecast.auto.screening import Screened
from permway.forecast.auto.smoother import UNKNOWN_LEVEL_VARIANCE
from permway.model.arrays import Floats, Ints

# The columns of this many segments stay in the processor's cache while they are multiplied.
_CACHED_SEGMENTS = 16


@dataclass(frozen=True)
class HistorySums:
    """Arrays are histories by laws, then by column: the three terms and the measurement.

    `products` holds the weighted sums of products of the columns. `state` is each column's filtered level
    and rate at the latest pass, and `state_variance` their (level, cross, rate) covariance.
    """

    rows: Ints
    age_years: Floats
    elapsed_years: Floats
    span_years: Floats
    products: Floats
    log_determinant: Floats
    state: Floats
    state_variance: Floats

    def take(self, which: Ints | slice) -> "HistorySums":
        """Only these histories."""
        return HistorySums(*(getattr(self, field.name)[which] for field in fields(self)))


def join_sums(parts: list[HistorySums]) -> HistorySums:
    """The histories of all parts, one after the other."""
    return HistorySums(
        *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(HistorySums))
    )


def history_sums(
    block: HistoryBlock, screened: Screened, line_rate: float, line_span_years: float
) -> HistorySums:
    """The sums of a block under every law, without its outliers and with a free level after each step.

    `line_rate` is the line's mean growth in mm a year, and `line_span_years` its usual length of history.
    """
    first_years = block.years[0]
    tamped_at = np.where(
        (screened.step_mm < 0) | block.tamped, block.years - block.gaps_years / 2, first_years
    )
    cycle_start = np.maximum.accumulate(tamped_at, axis=0)
    span = np.maximum(-first_years, line_span_years)
    pass_ages = PassAges(block.years, block.years - cycle_start, block.years - first_years, span)
    since_tamping = (cycle_start == cycle_start[-1]) & (cycle_start > first_years)
    common = [block.years, block.years * since_tamping, block.sd_mm]

    count = (len(block.rows), len(LAWS))
    products, state = np.empty((*count, 4, 4)), np.empty((*count, 2, 4))
    log_determinant, state_variance = np.empty(count), np.empty((*count, 3))
    for wander in {(law.level_wander, law.rate_wander) for law in LAWS}:
        laws = {at: law for at, law in enumerate(LAWS) if (law.level_wander, law.rate_wander) == wander}
        shapes: list[Shape] = list(dict.fromkeys(law.shape for law in laws.values()))
        columns = np.stack([*common, *(shape(pass_ages) for shape in shapes)], axis=1)
        level_wander, rate_wander = (np.array(wander) * line_rate) ** 2
        sums, determinant, filtered, variance = whiten(block, screened, columns, level_wander, rate_wander)
        for at, law in laws.items():
            used = [0, len(common) + shapes.index(law.shape), 1, 2]
            products[:, at], state[:, at] = sums[:, used][:, :, used], filtered[:, :, used]
            log_determinant[:, at], state_variance[:, at] = determinant, variance
    ages = (-cycle_start[-1], -first_years, span)
    return HistorySums(block.rows, *ages, products, log_determinant, state, state_variance)


def whiten(
    block: HistoryBlock, screened: Screened, columns: Floats, level_wander: Floats, rate_wander: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """One Kalman filter over all columns (passes by columns by segments), which it overwrites.

    The wanders are variances a year, for all segments or for each. Returns the sums of products, the log
    determinant, the columns' filtered level and rate, and the covariance of those.
    """
    used, noise = block.real & (screened.outlier_mm == 0), block.noise(screened.noise_factor)
    step_variance = ((screened.step_mm != 0) | block.tamped) * UNKNOWN_LEVEL_VARIANCE
    level, slope = columns[0].copy(), np.zeros_like(columns[0])
    p_ll, p_ls, p_ss = np.zeros((3, len(block.rows)))
    p_ll += UNKNOWN_LEVEL_VARIANCE
    innovation_variance, bends = np.empty_like(noise), np.any(rate_wander)
    for at, gap in enumerate(block.gaps_years):
        p_ll = p_ll + gap * level_wander + step_variance[at]
        if bends:
            added = rate_wander * gap
            p_ll += gap * (2 * p_ls + gap * (p_ss + added / 3))
            p_ls, p_ss = p_ls + gap * (p_ss + added / 2), p_ss + added
            level += gap * slope
        innovation_variance[at] = p_ll + noise[at]
        innovation, weight = columns[at] - level, used[at] / innovation_variance[at]
        k_l, k_s = p_ll * weight, p_ls * weight
        level += k_l * innovation
        if bends:
            slope += k_s * innovation
        p_ll, p_ls, p_ss = p_ll - k_l * p_ll, p_ls - k_l * p_ls, p_ss - k_s * p_ls
        np.multiply(innovation, np.sqrt(weight), out=columns[at])
    return (
        _products(columns),
        (np.log(innovation_variance) * used).sum(axis=0),
        np.stack([level, slope]).transpose(2, 0, 1),
        np.column_stack([p_ll, p_ls, p_ss]),
    )


def _products(columns: Floats) -> Floats:
    """XᵀX of each segment."""
    _, width, segments = columns.shape
    products = np.empty((segments, width, width))
    for first in range(0, segments, _CACHED_SEGMENTS):
        some = slice(first, first + _CACHED_SEGMENTS)
        by_segment = np.ascontiguousarray(columns[..., some].transpose(2, 0, 1))
        np.matmul(by_segment.transpose(0, 2, 1), by_segment, out=products[some])
    return products
