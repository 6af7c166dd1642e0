"""What the time of year adds to each segment's deviation: frost heave, or clay that swells and shrinks.

A season is a value for each fortnight of the year, with straight lines between them, so it can have any
shape. No two winters are alike: they differ in height, and in when they begin and end.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from permway.forecast.auto.blocks import HistoryBlock
from permway.model.arrays import Bools, Floats, Ints

FORTNIGHTS = 26
_NEXT_FORTNIGHT = np.roll(np.arange(FORTNIGHTS), -1)
# Until a history shows its own: how much the height varies from year to year, and the timing, in years.
HEIGHT_SPREAD, TIMING_SPREAD_YEARS = 0.2, 10 / 365
# Drainage and ballast change, so a season this long ago counts half.
SEASON_MEMORY_YEARS = 5.0
# A departure from the usual year fades over about this time.
DEPARTURE_YEARS = 0.15


@dataclass(frozen=True)
class Seasons:
    """Arrays are segments by fortnights, and zero where there is no season. Variances are in mm².

    `height_mm` counts from the calmest time of year. `yearly_variance` is that of a single year about it, and
    `error_variance` that of the height itself, against the time of year of the latest passes.
    """

    height_mm: Floats
    yearly_variance: Floats
    error_variance: Floats

    @classmethod
    def none(cls, segments: int) -> "Seasons":
        """No season on any segment."""
        return cls(*np.zeros((3, segments, FORTNIGHTS)))

    @property
    def present(self) -> Bools:
        """Which segments have a season."""
        return np.asarray(self.height_mm.any(axis=1))

    def put(self, rows: Ints, other: "Seasons", which: Bools) -> None:
        """Copy some of another's segments to these rows."""
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)[which]

    def removed_from(self, block: HistoryBlock) -> HistoryBlock:
        """The passes as they would read at the calmest time, trusted less where years differ more."""
        if not self.height_mm[block.rows].any():
            return block
        years = block.calendar_years
        yearly = at_time_of_year(self.yearly_variance, block.rows, years) * block.same_weather
        sd_mm = block.sd_mm - at_time_of_year(self.height_mm, block.rows, years)
        return replace(block, sd_mm=sd_mm, weather_variance=yearly)


def fortnight_of(calendar_years: Floats) -> tuple[Ints, Ints, Floats]:
    """The fortnights before and after each time, and how far it is on the way."""
    place = calendar_years * FORTNIGHTS
    whole = np.floor(place)
    count = whole.astype(int)
    # NumPy divides by a constant several times as fast as it takes the remainder.
    before = count - count // FORTNIGHTS * FORTNIGHTS
    return before, _NEXT_FORTNIGHT[before], place - whole


def at_time_of_year(by_fortnight: Floats, rows: Ints, calendar_years: Floats) -> Floats:
    """The values of these segments at these times. `rows` is broadcast against the times."""
    before, after, share = fortnight_of(calendar_years)
    first = rows * FORTNIGHTS
    return np.asarray(
        by_fortnight.take(first + before) * (1 - share) + by_fortnight.take(first + after) * share
    )


def usual_yearly_variance(height_mm: Floats) -> Floats:
    """How a single year varies about each season, until the history shows otherwise."""
    shifted = [np.roll(height_mm, shift, axis=1) - height_mm for shift in (-1, 1)]
    slope_squared = np.mean(np.square(shifted), axis=0) * FORTNIGHTS**2
    return np.asarray((HEIGHT_SPREAD * height_mm) ** 2 + TIMING_SPREAD_YEARS**2 * slope_squared)
