"""Histories of similar length side by side, so that one NumPy call serves a pass of thousands of segments."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import ndimage

from permway.forecast.histories import Histories
from permway.model.arrays import Bools, Floats, Ints
from permway.model.units import SECONDS_PER_YEAR

# Bounds the working memory, whatever the size of the table.
BLOCK_CELLS = 200_000
# Many recording cars report tenths. By chance, few values in a row are whole tenths.
ROUNDING_MM, ROUNDED_PASSES = 0.1, 7
ROUNDING_VARIANCE = ROUNDING_MM**2 / 12
# Weather lasts about this long, so passes closer together show the same departure from the usual year.
WEATHER_YEARS = 0.25


@dataclass(frozen=True)
class HistoryBlock:
    """Arrays are passes by segments, with the latest pass last.

    A short history is padded at the top with its first pass, marked as not `real`. `tamped` marks the
    first pass after each recorded tamping, and `rounded` the values that are given in tenths.
    `weather_variance` is what a season adds to the noise, since years differ. `same_weather` counts the
    passes of the segment that saw the weather of each.
    """

    rows: Ints
    real: Bools
    years: Floats
    sd_mm: Floats
    variance: Floats
    time_s: Floats
    tamped: Bools
    rounded: Bools
    weather_variance: Floats
    same_weather: Floats

    def noise(self, factor: Floats) -> Floats:
        """Each pass's whole variance, where a segment's measuring noise is `factor` times its source's."""
        return self.variance * factor + self.weather_variance

    @property
    def calendar_years(self) -> Floats:
        """Years since 1970, whose fraction is the time of year."""
        return self.time_s / SECONDS_PER_YEAR

    @cached_property
    def gaps_years(self) -> Floats:
        """The time since the pass before, (passes, segments); 0 for the first."""
        return np.diff(self.years, axis=0, prepend=self.years[:1])

    def columns(self, which: Ints) -> "HistoryBlock":
        """Only these segments."""
        return HistoryBlock(*(getattr(self, field.name).take(which, axis=-1) for field in fields(self)))


def cut_blocks(histories: Histories, gains: Floats, unstated_variances: Floats) -> Iterator[HistoryBlock]:
    """Blocks of the histories, longest first, on the reference source's scale.

    `gains` and `unstated_variances`, in mm², are by source.
    """
    waiting = np.argsort(-histories.counts, kind="stable")
    while waiting.size:
        length = histories.counts[waiting[0]]
        rows, waiting = np.split(waiting, [max(BLOCK_CELLS // length, 1)])
        wanted = histories.last[rows] + np.arange(1 - length, 1)[:, None]
        passes = np.maximum(wanted, histories.first[rows])
        source = histories.source[passes]
        variance = histories.error_mm[passes] ** 2 + unstated_variances[source]
        rounded, tamped = _is_rounded(histories.sd_mm[passes]), np.zeros(passes.shape, bool)
        if histories.tamped_s is not None:
            tamped[1:] = histories.tamped_s[passes[1:]] > histories.tamped_s[passes[:-1]]
        real, time_s = wanted == passes, histories.time_s[passes]
        yield HistoryBlock(
            rows=rows,
            real=real,
            years=histories.years[passes],
            sd_mm=histories.sd_mm[passes] / gains[source],
            variance=np.maximum(variance, rounded * ROUNDING_VARIANCE) / gains[source] ** 2,
            time_s=time_s,
            tamped=tamped,
            rounded=rounded,
            weather_variance=np.zeros(passes.shape),
            same_weather=_same_weather(time_s / SECONDS_PER_YEAR, real),
        )


def _same_weather(calendar_years: Floats, real: Bools) -> Floats:
    years = calendar_years - calendar_years[0]
    # The segments are laid end to end, far enough apart for one search to serve them all.
    laid = (years + np.arange(years.shape[1]) * (years.max() + 1)).T
    passes = laid[real.T]
    first, beyond = (np.searchsorted(passes, laid + side * WEATHER_YEARS / 2) for side in (-1, 1))
    return np.ascontiguousarray((beyond - first).T, float)


def _is_rounded(sd_mm: Floats) -> Bools:
    steps = sd_mm / ROUNDING_MM
    whole = np.abs(steps - steps.round()) < 1e-4
    return np.asarray(ndimage.grey_opening(whole, size=(ROUNDED_PASSES, 1), mode="nearest"))
