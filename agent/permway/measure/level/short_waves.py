"""D1: the level of each rail and of their mean from the best working sensors, with twist and alignment."""

from collections.abc import Mapping

import numpy as np

from permway.config.settings import Settings
from permway.dsp.errors import in_quadrature
from permway.dsp.fir import Kernel
from permway.dsp.window import Window, last_true, widen
from permway.measure.level.bands import D1, D2, WORST_D1_ERROR_MM, WORST_D1_NOISE_MM, Band
from permway.measure.level.cells import FADE_CELLS
from permway.measure.level.coupling import corner_errors, noise_gain
from permway.measure.level.records import (
    CODES,
    LATERAL,
    LEFT,
    MEAN,
    RIGHT,
    TWIST_BASE_M,
    UNKNOWN_VARIANCE,
    ChordCells,
    D1Level,
    ShortWaveCells,
    SlopeCells,
)
from permway.measure.level.sensor_level import SensorLeveller, SensorLevels, out_of_band
from permway.measure.level.sprung_path import sprung_path
from permway.measure.level.suspension import SuspensionInverse
from permway.measure.records import Passband
from permway.model.arrays import Bools, Floats, Ints
from permway.model.measurement import CELL_M, SprungPath
from permway.model.records import SOURCES, Status
from permway.model.sensors import AXLE_BOXES

BandsHz = Mapping[str, Passband]

_TWIST_REACH = round(TWIST_BASE_M / CELL_M / 2)
_INNER = slice(_TWIST_REACH, -_TWIST_REACH)
# Slower than this, gravity on a rolling axle outweighs its sideways motion.
_ALIGNMENT_FROM_MPS = 16.0
_LONE_BOX_ERROR_MM = 0.12  # an eighth of the usual difference of the rails, which one box cannot correct for
_CALIBRATION_ERROR = 0.01  # of a sensor's gain
# Behind a suspension, the shape of a wave is this many times less certain than the deviation of many.
_SPRUNG_SHAPE_FACTOR = 4.3
# Near a stop, the zero's effect is known only for a sensor on the axle. Through a suspension, this share of
# it stays in, and where the fit itself is less sure than this, nothing is left to trust.
_SPRUNG_FALSE_SHARE, _SPRUNG_ZERO_ERROR_MM = 0.3, 0.25
# A leaning sensor feels the wheel's sideways motion, which is about this share of its vertical one.
_SIDEWAYS_SHARE = 0.5
_USUAL_ROLL = 0.017  # a lean of 1°, which gravity cannot show
_LOSS_VARIANCE = 1e-9  # of a step; at speed, only bridged samples give this much
_STEP_PER_FALSE_MM = 1e-4  # a kink of 0.001 shows as 1 mm over some 25 m, or 100 cells
# Under 40 km/h the track gives so little acceleration that the speed is to blame, and not the sensor.
_SLOW_BELOW_MPS = 11.0
_FUSED_BELOW_MPS = 11.0
_FUSED_WAVES = Band(12.0, 1e4, 0)  # at such speeds a bogie follows these closely
_FUSED_ERROR_MM = 0.03  # but not exactly
_FUSED_NOISE_SHARE = 0.9  # the rest of the noise lies in the short waves, which stay the axle boxes'


class ShortWaves:
    """Filters the cells once the 60 m of track after them are known."""

    def __init__(self, settings: Settings, channels: list[str]) -> None:
        self._other = settings.vehicle.outboard_share
        self._has_chord = bool(settings.limits.measured_chord_m)
        self._rows = {name: row for row, name in enumerate(channels)}
        self._boxes = [self._rows[name] for name in AXLE_BOXES if name in channels]
        self._inverses = {
            source: SuspensionInverse(settings, source) for source in SOURCES[1:] if f"{source}_z" in channels
        }
        self._leveller = SensorLeveller(settings, channels, _TWIST_REACH)
        margin = D1.reach + FADE_CELLS + _TWIST_REACH + int(np.abs(self._leveller.shifts).max(initial=0))
        self._window: Window[SlopeCells] = Window(margin, margin)
        fusable = len(self._boxes) == 2 and "bogie_z" in channels
        self._fusion_kernel = Kernel(D1.taps(_FUSED_WAVES.gain)) if fusable else None
        self.sprung: SprungPath | None = None  # of the cells that the latest push gave

    def push(self, cells: SlopeCells | None, flush: bool, band_hz: BandsHz) -> ShortWaveCells | None:
        """D1 of the cells that are now ready, if any."""
        self.sprung = None
        if (view := self._window.push(cells, flush)) is None:
            return None
        sensors = self._leveller.levels(view, dict(band_hz))
        count, speed_mps = len(view.rows), view.rows.speed_mps
        axle_mm, variances, noise_variances = self._axle_sensors(sensors)
        d1 = self._rails(sensors, axle_mm[:2, _INNER], variances[:2], noise_variances[:2])
        if self._fusion_kernel:
            self._fuse(sensors, self._fusion_kernel, d1)
        measured = d1.known[LEFT] & d1.known[RIGHT]
        cross_mm = (axle_mm[LEFT] - axle_mm[RIGHT]) * (1 - 2 * self._other)
        twist = np.where(measured, (cross_mm[2 * _TWIST_REACH :] - cross_mm[:count]) / TWIST_BASE_M, np.nan)
        alignment_variance = variances[2] + noise_variances[2]
        sideways = (variances[2] < WORST_D1_ERROR_MM**2) & (noise_variances[2] < WORST_D1_NOISE_MM**2)
        self._fall_back(sensors, d1, measured)
        if source := next(iter(self._inverses), None):
            self.sprung = sprung_path(sensors, d1, source, self._rows[f"{source}_z"], _INNER)
        box_step, box_variance, drifting = self._for_long_waves(sensors)
        short = ShortWaveCells(
            d1=d1,
            speed_mps=speed_mps,
            status=np.zeros(count, np.int8)
            if measured.all()
            else self._reasons(sensors, band_hz) * ~measured,
            twist_mm_per_m=twist,
            alignment_mm=np.where(sideways & (speed_mps > _ALIGNMENT_FROM_MPS), axle_mm[2, _INNER], np.nan),
            alignment_error_mm=np.sqrt(np.abs(np.where(sideways, alignment_variance, np.nan))),
            box_step=box_step,
            box_variance=box_variance,
            drifting=drifting,
            noise=sensors.noise,
        )
        return self._for_chord(short, sensors) if self._has_chord else short

    def _axle_sensors(self, sensors: SensorLevels) -> tuple[Floats, Floats, Floats]:
        """D1 of both boxes and of `axle_y`, with the extra cells that twist needs, and its two variances."""
        view, count = sensors.view, len(sensors.view.rows)
        level_mm = np.zeros((3, count + 2 * _TWIST_REACH), np.float32)
        variance, noise_variance = np.full((3, count), np.inf, np.float32), np.zeros((3, count), np.float32)
        steps = view.padded.step[:, view.around(D1.reach + _TWIST_REACH)]
        variances = view.padded.variance[:, view.around(D1.reach)]
        filtered_row, filtered = None, variance[0]
        for index, name in enumerate((*AXLE_BOXES, "axle_y")):
            if (row := self._rows.get(name)) is None:
                continue
            level_mm[index] = D1.kernel.apply(steps[row]) - sensors.false_mm[row]
            # Sound sensors of one type have the same variance.
            if filtered_row is None or not np.array_equal(variances[row], variances[filtered_row]):
                filtered_row, filtered = row, D1.variance_kernel.apply(variances[row])
            np.copyto(variance[index], filtered + sensors.zero_variance[row], where=sensors.usable[row])
            noise_variance[index] = sensors.noise_variance[row]
        return level_mm, variance, noise_variance

    def _rails(self, sensors: SensorLevels, boxes_mm: Floats, variances: Floats, noises: Floats) -> D1Level:
        """Each rail from both boxes, or from its own box alone where the other is far less sure."""
        cells, other = sensors.view.rows, self._other
        # The other rail is then too unsure to publish, which is how a peak knows that it is uncorrected.
        alone = variances[::-1] > variances + (WORST_D1_ERROR_MM / (1 - other)) ** 2

        def rails(boxes: Floats, power: int, lone: float = 0.0) -> Floats:
            mixed = (1 - other) ** power * boxes + max(other**power, 1e-9) * boxes[::-1]
            return np.vstack([np.where(alone, boxes + lone, mixed), (boxes[0] + boxes[1]) / 2**power])

        suspect = np.zeros((4, len(cells)), bool)
        for index, name in ((LEFT, AXLE_BOXES[0]), (RIGHT, AXLE_BOXES[1]), (LATERAL, "axle_y")):
            if name in self._rows:
                suspect[index] = cells.suspect[self._rows[name]]
        suspect[MEAN] = suspect[LEFT] | suspect[RIGHT]
        gain_error, shape_error = self._relative_errors(cells, self._boxes)
        return D1Level(
            time_s=cells.time_s,
            level_mm=rails(boxes_mm, 1),
            variance=rails(variances, 2, _LONE_BOX_ERROR_MM**2),
            noise_variance=rails(noises, 2),
            suspect=suspect,
            gain_error=in_quadrature(_CALIBRATION_ERROR, gain_error),
            shape_error=shape_error,
            source=np.zeros(len(cells), np.int8),
        )

    def _relative_errors(self, cells: SlopeCells, rows: list[int]) -> tuple[Floats, Floats]:
        """Of a wave's size and of its shape, from the worst of some sensors' mounting and coupling."""
        gain_error = cells.gain_error[rows].max(axis=0, initial=0)
        shape_error = in_quadrature(
            gain_error, _SIDEWAYS_SHARE * in_quadrature(_USUAL_ROLL, cells.lean[rows].max(axis=0, initial=0))
        )
        if corner_hz := float(self._leveller.corners_hz[rows].max(initial=0)):
            of_size, of_shape = corner_errors(corner_hz, cells.speed_mps)
            return in_quadrature(gain_error, of_size), in_quadrature(shape_error, of_shape)
        return gain_error, shape_error

    def _for_long_waves(self, sensors: SensorLevels) -> tuple[Floats, Floats, Bools]:
        """Each box's steps, their variance with the noise that D2 would have, and where it drifts."""
        view, count = sensors.view, len(sensors.view.rows)
        if len(self._boxes) < 2:
            nothing = np.zeros((2, count), np.float32)
            return nothing, np.full((2, count), UNKNOWN_VARIANCE), nothing > 0
        noise = sensors.noise.density[self._boxes] * sensors.unit_variance[view.ready]
        noise *= noise_gain(self._leveller.corners_hz[self._boxes], view.rows.speed_mps, D2.noise_wave_m)
        # What the zero's error and hard blows do is taken out of D1 only, and they do far more to D2.
        noise += (_STEP_PER_FALSE_MM * sensors.false_mm[self._boxes, _INNER]) ** 2
        drifting = widen(view.padded.drifting[self._boxes], D1.reach, 0)[:, view.ready]
        return (
            view.rows.step[self._boxes],
            view.rows.variance[self._boxes] + noise,
            drifting,
        )

    def _for_chord(self, short: ShortWaveCells, sensors: SensorLevels) -> ChordCells:
        cells = sensors.view.rows
        step, variance = np.zeros(len(cells)), np.full(len(cells), UNKNOWN_VARIANCE)
        if (bogie := self._rows.get("bogie_z")) is not None:
            noise = sensors.noise.density[bogie] * sensors.unit_variance[sensors.view.ready]
            noise *= noise_gain(self._leveller.corners_hz[bogie], cells.speed_mps, D2.noise_wave_m)
            np.copyto(step, cells.step[bogie], where=sensors.usable[bogie])
            np.copyto(variance, cells.variance[bogie] + noise, where=sensors.usable[bogie])
        blows_mps2 = cells.blow_mps2[self._boxes] if len(self._boxes) == 2 else np.zeros((2, len(cells)))
        _, shape_error = self._relative_errors(cells, self._boxes)
        return ChordCells(
            **vars(short),
            bogie_step=step,
            bogie_variance=variance,
            blow_mps2=blows_mps2,
            relative_error=in_quadrature(_CALIBRATION_ERROR, shape_error),
        )

    def _fuse(self, sensors: SensorLevels, kernel: Kernel, d1: D1Level) -> None:
        """At low speed, take the long waves of the mean from a quieter bogie sensor, by inverse variance."""
        view, bogie = sensors.view, self._rows["bogie_z"]
        quieter = sensors.noise_variance[bogie] < d1.noise_variance[MEAN]
        slow = (
            (view.rows.speed_mps < _FUSED_BELOW_MPS)
            & (d1.variance[MEAN] < np.inf)
            & sensors.usable[bogie]
            & quieter
        )
        if not slow.any():
            return
        around = view.around(D1.reach)
        steps, false_mm = view.padded.step[:, around], sensors.false_mm[:, _INNER]
        apart_mm = kernel.apply(steps[bogie] - steps[self._boxes].mean(axis=0))
        apart_mm -= false_mm[bogie] - false_mm[self._boxes].mean(axis=0)
        # Only what the bogie's sensor has beyond the boxes' own errors counts against it.
        bogie_variance = D1.variance_kernel.apply(view.padded.variance[bogie, around]) - d1.variance[MEAN]
        bogie_variance = np.maximum(bogie_variance, 0) + sensors.noise_variance[bogie] + _FUSED_ERROR_MM**2
        axle_variance = np.where(slow, d1.noise_variance[MEAN], 0)
        weight = axle_variance / (axle_variance + bogie_variance)
        d1.level_mm += weight * apart_mm
        d1.noise_variance -= _FUSED_NOISE_SHARE * np.minimum(weight * axle_variance, d1.noise_variance)

    def _fall_back(self, sensors: SensorLevels, d1: D1Level, measured: Bools) -> None:
        """Where the axle boxes fail, fill the mean from the bogie or else the body. Updates `measured`."""
        view = sensors.view
        for source, inverse in self._inverses.items():
            if measured.all():
                return
            row = self._rows[f"{source}_z"]
            wanted = ~measured & (view.rows.status[row] == 0) & sensors.usable[row]
            wanted &= sensors.zero_variance[row] < _SPRUNG_ZERO_ERROR_MM**2
            if not wanted.any():
                continue
            # A sensor that is no quieter cannot help where the train is merely slow.
            own = D1.variance_kernel.apply(view.padded.variance[row, view.around(D1.reach)])
            own += sensors.noise_variance[row] + sensors.zero_variance[row]
            wanted &= own < (d1.variance[MEAN] + d1.noise_variance[MEAN]) / 2
            if not wanted.any():
                continue
            variances = np.array([view.padded.variance[row], sensors.unit_variance])
            level_mm, variance, unit_variance, model_error = inverse.estimate(
                view, view.padded.step[row], variances, wanted
            )
            gain = noise_gain(self._leveller.corners_hz[row], view.rows.speed_mps, D1.noise_wave_m)
            gain_error, shape_error = self._relative_errors(view.rows, [row])
            false_mm = sensors.false_mm[row, _INNER]
            for column, values in (
                (d1.level_mm[MEAN], level_mm - false_mm),
                (
                    d1.variance[MEAN],
                    variance + sensors.zero_variance[row] + (_SPRUNG_FALSE_SHARE * false_mm) ** 2,
                ),
                (d1.noise_variance[MEAN], unit_variance * sensors.noise.density[row] * gain),
                (d1.gain_error, in_quadrature(model_error, gain_error)),
                (d1.shape_error, in_quadrature(_SPRUNG_SHAPE_FACTOR * model_error, shape_error)),
            ):
                column[wanted] = values[wanted]
            d1.source[wanted], d1.suspect[MEAN, wanted] = SOURCES.index(source), False
            measured |= wanted & d1.known[MEAN]

    def _reasons(self, sensors: SensorLevels, band_hz: BandsHz) -> Ints:
        """Why each cell would not be measured, as told by the best sensors that are fitted."""
        view = sensors.view
        choices = (AXLE_BOXES, ("bogie_z",), ("body_z",))
        best = next((names for names in choices if all(name in self._rows for name in names)), ())
        if not best:
            return np.full(len(view.rows), CODES[Status.NO_SENSOR], np.int8)
        rows = [self._rows[name] for name in best]
        status = view.padded.status[rows].max(axis=0)
        index = np.arange(len(status))
        before, after = last_true(status != 0), len(status) - 1 - last_true(status[::-1] != 0)[::-1]
        behind = np.where(before < 0, np.inf, index - before)
        ahead = np.where(after == len(status), np.inf, after - index)
        nearest = status[np.where(behind <= ahead, before, after) % len(status)]
        # With no gap or fault within reach, the largest part of the error is the reason.
        lost = (view.padded.variance[rows] > _LOSS_VARIANCE).any(axis=0) & (
            view.padded.speed_mps > _SLOW_BELOW_MPS
        )
        is_slow = view.rows.speed_mps < _SLOW_BELOW_MPS
        otherwise = np.select(
            [
                widen(lost, D1.reach, D1.reach)[view.ready],
                is_slow,
                sensors.zero_variance[rows].max(axis=0) > sensors.noise_variance[rows].max(axis=0),
            ],
            [CODES[Status.NO_DATA], CODES[Status.TOO_SLOW], CODES[Status.UNSTEADY]],
            CODES[Status.NOISY],
        )
        reasons = np.where(np.minimum(behind, ahead)[view.ready] <= D1.reach, nearest[view.ready], otherwise)
        # A crawl within metres of a train at speed is no crawl: the speed was not known there.
        reasons = np.where((reasons == CODES[Status.TOO_SLOW]) & ~is_slow, CODES[Status.NO_SPEED], reasons)
        band = np.max([out_of_band(D1, view.rows.speed_mps, band_hz[name]) for name in best], axis=0)
        return np.where((band != 0) & (status[view.ready] == 0), band, reasons).astype(np.int8)
