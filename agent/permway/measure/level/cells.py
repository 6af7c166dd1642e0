"""From accelerations in time to steps of slope in distance, one per 0.25 m cell.

The change of mean velocity from one cell to the next is an exact integral of the acceleration, so nothing
drifts, whatever the speed does.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from permway.config.settings import Settings
from permway.dsp.fir import Kernel
from permway.dsp.window import Past, widen
from permway.measure.health.faults import LEANING_BELOW_MPS2, hard_blows_mps2
from permway.measure.level.bands import D1
from permway.measure.level.coupling import CouplingInverse, noise_gain
from permway.measure.level.records import CODES, UNKNOWN_VARIANCE, SlopeCells
from permway.measure.level.zero import Zero, ZeroTracker
from permway.measure.records import CheckedFrames, FrameMotion, Soundness
from permway.model.arrays import ArrayRecord, Bools, Floats, Ints
from permway.model.measurement import CELL_M, FRAME_S, FRAME_SAMPLES, WORKING_RATE_HZ
from permway.model.records import Status
from permway.model.units import GRAVITY_MPS2

FADE_CELLS = 20  # 5 m, over which the vibration averages out
_FADE_TAPS = np.bartlett(FADE_CELLS + 3)[1:-1] / (FADE_CELLS // 2 + 1)

# Too much to publish, but a large defect still counts: 1 mm in D1 at a reckoned speed, 0.45 mm when quiet.
_RECKONED_VARIANCE, _QUIET_VARIANCE = 4e-8, 8e-9
SLOWEST_MPS = 2.0  # slower than this, the track's accelerations are lost in any sensor's drift
# Below this speed, the vehicle's sway and the sensor's drift outgrow noise of the density after it, which is
# 100 µg/√Hz. They grow as the eighth power of the slowness.
_CREEPING_MPS, _CREEPING_DENSITY = 3.0, 1e-6
# An odometer's steps are too coarse to give the acceleration within less than a second.
_TRACTION_FRAMES = 4
# Gravity that reads this share low may be the sensor's offset, so it leaves the gain open by what is beyond
# it.
_OFFSET_SHARE = 0.015
# A corrected tilt could be an offset after all, and lets sideways motion in: this share of its tangent.
_LEAN_GAIN_ERROR = 0.1
_STEEPEST_SLOPE = 0.01  # of the last 25 m; more is the start of a fault that was not yet found
_IMPOSSIBLE_SLOPE = 0.15  # a 50 mm dip only 2 m long is less steep
# The slope is the sum of the steps, forgotten over 24 m so that it cannot drift.
_SLOPE_TAPS = np.exp(-np.arange(480) * CELL_M / 24.0)
# From a frame's samples, and the velocity and height at its start, to the height after each sample.
_SAMPLE_NUMBERS = np.arange(1.0, FRAME_SAMPLES + 1)
_SUMMED_TWICE = np.vstack(
    [np.maximum(_SAMPLE_NUMBERS - _SAMPLE_NUMBERS[:, None] + 1, 0), _SAMPLE_NUMBERS, np.ones(FRAME_SAMPLES)]
)
# From its samples alone, to the velocity and the height that they add by its end.
_GAINED = np.column_stack([np.ones(FRAME_SAMPLES), _SAMPLE_NUMBERS[::-1]])


def _heights(terms: Floats, first: Floats) -> Floats:
    """The doubly summed acceleration at sample -1, 0, 1 and so on, where `first` is sample 0.

    `terms` is (channel, frame, row of `_SUMMED_TWICE`), with the samples filled in. One matrix product takes
    a third of the time that two running sums would.
    """
    gained = terms[..., :FRAME_SAMPLES] @ _GAINED
    terms[..., -2] = velocity = first + gained[..., 0].cumsum(axis=1) - gained[..., 0]
    rise = FRAME_SAMPLES * velocity + gained[..., 1]
    terms[..., -1] = first + rise.cumsum(axis=1) - rise
    height = np.empty((len(terms), 3 + terms.shape[1] * FRAME_SAMPLES))
    height[:, :2], height[:, 2:3] = 0, first
    np.matmul(terms, _SUMMED_TWICE, out=height[:, 3:].reshape(*terms.shape[:2], FRAME_SAMPLES))
    return height


def _height_weights(after: Floats) -> tuple[Floats, ...]:
    """Of the four heights around each place, which lies this share of an interval after the second.

    It is a straight line, bent by the acceleration at both ends, which is the heights' second difference. The
    twelfths are Numerov's correction for summing instead of integrating.
    """
    before = 1 - after
    bend = after * before / 6
    early, late = before / 12 - bend * (1 + before), after / 12 - bend * (1 + after)
    return early, before - 2 * early + late, after + early - 2 * late, late


def fade(left_out: Bools) -> Floats:
    """Weights that fall to zero over `FADE_CELLS` beside cells that are left out.

    A hard cut would keep the vibration's velocity at that instant as a kink in the track.
    """
    if not left_out.any():
        return np.ones(left_out.shape, np.float32)
    half = FADE_CELLS // 2
    kept = np.pad(~widen(left_out, half, half), [(0, 0)] * (left_out.ndim - 1) + [(half, half)])
    weight = kept[..., half:-half].astype(np.float32)
    # Only cells near an edge need the taps.
    edge = np.nonzero(widen(kept[..., 1:] != kept[..., :-1], half, half)[..., half - 1 : -half])
    weight[edge] = sliding_window_view(kept, len(_FADE_TAPS), axis=-1)[edge] @ _FADE_TAPS
    return weight


@dataclass
class _FrameValues(ArrayRecord):
    """Fields of `SlopeCells` that are first worked out by frame."""

    status: Ints
    lean: Floats
    gain_error: Floats
    traction_mps2: Floats


class CellSampler:
    """`rows` are the places of `channels` among the frames' channels."""

    def __init__(self, settings: Settings, channels: list[str], rows: Ints) -> None:
        self._rows = rows
        self._corners_hz = np.array([settings.channel(name).low_corner_hz for name in channels])
        self._coupling = CouplingInverse(self._corners_hz)
        self._speeds, self._traction_zero = Past(_TRACTION_FRAMES, np.nan), ZeroTracker()
        self._ever_refused = np.zeros((len(channels), 1), bool)
        self._zero = ZeroTracker()
        self._slopes = Past(len(_SLOPE_TAPS) - 1)
        self._slope_kernel = Kernel(_SLOPE_TAPS)
        self._waiting_blows: Floats = np.zeros((3, 0))  # row, time and height
        self._next_cell = 1
        self._last_sample = np.zeros((len(channels), 1))
        self._last_distance_m = 0.0
        # The latest cell, relative to the latest sample: its time in samples, height and mean velocity.
        self._cell_sample = -1.0
        self._cell_height = np.zeros((len(channels), 1))
        self._cell_velocity = np.zeros((len(channels), 1))
        self._cell_samples = 1.0

    def push(self, frames: CheckedFrames) -> SlopeCells | None:
        """The cells that these frames complete, if any."""
        working, distance_m = frames.samples[self._rows], frames.distance_m
        soundness = frames.soundness.each(lambda values: values[self._rows])
        channels, count = working.shape
        terms = np.empty((channels, count // FRAME_SAMPLES, len(_SUMMED_TWICE)))
        by_frame = terms[..., :FRAME_SAMPLES]
        zero = self._zero.push(frames.motion, soundness)
        was_refused = np.logical_or.accumulate(soundness.refused, axis=1) | self._ever_refused
        self._ever_refused = was_refused[:, -1:]
        status = np.select(
            [
                soundness.missing,
                soundness.refused | (zero.unknown & was_refused),
                zero.unknown,
                np.isnan(frames.motion.speed_mps),
            ],
            [
                CODES[status]
                for status in (Status.NO_DATA, Status.SENSOR_FAULT, Status.PARTIAL, Status.NO_SPEED)
            ],
        ).astype(np.int8)
        if frames.raw.excused.any():
            status[frames.raw.excused[self._rows] & (status != 0)] = CODES[Status.HANDLED]
            status[frames.raw.sparse[self._rows] & (status != 0)] = CODES[Status.RATE_TOO_LOW]
        soundness = replace(soundness, spoilt=soundness.spoilt | zero.unknown)
        np.subtract(working.reshape(by_frame.shape), zero.mps2[..., None], out=by_frame)
        by_frame[soundness.spoilt] = 0
        self._coupling.restore(by_frame, frames.motion, soundness)
        gravity_share = frames.gravity_share[self._rows]
        if (leaning := gravity_share < LEANING_BELOW_MPS2 / GRAVITY_MPS2).any():
            by_frame /= np.where(leaning, gravity_share, 1)[..., None]
        lean = np.sqrt(np.where(leaning, gravity_share**-2 - 1, 0))
        by_frames = _FrameValues(
            status=status,
            lean=lean.astype(np.float32),
            gain_error=np.where(
                leaning, _LEAN_GAIN_ERROR * lean, np.maximum(1 - _OFFSET_SHARE - gravity_share, 0)
            ).astype(np.float32),
            traction_mps2=self._traction_mps2(frames.motion, soundness).astype(np.float32),
        )
        # In units of one sample interval. Sample 0 is the last of the frames before.
        height = _heights(terms, self._last_sample)
        cells = np.arange(self._next_cell, int(distance_m[-1] / CELL_M) + 1)
        sample = np.interp(cells * CELL_M, np.append(self._last_distance_m, distance_m), np.arange(count + 1))
        index = np.minimum(sample.astype(np.int64), count - 1)
        after = sample - index
        cell_height = np.zeros((channels, len(cells)))
        for lag, weight in enumerate(_height_weights(after)):
            term = height.take(index + lag, axis=1)
            cell_height += np.multiply(term, weight, out=term)

        samples = np.append(self._cell_sample, sample)
        heights = np.concatenate([self._cell_height, cell_height], axis=1)
        durations = np.append(self._cell_samples, np.diff(samples))
        velocities = np.concatenate([self._cell_velocity, np.diff(heights) / durations[1:]], axis=1)
        self._next_cell += len(cells)
        self._last_sample, self._last_distance_m = by_frame[:, -1, -1:].copy(), distance_m[-1]
        self._cell_sample, self._cell_samples = samples[-1] - count, durations[-1]
        velocity = height[:, -2:-1] - height[:, -3:-2]
        self._cell_height = heights[:, -1:] - height[:, -2:-1] - velocity * self._cell_sample
        self._cell_velocity = velocities[:, -1:] - velocity
        if not len(cells):
            return None
        # Each step lies at the cell between its two intervals, so the first is cell 0.
        time_s = frames.motion.end_s[0] - FRAME_S + (samples[:-1] - 1) / WORKING_RATE_HZ
        frame = index // FRAME_SAMPLES
        speeds_mps = CELL_M * WORKING_RATE_HZ / durations
        return self._cells(
            frames,
            soundness,
            zero,
            by_frames.each(lambda values: values.take(frame, axis=-1)),
            frame,
            time_s,
            speeds_mps,
            np.diff(velocities) / WORKING_RATE_HZ,
        )

    def _traction_mps2(self, motion: FrameMotion, soundness: Soundness) -> Floats:
        """The train's acceleration, less what a leaning sensor's zero has taken up of it by now."""
        speeds_mps = self._speeds.before(motion.end_mps)
        change_mps = np.nan_to_num(speeds_mps[_TRACTION_FRAMES:] - speeds_mps[:-_TRACTION_FRAMES])
        traction_mps2 = change_mps[None] / (_TRACTION_FRAMES * FRAME_S)
        never = np.zeros(traction_mps2.shape, bool)
        always_sound = replace(
            soundness, steady=traction_mps2, spoilt=never, suspect=never, sound_before=~never
        )
        return np.ravel(traction_mps2 - self._traction_zero.push(motion, always_sound).mps2)

    def _blows_mps2(self, frames: CheckedFrames, time_s: Floats) -> Floats:
        """Each blow in the first cell after it. One whose cell is not complete yet waits for the next."""
        heights_mps2 = hard_blows_mps2(frames.raw)[self._rows]
        rows, frame = np.nonzero(heights_mps2)
        blows_mps2 = np.zeros((len(self._rows), len(time_s)), np.float32)
        if len(rows) or self._waiting_blows.size:
            struck = self._rows[rows], frame
            share = np.where(frames.raw.impact_mps2[struck] > 0, frames.raw.impact_share[struck], 0.5)
            at_s = frames.motion.end_s[frame] - FRAME_S * (1 - share)
            blows = np.hstack([self._waiting_blows, [rows, at_s, heights_mps2[rows, frame]]])
            cell = np.searchsorted(time_s, blows[1])
            due = cell < len(time_s)
            np.maximum.at(blows_mps2, (blows[0, due].astype(int), cell[due]), blows[2, due])
            self._waiting_blows = blows[:, ~due]
        return blows_mps2

    def _cells(
        self,
        frames: CheckedFrames,
        soundness: Soundness,
        zero: Zero,
        values: "_FrameValues",
        frame: Ints,
        time_s: Floats,
        speeds_mps: Floats,
        change_mps: Floats,
    ) -> SlopeCells:
        speed_mps = ((speeds_mps[1:] + speeds_mps[:-1]) / 2).astype(np.float32)
        status = values.status
        status[:, np.minimum(speeds_mps[1:], speeds_mps[:-1]) < SLOWEST_MPS] = CODES[Status.TOO_SLOW]
        # Nothing is known of the interval before the first cell.
        status[:, : int(self._next_cell - len(frame) == 1)] = CODES[Status.PARTIAL]
        unsure = (status == CODES[Status.NO_SPEED]) | (status == CODES[Status.SENSOR_FAULT])
        if unsure.any():
            unsure &= ~soundness.spoilt.take(frame, axis=1)
        left_out = (status != 0) & ~unsure
        per_mps = 1 / np.maximum(speed_mps, SLOWEST_MPS)
        step: Floats = change_mps.astype(np.float32) * per_mps
        step[left_out] = 0
        # Speeding up along a slope is an acceleration too, but no curvature.
        slope = self._slope_kernel.apply(self._slopes.before(step))
        impossible = (np.abs(slope) > _IMPOSSIBLE_SLOPE) & ~left_out
        slope = slope.clip(-_STEEPEST_SLOPE, _STEEPEST_SLOPE)
        step = step - slope * (np.diff(speeds_mps).astype(np.float32) * per_mps)
        step[left_out] = 0
        lost_m2_per_s2 = frames.raw.lost_m2_per_s2[self._rows] + zero.unsettled_m2_per_s2
        creeping = np.square(np.square(_CREEPING_MPS * per_mps))
        creeping = creeping * creeping
        if zero.break_variance.any():
            creeping = creeping * (1 + zero.break_variance.astype(np.float32).take(frame, axis=1))
        # It spans too many orders of magnitude to be filtered in single precision.
        variance = (lost_m2_per_s2 / FRAME_S).take(frame, axis=1)
        variance *= 1 + creeping
        variance += _CREEPING_DENSITY / 2 * creeping
        variance *= CELL_M * per_mps * per_mps * per_mps
        if self._corners_hz.any():
            variance *= noise_gain(self._corners_hz[:, None], 1 / per_mps, D1.noise_wave_m)
        variance[left_out] = UNKNOWN_VARIANCE
        if unsure.any():
            reckoned = status[unsure] == CODES[Status.NO_SPEED]
            variance[unsure] += np.where(reckoned, _RECKONED_VARIANCE, _QUIET_VARIANCE)
        return SlopeCells(
            blow_mps2=self._blows_mps2(frames, time_s),
            time_s=time_s,
            speed_mps=speed_mps,
            reversing=(frames.motion.speed_mps < 0)[frame],
            scale=frames.motion.scale[frame],
            hammered=soundness.hammered.take(frame, axis=1),
            step=step,
            variance=variance,
            noise=frames.noise.each(lambda by_frame: by_frame[self._rows].take(frame, axis=1)),
            valley_density=soundness.valley_density.astype(np.float32).take(frame, axis=1),
            traction_mps2=values.traction_mps2,
            lean=values.lean,
            gain_error=values.gain_error,
            status=status,
            suspect=soundness.suspect.take(frame, axis=1) | impossible,
            drifting=np.zeros(step.shape, bool),
        )
