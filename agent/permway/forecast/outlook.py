"""What every fitted model answers, and the limit dates that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from permway.samples import Floats

HORIZON_YEARS = 20.0
# Close together at first, where the planner acts.
SEARCH_YEARS = HORIZON_YEARS * np.linspace(0, 1, 33) ** 2.5
# Where a drawn forecast has its points, as shares of the way to its date.
CURVE_SHARES = np.linspace(0, 1, 13)


@dataclass(frozen=True, slots=True)
class Outlook:
    """The true standard deviation with its 95 % bounds, and the chance that it is over the limit.

    Arrays are segments by leads. NaN always comes with a reason in the model's `notes`.
    """

    sd_mm: Floats
    low_mm: Floats
    high_mm: Floats
    p_over: Floats


class Fitted(Protocol):
    @property
    def notes(self) -> Sequence[str]:
        """For each segment, what the reader should know; mostly nothing."""

    def predict(self, lead_years: Floats, limit_mm: Floats) -> Outlook:
        """`lead_years` is segments by leads, counted from each segment's latest pass."""


def bell_outlook(mean_mm: Floats, error_mm: Floats, limit_mm: Floats, dof: Floats | None = None) -> Outlook:
    """From a normal distribution, or Student's where each segment's degrees of freedom are given."""
    excess = (mean_mm - limit_mm[:, None]) / np.maximum(error_mm, 1e-12)
    if dof is None:
        reach, p_over = special.ndtri(0.975) * error_mm, special.ndtr(excess)
    else:
        reach, p_over = special.stdtrit(dof[:, None], 0.975) * error_mm, special.stdtr(dof[:, None], excess)
    mean, low, high = (np.maximum(mean_mm + side * reach if side else mean_mm, 0.0) for side in (0, -1, 1))
    return Outlook(mean, low, high, p_over)


def limit_leads(model: Fitted, limit_mm: Floats) -> tuple[Floats, Floats, Floats]:
    """Years until the forecast, its upper and its lower bound reach the limit; NaN beyond the horizon."""
    outlook = model.predict(np.broadcast_to(SEARCH_YEARS, (len(limit_mm), len(SEARCH_YEARS))), limit_mm)
    rows = np.arange(len(limit_mm))

    def crossing(curve_mm: Floats) -> Floats:
        over = curve_mm >= limit_mm[:, None]
        after = over.argmax(axis=1)
        before = np.maximum(after - 1, 0)
        rise = np.maximum(curve_mm[rows, after] - curve_mm[rows, before], 1e-12)
        share = (limit_mm - curve_mm[rows, before]) / rise
        lead = SEARCH_YEARS[before] + share * (SEARCH_YEARS[after] - SEARCH_YEARS[before])
        return np.where(over.any(axis=1), lead, np.nan)

    return crossing(outlook.sd_mm), crossing(outlook.high_mm), crossing(outlook.low_mm)
