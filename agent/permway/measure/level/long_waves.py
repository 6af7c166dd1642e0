"""D2 for each rail, and the finished profile with all that cannot be trusted taken out."""

from typing import cast

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import View, Window, any_row, sliding_max, sliding_sum, widen
from permway.measure.level.bands import D2, WORST_D2_ERROR_MM
from permway.measure.level.chord import ChordOffsets
from permway.measure.level.records import CODES, LATERAL, LEFT, MEAN, RIGHT, ChordCells, ShortWaveCells
from permway.measure.level.sensor_level import noise_known_later, out_of_band
from permway.measure.level.short_waves import BandsHz
from permway.model.arrays import Floats
from permway.model.indicators import READ_INDICATORS
from permway.model.measurement import ProfileCells
from permway.model.records import SOURCES, Status
from permway.model.sensors import AXLE_BOXES

_SUSPECT_CELLS = 320  # a fault found late began up to this far before D1's own reach
_RESIDUAL_MM = 0.008  # vibration that folds into D1, and the kernel's cut
_PARTED_D2_MM = 6.0  # the most that the rails' own D2 differs, at the end of a cant ramp
_PARTED_SIGMAS = 3.0
_D2_PER_D1_NOISE = 4.5  # (70 m / 25 m) to the power 1.5
_DIP_REACH = 160  # a dip shows in D2 for 40 m either way
_LOCAL_REACH = 50  # a relative error acts on the level within half of D1's longest wave


class LongWaves:
    """Waiting for D2 also gives the checks time to find a fault late, and the noise time to show."""

    def __init__(self, settings: Settings, channels: list[str]) -> None:
        self._other = settings.vehicle.outboard_share
        chord_m = settings.limits.measured_chord_m
        self._chord = ChordOffsets(chord_m, self._other) if chord_m else None
        self._window: Window[ShortWaveCells] = Window(D2.reach, D2.reach)
        # The rows of the left box, the right box, the bogie and the body. An absent one is never asked for.
        names = (*AXLE_BOXES, *(f"{source}_z" for source in SOURCES[1:]))
        self._sensor_rows = (
            [channels.index(name) if name in channels else 0 for name in names] if channels else []
        )

    def push(self, short: ShortWaveCells | None, flush: bool, band_hz: BandsHz) -> ProfileCells | None:
        """The cells whose next 180 m are now known, if any."""
        if (view := self._window.push(short, flush)) is None:
            return None
        cells, d1 = view.rows, view.rows.d1
        by_axle = d1.source == 0
        suspect = widen(view.padded.d1.suspect, _SUSPECT_CELLS, 0)[:, view.ready].copy()
        # Slight noise shows only after a few hundred metres, so it is cut out as far back as can be.
        suspect[:MEAN] |= widen(view.padded.drifting, D2.reach, 0)[:, view.ready]
        # A stand-in sensor is not at fault because the axle box that it replaces is.
        suspect[MEAN] = (suspect[MEAN] | suspect[LEFT] | suspect[RIGHT]) & by_axle
        status = np.where(suspect[MEAN] & (cells.status == 0), CODES[Status.SENSOR_FAULT], cells.status)
        known = d1.known & ~suspect[:LATERAL]
        known[MEAN] = status == 0
        level_mm = np.where(known, d1.level_mm, np.nan)
        d2_mm, parted_variance = self._d2(view, band_hz)
        noise_variance, noise_variance_error = self._noise(view)
        variance = d1.variance + noise_variance
        variance = np.where(
            by_axle, np.maximum(variance[LEFT], variance[RIGHT]) + parted_variance, variance[MEAN]
        )
        squares_mm2 = view.padded.d1.level_mm[MEAN, view.around(_LOCAL_REACH)] ** 2
        local_mm2 = np.abs(sliding_sum(squares_mm2, 2 * _LOCAL_REACH)[2 * _LOCAL_REACH :]) / (
            2 * _LOCAL_REACH + 1
        )
        error_mm = np.sqrt(variance + d1.shape_error**2 * local_mm2 + _RESIDUAL_MM**2)
        return ProfileCells(
            time_s=d1.time_s,
            speed_mps=cells.speed_mps,
            d1_left_mm=level_mm[LEFT],
            d1_right_mm=level_mm[RIGHT],
            d1_mm=level_mm[MEAN],
            d2_left_mm=d2_mm[LEFT],
            d2_right_mm=d2_mm[RIGHT],
            twist_mm_per_m=np.where(suspect[LEFT] | suspect[RIGHT], np.nan, cells.twist_mm_per_m),
            alignment_mm=np.where(suspect[LATERAL], np.nan, cells.alignment_mm),
            d1_error_mm=np.where(known[MEAN], error_mm.astype(np.float32), np.nan),
            gain_error=d1.gain_error,
            noise_variance=noise_variance,
            noise_variance_error=noise_variance_error,
            alignment_error_mm=cells.alignment_error_mm,
            source=d1.source,
            status=status,
            readings=np.full((len(READ_INDICATORS), len(status)), np.nan),
            chord_mm=self._chord.of(cast("View[ChordCells]", view)) if self._chord else np.zeros((0, 0)),
        )

    def _noise(self, view: View[ShortWaveCells]) -> tuple[Floats, Floats]:
        """The noise's variance in each level, by what is known of it now, and the largest error of those."""
        d1 = view.rows.d1
        if not self._sensor_rows:
            return d1.noise_variance, d1.noise_variance[MEAN]
        later = noise_known_later(view.padded.noise, view.ready, D2.reach)
        stand_in = d1.source.any()

        def by_level(values: Floats) -> Floats:
            left, right, bogie, body = values[self._sensor_rows]
            mean = (left + right) / 2
            return np.array([left, right, np.choose(d1.source, [mean, bogie, body]) if stand_in else mean])

        per_density = d1.noise_variance / by_level(view.rows.noise.density)
        errors = per_density * by_level(later.density_error)
        return per_density * by_level(later.density), np.where(
            d1.source == 0, errors.max(axis=0), errors[MEAN]
        )

    def _d2(self, view: View[ShortWaveCells], band_hz: BandsHz) -> tuple[Floats, Floats]:
        """Each rail, and the variance of D1 that a parting of the boxes betrays."""
        if not all(name in band_hz for name in AXLE_BOXES):
            return np.full((2, len(view.rows)), np.nan), np.zeros(1)
        boxes_mm = D2.kernel.apply(view.padded.box_step)
        variance = D2.variance_kernel.apply(np.maximum(*view.padded.box_variance))
        usable = ~widen(any_row(view.padded.d1.suspect[:MEAN]), D2.reach, 0)[view.ready]
        usable &= variance < WORST_D2_ERROR_MM**2
        for name in AXLE_BOXES:
            usable &= out_of_band(D2, view.rows.speed_mps, band_hz[name]) == 0
        rails_mm = np.where(usable, (1 - self._other) * boxes_mm + self._other * boxes_mm[::-1], np.nan)
        # Noise that is too slight, or too new, for a sensor alert still must not raise a track alert.
        # A real dip in one rail is no larger in D2 than in D1.
        level_mm = view.padded.d1.level_mm[:, view.around(_DIP_REACH)]
        dip_mm = sliding_max(np.abs(level_mm[LEFT] - level_mm[RIGHT]), 2 * _DIP_REACH)[2 * _DIP_REACH :]
        explained_mm2 = _PARTED_D2_MM**2 + _PARTED_SIGMAS**2 * 2 * variance + dip_mm**2
        unexplained_mm2 = np.maximum((boxes_mm[LEFT] - boxes_mm[RIGHT]) ** 2 - explained_mm2, 0)
        return rails_mm, unexplained_mm2 / _D2_PER_D1_NOISE**2
