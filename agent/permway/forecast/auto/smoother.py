"""The disturbance smoother of a slowly bending trend, which says how far each pass departs from it."""

from typing import Any

import numpy as np

from permway.forecast.auto.blocks import HistoryBlock
from permway.model.arrays import Floats

# A rate is uncertain by its own size and this much more, in mm a year.
LEAST_RATE_SPREAD = 0.1
# How much of its own square the rate may wander in a year before that looks like a step.
BEND_PER_YEAR = 0.2
# In mm². Far more than any track varies, so that the next pass alone sets the level.
UNKNOWN_LEVEL_VARIANCE = 100.0
# A NumPy call costs as much as this many sums of plain numbers, so fewer segments are taken one by one.
_FEWEST_AT_ONCE = 16


def shocks(block: HistoryBlock, noise: Floats, step_variance: Floats, rate: Floats) -> tuple[Floats, Floats]:
    """Scores and precisions of a shock to each measurement [0] and to the level before it [1].

    A shock's estimate is its score over its precision.
    """
    gaps, rate_variance = block.gaps_years, (LEAST_RATE_SPREAD + rate) ** 2
    step_variance = step_variance + block.tamped * UNKNOWN_LEVEL_VARIANCE
    bent = BEND_PER_YEAR * rate_variance * gaps
    # What the time since the pass before adds to the covariance of level and rate.
    added = (gaps**2 * bent / 3 + step_variance, gaps * bent / 2, bent + (step_variance > 0) * rate_variance)
    by_pass = (gaps, block.sd_mm, block.real.astype(float), noise, *added)
    if len(rate) >= _FEWEST_AT_ONCE:
        found = np.array(_smooth(by_pass, rate, rate_variance)).swapaxes(0, 1)
    else:
        own = zip(
            np.transpose(by_pass, (2, 0, 1)).tolist(), rate.tolist(), rate_variance.tolist(), strict=True
        )
        found = np.array([_smooth(*each) for each in own]).T
    return found[:2], found[2:]


def _smooth(by_pass: Any, rate: Any, rate_variance: Any) -> list[tuple[Any, ...]]:
    """Both scores and both precisions of each pass. A value is a number, or an array by segment."""
    level, slope = by_pass[1][0], rate
    p_ll, p_ls, p_ss = UNKNOWN_LEVEL_VARIANCE, 0.0, rate_variance
    kept = []
    for gap, sd_mm, real, noise, added_ll, added_ls, added_ss in zip(*by_pass, strict=True):
        moved = p_ls + gap * p_ss
        p_ll, p_ls, p_ss = p_ll + gap * (p_ls + moved) + added_ll, moved + added_ls, p_ss + added_ss
        level = level + gap * slope
        innovation, weight = sd_mm - level, real / (p_ll + noise)
        k_l, k_s = p_ll * weight, p_ls * weight
        level, slope = level + k_l * innovation, slope + k_s * innovation
        p_ll, p_ls, p_ss = p_ll - k_l * p_ll, p_ls - k_l * p_ls, p_ss - k_s * p_ls
        kept.append((gap, innovation, weight, k_l, k_s))

    found = []
    r_l = r_s = n_ll = n_ls = n_ss = 0.0
    for gap, innovation, weight, k_l, k_s in reversed(kept):
        nk_l, nk_s = n_ll * k_l + n_ls * k_s, n_ls * k_l + n_ss * k_s
        score, precision = innovation * weight - k_l * r_l - k_s * r_s, weight + k_l * nk_l + k_s * nk_s
        r_l, n_ll, n_ls = r_l + score, n_ll - nk_l - nk_l + precision, n_ls - nk_s
        found.append((score, r_l, precision, n_ll))
        moved = n_ls + gap * n_ll
        r_s, n_ss, n_ls = r_s + gap * r_l, n_ss + gap * (n_ls + moved), moved
    return found[::-1]
