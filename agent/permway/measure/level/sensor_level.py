"""D1 as each sensor alone shows it, with its errors."""

from dataclasses import dataclass, replace

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import View, last_true, widen
from permway.measure.level.bands import D1, Band
from permway.measure.level.cells import fade
from permway.measure.level.coupling import noise_gain
from permway.measure.level.kinks import kink_errors
from permway.measure.level.records import CODES, UNKNOWN_VARIANCE, SlopeCells
from permway.measure.level.slow_running import zero_errors
from permway.measure.records import Passband, SensorNoise
from permway.model.arrays import Bools, Floats, Ints
from permway.model.measurement import CELL_M
from permway.model.records import Status
from permway.model.sensors import AXLE_BOXES, SENSORS

# The shortest wave must lie this far inside what the channel carries, since its band's edge is not sharp.
_SHORTEST_WAVE_MARGIN = 1.2
# This far below its corner, a coupling is no longer of first order, and its inverse cannot be trusted.
_LOWEST_CORNER_SHARE = 1 / 8
# Within this factor, vibration that seems aliased is the steady noise itself, which is already counted.
_STEADY_NOISE_FACTOR = 2.0


def out_of_band(band: Band, speed_mps: Floats, band_hz: Passband) -> Ints:
    """The status code of cells whose waves the channel cannot carry, and zero for the rest."""
    too_fast = speed_mps > band_hz.high_hz * band.shortest_m / _SHORTEST_WAVE_MARGIN
    too_slow = ~too_fast & (speed_mps < _LOWEST_CORNER_SHARE * band_hz.low_hz * band.longest_m)
    return too_fast * np.int8(CODES[Status.RATE_TOO_LOW]) + too_slow * np.int8(CODES[Status.SENSOR_BAND])


def noise_known_later(noise: SensorNoise, ready: slice, cells: int) -> SensorNoise:
    """For each ready cell, the noise as it was estimated so many cells later, or at the last cell there is.

    At the start of a journey, the estimate takes some seconds, but holds for those seconds too.
    """
    rows = np.arange(ready.start, ready.stop) + cells
    if len(noise.density) and not noise.density[0, rows[-1]]:
        rows = last_true(noise.density[0] > 0)[rows]
        return noise.each(lambda values: values.take(rows, axis=1))
    return noise.cut(rows[0], rows[-1] + 1)


@dataclass(frozen=True, slots=True)
class SensorLevels:
    """For the ready cells of a view. Arrays are (channel, cell), unless they say otherwise."""

    view: View[SlopeCells]  # with the steps faded out beside faults
    unit_variance: Floats  # (padded cell,): of a step, for noise of unit density
    false_mm: Floats  # what the zero's error and hard blows add, with `margin` more cells at both ends
    zero_variance: Floats  # what is left of that, and of aliased vibration beyond the steady noise, in mm²
    noise: SensorNoise
    noise_variance: Floats  # in mm²
    usable: Bools  # not at fault, and within what the channel carries


class SensorLeveller:
    """Lines the sensors' cells up, and works out what all their filters share. `margin` is in cells."""

    def __init__(self, settings: Settings, channels: list[str], margin: int) -> None:
        self._channels, self._margin = channels, margin
        self._boxes = [channels.index(name) for name in AXLE_BOXES if name in channels]
        self._bogie = [channels.index(name) for name in channels if name == "bogie_z"]
        # An axle sensor elsewhere than on the instrumented axle sees each place earlier or later.
        shifts_m = [
            (settings.channel(name).position_m or 0) * (SENSORS[name].mount == "axle") for name in channels
        ]
        self.shifts = np.rint(np.array(shifts_m) / CELL_M).astype(int)[:, None]
        self.corners_hz = np.array([settings.channel(name).low_corner_hz for name in channels])[:, None]

    def levels(self, view: View[SlopeCells], band_hz: dict[str, Passband]) -> SensorLevels:
        """Beyond its ready cells, the view must hold `D1.reach`, the margin, a fade and any shift."""
        rolling = (view.padded.variance != UNKNOWN_VARIANCE).any(axis=0)
        padded, weight = self._faded(self._lined_up(view.padded))
        view = View(padded.cut(view.ready.start, view.ready.stop), padded, view.ready, view.first)
        around, speed_mps = view.around(D1.reach + self._margin), view.rows.speed_mps
        reached = padded.cut(around.start, around.stop)
        false_mm, zero_variance = zero_errors(reached, (weight * rolling)[:, around])
        kink_errors(reached, self._boxes, self._bogie, false_mm, zero_variance)
        per_mps = rolling / padded.speed_mps
        unit_variance = CELL_M / 2 * per_mps * per_mps * per_mps
        noise = noise_known_later(padded.noise, view.ready, D1.reach)
        noise_variance = noise.density * np.abs(
            D1.variance_kernel.apply(unit_variance[view.around(D1.reach)]), dtype=np.float32
        )
        if self.corners_hz.any():
            noise_variance *= noise_gain(self.corners_hz, speed_mps, D1.noise_wave_m)
        zero_variance = zero_variance[:, self._margin : -self._margin]
        if noise.aliased_share.any():
            vibration = (padded.valley_density * unit_variance)[:, view.around(D1.reach)]
            aliased_variance = noise.aliased_share * D1.variance_kernel.apply(vibration)
            zero_variance += np.maximum(aliased_variance - _STEADY_NOISE_FACTOR * noise_variance, 0)
        carried = [out_of_band(D1, speed_mps, band_hz[name]) == 0 for name in self._channels]
        return SensorLevels(
            view=view,
            unit_variance=unit_variance,
            false_mm=false_mm,
            zero_variance=zero_variance,
            noise=noise,
            noise_variance=noise_variance,
            usable=~view.rows.suspect & np.array(carried, bool).reshape(view.rows.suspect.shape),
        )

    def _lined_up(self, cells: SlopeCells) -> SlopeCells:
        if not self.shifts.any():
            return replace(cells)
        count = len(cells)
        index = np.clip(np.arange(count) - self.shifts * np.where(cells.reversing, -1, 1), 0, count - 1)
        shifted = cells.each(
            lambda values: np.take_along_axis(values, index, 1) if values.ndim > 1 else values
        )
        return replace(shifted, noise=cells.noise)

    @staticmethod
    def _faded(cells: SlopeCells) -> tuple[SlopeCells, Floats]:
        """The cells with faults and gaps faded out, and the weight of each step, in one row if all are 1."""
        if (suspect := cells.suspect).any():
            cells.status = np.where(suspect, CODES[Status.SENSOR_FAULT], cells.status)
            # What came just before the fault was found spoils the level on both sides of that place.
            found = suspect & ~np.roll(suspect, 1, axis=1)
            cells.suspect = widen(suspect, D1.reach, 0) | widen(found, 0, D1.reach)
        # A creeping wheel hardly vibrates, and a defect just before a stop needs all its cells.
        cut_off = suspect | ((cells.variance == UNKNOWN_VARIANCE) & (cells.status != CODES[Status.TOO_SLOW]))
        if not cut_off.any():
            return cells, np.ones((1, len(cells)), np.float32)
        weight = fade(cut_off)
        cells.step = cells.step * weight
        cells.variance = cells.variance * weight**2 + UNKNOWN_VARIANCE * (1 - weight) ** 2
        return cells, weight
