"""The values of each segment from its rows: standard deviations with their error, peaks and indicators."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from permway.assess.matching import ONE_RAIL_COVERAGE
from permway.assess.noise_removal import without_noise
from permway.assess.rows import TrackRows
from permway.config.settings import Settings
from permway.model.arrays import Bools, Floats, Ints
from permway.model.indicators import READ_INDICATORS
from permway.model.measurement import CELL_M
from permway.model.units import KMH_PER_MPS

_LEAST_COVERAGE = 0.9  # with less of a segment, its deviation would be more than a tenth off
_DEFECT_RATIO = 1.5  # the rails' deviations differ by less, unless one has a defect
_SD_PER_MISSING_SHARE = 0.3  # the missing part's deviation differs from the rest's by about this share
_LONE_BOX_SHARE = 0.05  # the error of one rail's deviation, uncorrected for its box lying outboard
# Errors of D1 lie in its longest waves, so 100 m hold only some 16 independent values of them.
_CELL_ERROR_SHARE = 0.25
# An error of position swaps track at one end for unseen track at the other, which adds this much to its
# effect.
_SWAPPED_GAIN = 1.3
_SMALLEST_SD_MM, _SMALLEST_ERROR_MM = 0.01, 0.002  # so that perfect track still has an error


class _Statistics:
    """Per segment, over the rows that were measured. NaN where too few were."""

    def __init__(self, starts: Ints, rows: int, rows_per_segment: Ints) -> None:
        self._starts, self._fewest = starts, _LEAST_COVERAGE * rows_per_segment
        self._rows = np.diff(starts, append=rows)

    def count(self, values: Floats) -> Floats:
        known = values == values
        return self._rows if known.all() else np.add.reduceat(known, self._starts, dtype=np.int32)

    def mean(self, values: Floats) -> Floats:
        means = np.add.reduceat(values, self._starts) / self._rows
        if np.isnan(means).any():
            count = self.count(values)
            sums = np.add.reduceat(np.where(values == values, values, 0), self._starts)
            means = sums / np.where(count, count, np.nan)
        return means

    def enough(self, values: Floats, statistic: Floats) -> Floats:
        return np.where(self.count(values) >= self._fewest, statistic, np.nan)

    def sd(self, values: Floats) -> Floats:
        return self.enough(values, np.sqrt(np.abs(self.mean(values**2) - self.mean(values) ** 2)))

    def rms(self, values: Floats) -> Floats:
        return np.sqrt(self.mean(values**2))

    def largest(self, values: Floats) -> Floats:
        return np.fmax.reduceat(np.abs(values), self._starts)

    def peak(self, values: Floats) -> Floats:
        return self.enough(values, self.largest(values))


@dataclass(frozen=True, slots=True)
class SegmentValues:
    """By the name of a `SegmentResult` field or of an indicator: a value for each segment, or NaN."""

    fields: dict[str, Floats]
    indicators: dict[str, Floats]
    confirmed: Bools  # none of its level came through a suspension that has not passed its check


def segment_values(
    rows: TrackRows, starts: Ints, rows_per_segment: Ints, settings: Settings
) -> SegmentValues:
    """Segment n begins at row `starts[n]`, and has `rows_per_segment[n]` rows if it is whole."""
    cells = rows.cells
    of = _Statistics(starts, len(rows), rows_per_segment)
    levels_mm = cells.d1_left_mm, cells.d1_right_mm, cells.d1_mm
    noises_mm2 = np.array(
        [of.mean(noise + 0 * level) for noise, level in zip(cells.noise_variance, levels_mm, strict=True)]
    )
    sds_mm, peaks_mm = _deviations_and_peaks_mm(of, levels_mm, rows_per_segment)
    (left_mm, right_mm, mean_mm), noise_errors_mm = without_noise(
        sds_mm,
        noises_mm2,
        of.mean(cells.noise_variance_error),
        settings.segment_m,
    )
    both_rails, rail_mm = ~np.isnan(left_mm + right_mm), np.fmax(left_mm, right_mm)
    # One rail from its own box is better than the mean through a suspension that has not passed its check.
    confirmed = ~np.logical_or.reduceat(
        (cells.source > 0) & ~np.isnan(cells.d1_mm) & ~cells.confirmed, starts
    )
    one_rail: Bools = ~both_rails & ~np.isnan(rail_mm) & ~(confirmed & ~np.isnan(mean_mm))
    sd_mm = np.where(both_rails | one_rail, rail_mm, mean_mm)
    left, right, mean = map(of.count, levels_mm)
    measured_share = np.select(
        [both_rails, one_rail], [np.minimum(left, right), np.maximum(left, right)], mean
    )
    measured_share = measured_share / rows_per_segment
    position_m = of.mean(rows.position_error_m)

    # The cells' errors beyond steady noise scatter the deviation, and raise it by their own variance.
    cell_mm = both_rails * np.sqrt(np.fmax(of.mean(cells.d1_error_mm**2) - np.fmax(*noises_mm2[:2]), 0))
    errors_mm = (
        np.where(both_rails | one_rail, np.fmax(*noise_errors_mm[:2]), noise_errors_mm[2]),
        _CELL_ERROR_SHARE * cell_mm,
        cell_mm**2 / (2 * sd_mm + cell_mm),
        np.where(one_rail, _LONE_BOX_SHARE, of.mean(cells.gain_error)) * sd_mm,
        _swapped_mm(levels_mm, starts, sd_mm, position_m),
        np.sqrt(np.abs(1 - measured_share)) * _SD_PER_MISSING_SHARE * sd_mm,
    )
    fields = {
        "speed_kmh": of.mean(cells.speed_mps) * KMH_PER_MPS,
        "sd_left_mm": left_mm,
        "sd_right_mm": right_mm,
        "sd_mm": sd_mm,
        "sd_error_mm": np.sqrt(np.square(errors_mm).sum(axis=0) + _SMALLEST_ERROR_MM**2),
        "peak_mm": np.where(np.isnan(sd_mm), np.nan, np.fmax.reduce(peaks_mm)),
        "d2_peak_mm": np.maximum(of.peak(cells.d2_left_mm), of.peak(cells.d2_right_mm)),
        "twist_peak_mm_per_m": of.peak(cells.twist_mm_per_m),
        "alignment_sd_mm": of.sd(cells.alignment_mm),
        "alignment_peak_mm": of.peak(cells.alignment_mm),
        "coverage": measured_share / (1 + one_rail),
        "position_error_m": position_m,
    }
    if chords_mm := cells.chord_columns():
        fields["chord_peak_mm"] = np.maximum(*map(of.peak, chords_mm.values()))
    indicators = {
        indicator.name: of.enough(values, getattr(of, str(indicator.statistic))(values))
        for indicator, values in zip(READ_INDICATORS, cells.readings, strict=True)
    }
    return SegmentValues(fields, indicators, confirmed)


def _deviations_and_peaks_mm(
    of: _Statistics, levels_mm: Sequence[Floats], rows_per_segment: Ints
) -> tuple[Floats, Floats]:
    """Of each rail and of their mean.

    A rail of which too little was measured still counts if that part holds a defect, or the sound rail would
    speak for the segment. The rest is then taken to be perfect.
    """
    sds_mm, peaks_mm = (np.array(list(map(statistic, levels_mm))) for statistic in (of.sd, of.peak))
    for rail, other_mm in enumerate(sds_mm[[1, 0]]):
        if (lacking := np.isnan(sds_mm[rail])).any():
            share = of.count(levels_mm[rail]) / rows_per_segment
            least_mm = of.rms(levels_mm[rail]) * np.sqrt(share)
            has_defect = lacking & (share > ONE_RAIL_COVERAGE) & (least_mm > _DEFECT_RATIO * other_mm)
            sds_mm[rail, has_defect] = least_mm[has_defect]
            peaks_mm[rail, has_defect] = of.largest(levels_mm[rail])[has_defect]
    return sds_mm, peaks_mm


def _swapped_mm(levels_mm: Sequence[Floats], starts: Ints, sd_mm: Floats, error_m: Floats) -> Floats:
    """The error of the deviation from an error of position: half of what it loses without its rougher end."""
    sums_mm2 = np.append(0, np.fmax.reduce(np.square(levels_mm), initial=0).astype(float).cumsum())
    stops = np.append(starts[1:], len(sums_mm2) - 1)
    rows = np.minimum(np.ceil(2 * np.nan_to_num(error_m) / CELL_M).astype(int), stops - starts)
    end_mm2 = np.maximum(sums_mm2[starts + rows] - sums_mm2[starts], sums_mm2[stops] - sums_mm2[stops - rows])
    rest_share = 1 - _SWAPPED_GAIN * end_mm2 / (sums_mm2[stops] - sums_mm2[starts] + _SMALLEST_SD_MM**2)
    return np.asarray(sd_mm * (1 - np.sqrt(np.maximum(rest_share, 0))) / 2)
