"""The signs of each sensor fault, as rules over frame features by channel and frame.

Each rule looks only at the past. Those named in `LATE` know of a fault a second or two after it began.
"""

import numpy as np

from permway.dsp.window import Columns, any_row, last_true, sliding_sum, widen
from permway.measurement import FRAME_SAMPLES, WORKING_RATE_HZ
from permway.samples import ACCELERATION_CHANNELS, Bools, Floats

FAULTS = {
    "sensor_gap": "samples are missing",
    "sensor_clipped": "the signal reaches the end of the sensor's range",
    "sensor_stuck": "the value does not change while the train moves",
    "sensor_spiking": "single samples jump far from their neighbours",
    "sensor_noisy": "the signal is swamped by noise",
    "sensor_upside_down": "gravity reads negative",
    "sensor_swapped": "gravity shows on a horizontal axis",
    "sensor_dead": "the sensor shows only its own noise while the train moves",
    "sensor_bias_step": "the zero has jumped",
}
LATE = tuple(kind for kind in FAULTS if kind not in ("sensor_gap", "sensor_clipped", "sensor_spiking"))
QUIET = ("sensor_stuck", "sensor_dead")
HISTORY_FRAMES = 128

_MOST_LOST_SHARE = 0.05
MOSTLY_GRAVITY_MPS2 = 6.5
_SPIKE_HOLD_FRAMES = 4  # where some spikes show, others hide in the vibration
_AXLE_STEP_MPS2 = 0.25  # a cant ramp gives 0.1, and a 45 mm dip no more
_VERTICAL_CURVE_MPS2 = 0.8
# Frames of silence, and the speed from which the track must show: less gets through each suspension.
_DEAD: dict[str, tuple[float, float]] = {
    "axle_left_z": (2, 8.0),
    "axle_right_z": (2, 8.0),
    "axle_y": (8, 12.0),
    "bogie_z": (4, 10.0),
}
_DEAD |= {"bogie_y": (12, 15.0), "body_z": (12, 15.0), "body_y": (40, 15.0)}
# Behind a suspension, flat spectra this high are not the vehicle's own, in (m/s²)²/Hz.
_NOISY_DENSITY = {"bogie": 8e-3, "body": 5e-4}
_QUIET_NOISES = 1.6
_JOLT_MPS2 = {"bogie_z": 6.0, "body_z": 1.2}
_RISING = (np.arange(FRAME_SAMPLES) / FRAME_SAMPLES**2).astype(np.float32)
_HANN = np.hanning(FRAME_SAMPLES + 2)[1:-1]
# Windowed cosines and sines from 12 to 36 Hz.
_MIDDLE_ANGLES = 2 * np.pi * np.outer(np.arange(FRAME_SAMPLES), np.arange(3, 10)) / FRAME_SAMPLES
_MIDDLE_LINES = (np.hstack([np.cos(_MIDDLE_ANGLES), np.sin(_MIDDLE_ANGLES)]) * _HANN[:, None]).astype("f4")
_LOUDER_FRAMES = 6
_NOISY_SWING_MPS2 = 0.4  # at 40 m/s; the track's own grows as speed to the power 1.5


def _lasts(flags: Bools, frames: int) -> Bools:
    return sliding_sum(flags, frames - 1) > frames - 0.5 if flags.any() else flags


def _earlier(values: Floats, frames: int) -> Floats:
    return np.concatenate([np.zeros((*values.shape[:-1], frames)), values[..., :-frames]], axis=-1)


def blended_mean(frames: Columns) -> Floats:
    """A mean whose weights rise over the frame before and fall over this one, which keeps vibration out."""
    return np.asarray(frames["mean"] - frames["rising"] + _earlier(frames["rising"], 1))


class Rules:
    def __init__(self, channels: list[str], noise_mps2_per_rthz: Floats) -> None:
        def column(values: list[float]) -> Floats:
            return np.array(values)[:, None]

        self._channels = channels
        self._vertical = np.array([name.endswith("_z") for name in channels], bool)[:, None]
        self._lateral = np.array([name.endswith("_y") and name in _DEAD for name in channels], bool)[:, None]
        self._horizontal = (
            np.array([name in ACCELERATION_CHANNELS for name in channels], bool)[:, None] & ~self._vertical
        )
        self._axle = np.array([name.startswith("axle") for name in channels], bool)[:, None]
        units = np.array([name.split("_")[0] for name in channels], str)
        self._body = (units == "body")[:, None]
        self._boxes = np.flatnonzero(self._axle & self._vertical)
        self._same_unit = (units[:, None] == units) & self._vertical
        self._dead_frames = column([_DEAD.get(name, (1, 0))[0] for name in channels])
        self._dead_from_mps = column([_DEAD.get(name, (1, np.inf))[1] for name in channels])
        self._noise_mps2 = noise_mps2_per_rthz[:, None] * np.sqrt(WORKING_RATE_HZ / 2)
        self._noisy_density = column([_NOISY_DENSITY.get(unit, np.inf) for unit in units])
        self._jolt_mps2 = column([_JOLT_MPS2.get(name, np.inf) for name in channels])

    def features(self, working: Floats, flat_to_hz: Floats) -> Columns:
        """What the rules need from the working-rate samples."""
        frames = working.reshape(len(working), working.shape[1] // FRAME_SAMPLES, FRAME_SAMPLES)
        mean = frames @ np.full(FRAME_SAMPLES, 1 / FRAME_SAMPLES, np.float32)
        centred = frames - mean[..., None]
        power = np.einsum("cfs,cfs->cf", centred, centred) + 1e-20
        likeness = np.einsum("cfs,cfs->cf", centred[..., 1:], centred[..., :-1]) / power
        rms = np.sqrt(power / FRAME_SAMPLES)
        swamped = (np.abs(likeness) < 0.6) & (rms**2 > 50 * self._noisy_density) & (flat_to_hz[:, None] >= 40)
        if swamped.any():
            spectra = np.abs(np.fft.rfft(centred[swamped] * _HANN)[:, 1:13]) ** 2
            # Pairs of lines average out chance, so that a sine or a resonance stands out from a flat floor.
            density = (spectra[:, ::2] + spectra[:, 1::2]) / (WORKING_RATE_HZ * (_HANN**2).sum())
            floor = np.sort(density, axis=1)[:, 1]
            limit = np.broadcast_to(self._noisy_density, swamped.shape)[swamped]
            swamped[swamped] = (floor > limit / 2) & (density.max(axis=1) < 25 * floor)
        jolt_mps2, jolt_share = np.zeros((2, *mean.shape))
        for row in np.flatnonzero(self._jolt_mps2 < np.inf):
            offset = np.abs(centred[row]).argmax(axis=1)
            jolt_mps2[row] = np.abs(centred[row, np.arange(len(offset)), offset])
            jolt_share[row] = offset / FRAME_SAMPLES
        features = {
            "mean": mean,
            "rising": frames @ _RISING,
            "rms": rms,
            "white": likeness < 0.6,
            "swamped": swamped,
        }
        features["middle"] = np.zeros(mean.shape)
        if len(self._boxes) == 2:
            lines = centred[self._boxes] @ _MIDDLE_LINES
            features["middle"][self._boxes] = np.einsum("bfl,bfl->bf", lines, lines)
        return features | {"jolt_mps2": jolt_mps2, "jolt_share": jolt_share}

    def jolts(self, frames: Columns) -> Floats:
        """The height of a jolt on a working bogie or body sensor, or zero."""
        height_mps2 = frames["jolt_mps2"]
        jolted = height_mps2 > self._jolt_mps2
        if jolted.any():
            jolted &= height_mps2 > 2.5 * _earlier(sliding_sum(height_mps2, 15), 3) / 16
            unsound = (frames["spike_sigmas"] > 0) | (frames["lost_share"] > 0) | frames["swamped"]
            unsound |= np.abs(np.diff(frames["mean"], prepend=0)) > 0.7 * height_mps2 + 2
            jolted &= ~widen(unsound, 0, 1)
        return np.where(jolted, height_mps2, 0)

    def faults(self, frames: Columns, jolted: Bools) -> dict[str, Bools]:
        speed_mps = np.abs(frames["speed_mps"])
        gap = frames["lost_share"] > _MOST_LOST_SHARE
        constant = frames["constant"] & ~gap & (self._dead_from_mps < np.inf)
        if (spiking := frames["spike_sigmas"] > 0).any():
            # Among many spikes, a lone blow is likelier one more of them.
            spiking |= (frames["impact_mps2"] > 0) & (sliding_sum(spiking, 40) > 2.5)
        spiking &= ~(self._axle & widen(jolted, 0, 1)) & ~gap
        # A blow has a flat spectrum too.
        struck = widen(any_row(frames["impact_mps2"]), 0, 4)
        swamped = frames["swamped"] & ~struck
        # Real floors shake broadly too, but in bursts.
        gross = frames["rms"] ** 2 > 2000 * self._noisy_density
        noisy = (
            _lasts(swamped & gross, 2)
            | _lasts(swamped, 7)
            | _lasts(frames["swamped"] & gross & self._body, 4)
        )
        dead = self._dead(frames, speed_mps) & ~gap & ~constant
        silent = any_row((gap | dead | (frames["rms"] < _QUIET_NOISES * self._noise_mps2))[self._boxes])
        noisy[self._boxes] = self._louder_box(frames) & ~widen(struck | silent, 0, 5)
        tilted = _lasts(self._horizontal & (np.abs(frames["mean"]) > MOSTLY_GRAVITY_MPS2), 2)
        if tilted.any():
            tilted |= (self._same_unit @ tilted) & (np.abs(frames["mean"]) < MOSTLY_GRAVITY_MPS2)
        faults = {
            "sensor_gap": gap,
            "sensor_clipped": frames["clipped"] & ~gap,
            # A coarse sensor in a smooth-riding body can hold one value for a moment.
            "sensor_stuck": (constant & self._axle & (speed_mps > 2))
            | _lasts(constant & ~(speed_mps < 5), 4),
            "sensor_spiking": widen(spiking, 0, _SPIKE_HOLD_FRAMES),
            "sensor_noisy": widen(noisy, 0, 8),
            "sensor_upside_down": _lasts(self._vertical & (frames["mean"] < -MOSTLY_GRAVITY_MPS2), 2),
            "sensor_swapped": tilted,
            "sensor_dead": dead,
        }
        signs = [flags for kind, flags in faults.items() if kind not in QUIET]
        quiet = constant | faults["sensor_dead"]
        unsound = np.logical_or.reduce([~frames["seen"], quiet & ~self.idle(frames), *signs])
        # The frame in which another fault begins can look like a step, which only the next frame shows.
        steps = _earlier(self._bias_steps(frames, widen(unsound, 1, 0)), 1)
        if steps.any():
            # A zero that jumps to and fro is noise, which on an axle box hides under the vibration.
            latest = np.take_along_axis(steps, last_true(steps != 0).clip(0), axis=1)
            turned = (steps * _earlier(latest, 1) < 0) & widen(_earlier(np.abs(steps), 1) > 0, 0, 24)
            faults["sensor_noisy"] |= widen(turned & (sliding_sum(turned, 40) > 1.5), 0, 16)
        return faults | {"sensor_bias_step": widen(steps != 0, 0, 4)}

    def _louder_box(self, frames: Columns) -> Bools:
        """One box above the other both under 2 Hz and around 24 Hz, for over a second. No dip does both."""
        density = frames["middle"][self._boxes]
        louder = _lasts(density > 1.2 * density[::-1], _LOUDER_FRAMES)
        if louder.any():
            swing_mps2 = np.abs(np.diff(blended_mean(frames)[self._boxes], prepend=0))
            least_mps2 = _NOISY_SWING_MPS2 * (np.fmax(np.abs(frames["speed_mps"]), 8) / 40) ** 1.5
            least_mps2 = np.maximum(least_mps2, 2 * sliding_sum(swing_mps2[::-1], 11) / 12)
            # A dip makes two or three large swings, or at a crawl many with no vibration to match.
            louder &= sliding_sum(swing_mps2 > least_mps2, _LOUDER_FRAMES - 1) > 3.5
            capped = np.minimum(density, 4 * density[::-1])
            louder &= sliding_sum(capped, _LOUDER_FRAMES - 1) > 2.4 * sliding_sum(
                density[::-1], _LOUDER_FRAMES - 1
            )
        return louder

    def idle(self, frames: Columns) -> Bools:
        """Frames in which every axle box is quiet. Perfect track looks the same, so they may be right."""
        boxes = self._axle & self._vertical
        lively = boxes & (frames["rms"] > _QUIET_NOISES * self._noise_mps2)
        idle: Bools = boxes & ~any_row(lively)
        return idle

    def _dead(self, frames: Columns, speed_mps: Floats) -> Bools:
        rms = frames["rms"]
        liveliest_axle = np.where(self._axle & self._vertical, frames["spread"], 0).max(axis=0, initial=0)
        quiet: Bools = rms < _QUIET_NOISES * self._noise_mps2
        quiet |= self._axle & self._vertical & (frames["spread"] < 0.04 * liveliest_axle) & (rms < 0.1)
        # A smooth-riding body is quiet too, but still sways.
        quiet &= ~self._body | (np.abs(np.diff(frames["mean"], prepend=0)) < 0.6 * self._noise_mps2)
        quiet &= frames["white"] & (speed_mps > self._dead_from_mps)
        for row in np.flatnonzero(quiet.any(axis=1)):
            quiet[row] = _lasts(quiet[row], int(self._dead_frames[row, 0]))
        return quiet

    def _bias_steps(self, frames: Columns, unsound: Bools) -> Floats:
        """The sign of each step, for as long as it shows."""
        mean = frames["mean"].astype(np.float64)
        # Over a triangular window of 2 s, the mean acceleration is a displacement, and the track's is tiny.
        smooth = sliding_sum(sliding_sum(blended_mean(frames), 3), 3) / 16
        step = np.where(widen(unsound, 0, 17), 0, smooth - _earlier(smooth, 8))
        large: Bools = (np.abs(step) > _AXLE_STEP_MPS2) & (self._vertical | self._lateral)
        if not large.any():
            return np.zeros(step.shape)
        # A body sways slowly by itself, so there a step must join two flat stretches.
        after, before = sliding_sum(mean, 4) / 5, _earlier(sliding_sum(mean, 11), 6) / 12
        scatter = (
            sliding_sum(mean**2, 4) - 5 * after**2 + _earlier(sliding_sum(mean**2, 11), 6) - 12 * before**2
        )
        large &= ~self._body | ((after - before) ** 2 > 36 * scatter / 15)
        # The track's curves reach all sensors of one axis.
        for row in np.flatnonzero(large.any(axis=1)):
            peers = (self._vertical if self._vertical[row] else self._lateral)[:, 0].copy()
            peers[row] = False
            shared = (step[peers] * np.sign(step[row]) > 0.4 * np.abs(step[row])).any(axis=0)
            alone = ~shared & (~unsound[peers]).any(axis=0)
            large[row] &= alone | (self._vertical[row] & (np.abs(step[row]) > _VERTICAL_CURVE_MPS2))
        return np.where(large, np.sign(step), 0)

    def lateral_disagreement(self, frames: Columns) -> Bools:
        """Lateral channels whose steady value is far from that of every other."""
        steady = sliding_sum(frames["mean"], 4) / 5
        apart = np.zeros(steady.shape, bool)
        rows = np.flatnonzero(self._lateral)
        for row in rows if len(rows) > 1 else ():
            apart[row] = (np.abs(steady[rows[rows != row]] - steady[row]) > 0.4).all(axis=0)
        return apart
