"""Catches an axle-box fault that hides under the vibration but integrates into a false defect.

Bursts of noise, small spikes and small steps of bias all grow into long waves on one box. Real rails cannot
part like that: their long waves are nearly equal, and a real dip in one rail is hardly larger at 50 m than in
D1. What a sound sensor adds, by its steady noise, its mounting or a hard blow, is allowed for.
"""

import numpy as np

from permway.config.settings import Settings
from permway.dsp.errors import in_quadrature
from permway.dsp.fir import Kernel
from permway.dsp.window import Past, last_true, sliding_max, sliding_sum, widen
from permway.measure.health.episodes import Episodes
from permway.measure.level.bands import D2, Band
from permway.measure.level.cells import FADE_CELLS, SLOWEST_MPS, fade
from permway.measure.level.coupling import noise_gain
from permway.measure.level.records import SlopeCells
from permway.model.arrays import Bools, Floats, Ints
from permway.model.measurement import CELL_M
from permway.model.records import Finding, Recovery
from permway.model.sensors import AXLE_BOXES, EITHER_BOX

# On curvature, a Mexican hat 16 m wide passes waves around 50 m, and has almost no lobes ahead of a defect.
# Its scale gives such a wave its true size in mm.
_REACH, _HAT_WIDTH_M, _HAT_MM = 220, 16.0, -2950
_LAGS = np.arange(-_REACH, _REACH + 1) * CELL_M / _HAT_WIDTH_M
_HAT = (1 - _LAGS**2) * np.exp(-(_LAGS**2) / 2) * _HAT_MM
_LONG = Kernel(_HAT - _HAT.sum() * np.hanning(len(_HAT)) / _REACH)
# Its variance for independent steps of unit variance, and its peak for a lasting change of one in each step.
_LONG_POWER, _LONG_STEP_MM = float((_LONG.taps**2).sum()), float(np.abs(np.cumsum(_LONG.taps)).max())
_QUICK_D1 = Band(3.0, 25.0, reach=80)

# The boxes have parted if their long waves differ by this much, which the steepest cant ramp's ends do not
# give, and by this many times their short waves.
_PARTED_MM, _PARTED_RATIO = 13.0, 1.8
# Or if they keep wandering apart by this rms over 150 m.
_PARTED_RMS_MM, _TRAILING = 4.5, 600
_DIP_LONG_SHARE = 0.6  # of its short waves, which the long waves of a dip up to 12 m long stay under
# The same for the lateral sensor, against its own short waves.
_SIDEWAYS_MM, _SIDEWAYS_RATIO = 8.0, 0.8
# A sound sensor's long waves stay within this many deviations of its noise. Its zero may also move by this
# much, as when one that leans by 3° runs into a curve.
_NOISE_SIGMAS, _ZERO_WANDER_MPS2 = 3.0, 0.05
# A blow may leave a kink that grows with its height, from where a sensor could begin to clip.
_BLOW_MM_PER_MPS2, _CLIPPING_FROM_MPS2 = 0.6, 110.0
_EXPECTED_DRIFT_VARIANCE = 1e-9  # of a step: near a stop or a lost sample, a good sensor drifts too
_FAULTY_SHARE = 0.3  # of the other box's power in long waves, from which a box may be the one at fault
_HOLD = 200  # cells: a box stays suspect until 50 m have been judged sound
_JUDGED_SHARE = 0.75  # of the hat's cells, which must be present for that
_RECOVERY_CELLS = 4000
# One box is upside down if the boxes' difference outweighs their sum over this share of 900 m. Sound rails
# give under the second share.
_OPPOSED_CELLS, _OPPOSED_SHARE, _UPRIGHT_SHARE = 3600, 0.75, 0.4
_OPPOSED_MARGIN_MM = 0.1  # so that a missing signal counts for neither
_TRACK_LONG_MM = 1.0  # even good track has such long waves, which outweigh any smaller noise
_OPPOSED = "one box's long waves mirror the other's, so one of them is upside down"


def _beyond_sound_mm(long_mm: Floats, sound_mm: Floats) -> Floats:
    """The size of the long waves, less the most that a sound sensor gives within their reach."""
    most_mm = sliding_max(sound_mm[:-FADE_CELLS], 2 * _REACH)[2 * _REACH :]
    return np.maximum(np.abs(long_mm) - most_mm, 0)


def _drifts(steps: Floats, long_mm: Floats, sideways: bool) -> Bools:
    """Whether the long waves outgrow the short ones, for each cell that has a whole kernel behind it."""
    if long_mm.max() < (_SIDEWAYS_MM if sideways else _PARTED_RMS_MM):
        return np.zeros(len(long_mm), bool)
    short_mm = sliding_max(np.abs(_QUICK_D1.kernel.apply(steps)), 2 * (_REACH - _QUICK_D1.reach))
    short_mm = short_mm[-len(long_mm) :]
    if sideways:
        return np.asarray(long_mm > np.maximum(_SIDEWAYS_MM, _SIDEWAYS_RATIO * short_mm))
    # The long waves of a dip in one rail are no wandering, and its short waves show that.
    apart_mm = np.minimum(long_mm, 2 * _PARTED_RMS_MM) * (long_mm > _DIP_LONG_SHARE * short_mm)
    square_mm2 = sliding_sum(apart_mm**2, _TRAILING) / _TRAILING
    wandering = (square_mm2 > _PARTED_RMS_MM**2) & (long_mm > np.maximum(_PARTED_RMS_MM, short_mm))
    return np.asarray(wandering | (long_mm > np.maximum(_PARTED_MM, _PARTED_RATIO * short_mm)))


class DriftGuard:
    """Watches the two axle boxes, and the lateral sensor on the axle."""

    def __init__(self, settings: Settings, channels: list[str]) -> None:
        self._boxes = (
            [channels.index(name) for name in AXLE_BOXES] if set(AXLE_BOXES) <= set(channels) else []
        )
        self._lateral = channels.index("axle_y") if "axle_y" in channels else None
        self._bogie = channels.index("bogie_z") if "bogie_z" in channels else None
        self._corners_hz = np.array([settings.channel(name).low_corner_hz for name in channels])[:, None]
        past = 2 * _REACH + _TRAILING + _HOLD + 2 * FADE_CELLS
        self._steps, self._left_out = Past(past), Past(past, fill=True)
        self._sound_lateral_mm, self._sound_boxes_mm = Past(past), Past(past)
        self._episodes = [Episodes(name, ["sensor_noisy"], _RECOVERY_CELLS) for name in AXLE_BOXES]
        self._judged_since: Ints = np.full((2, 1), _HOLD)
        self._opposition = Past(_OPPOSED_CELLS)
        self._inversion = Episodes(EITHER_BOX, ["sensor_upside_down"], _OPPOSED_CELLS, detail=_OPPOSED)

    def push(self, cells: SlopeCells) -> list[Finding | Recovery]:
        """Adds to `drifting` and `suspect`. Each cell's flag rests on the track 60 m behind it."""
        left_out = cells.suspect | (cells.variance > _EXPECTED_DRIFT_VARIANCE)
        steps, all_left_out = self._steps.before(cells.step)[:, :-FADE_CELLS], self._left_out.before(left_out)
        count = len(cells)
        if (row := self._lateral) is not None:
            # A curve without a transition does this too, so the sensor is not reported.
            lateral = steps[row] * fade(all_left_out[row])[:-FADE_CELLS]
            sound_mm = self._sound_lateral_mm.before(self._sound_mm(cells, [row], left_out))
            drifting = _drifts(lateral, _beyond_sound_mm(_LONG.apply(lateral), sound_mm), sideways=True)
            cells.suspect[row] |= widen(drifting, 0, _HOLD)[-count:]
        if not self._boxes:
            return []
        boxes, present = self._pair(steps, all_left_out)
        difference = boxes[0] - boxes[1]
        parted_mm = np.abs(_LONG.apply(difference))
        sound_mm = self._sound_boxes_mm.before(self._sound_mm(cells, self._boxes, left_out))
        drifting = _drifts(difference, _beyond_sound_mm(parted_mm, sound_mm), sideways=False)
        faulty = np.zeros((2, count), bool)
        if drifting.any():
            own = sliding_sum(_LONG.apply(boxes) ** 2, _HOLD)
            if self._bogie is not None:
                # Less the track's own waves, as the bogie shows them, the faulty box stands out better.
                track = (
                    steps[self._bogie] * fade(all_left_out[self._bogie])[:-FADE_CELLS] * present.min(axis=0)
                )
                own = np.minimum(own, sliding_sum(_LONG.apply(boxes - track) ** 2, _HOLD))
            faulty = (drifting & (own > _FAULTY_SHARE * own[::-1]))[:, -count:]
        if faulty.any() or (self._judged_since < _HOLD).any():
            faulty = self._hold(cells, faulty, present)
        # Drift just after another fault is part of that one.
        proving = ~widen(present < 0.99, 0, _TRAILING)[:, -count:]
        faulty &= proving & (proving | ~widen(present > 0.01, 0, _TRAILING)[:, -count:])[::-1]
        return self._opposed(cells, boxes, parted_mm, proving[0] & proving[1]) + [
            news
            for episodes, own_fault, own_proof in zip(self._episodes, faulty, proving, strict=True)
            for news in episodes.update(cells.time_s, own_fault[None], own_proof)
        ]

    def _sound_mm(self, cells: SlopeCells, rows: list[int], left_out: Bools) -> Floats:
        """The most that these sensors' long waves would differ from the track's if they were sound."""
        per_mps = ~left_out[rows].all(axis=0) / np.maximum(cells.speed_mps, SLOWEST_MPS)
        density = cells.noise.density[rows] + cells.noise.density_error[rows]
        if self._corners_hz.any():
            density = density * noise_gain(self._corners_hz[rows], cells.speed_mps, D2.noise_wave_m)
        noise_mm = np.sqrt(density.max(axis=0) * per_mps * (CELL_M * _LONG_POWER)) * per_mps
        wander_mm = (_ZERO_WANDER_MPS2 + cells.lean[rows].max(axis=0)) * (_LONG_STEP_MM * CELL_M) * per_mps**2
        blow_mps2 = (cells.blow_mps2[rows] * ~cells.hammered[rows]).max(axis=0)
        kink_mm = _BLOW_MM_PER_MPS2 * np.maximum(blow_mps2 - _CLIPPING_FROM_MPS2, 0)
        return np.asarray(in_quadrature(_NOISE_SIGMAS * noise_mm, wander_mm) + kink_mm)

    def _hold(self, cells: SlopeCells, faulty: Bools, present: Floats) -> Bools:
        """Marks the cells, and returns the flags that rest on enough track.

        Only track that could be judged counts towards release, so a stop does not lift the mark.
        """
        count = len(cells)
        judgeable = sliding_sum(present, 2 * _REACH)[:, -count:] > _JUDGED_SHARE * 2 * _REACH
        faulty = faulty & (judgeable | (present[:, -count - _REACH : -_REACH] > 0))
        judged, latest = np.cumsum(judgeable, axis=1, dtype=np.int64), last_true(faulty)
        judged_since = judged + np.where(
            latest < 0, self._judged_since, -np.take_along_axis(judged, latest, axis=1)
        )
        self._judged_since = judged_since[:, -1:]
        cells.suspect[self._boxes] |= judged_since < _HOLD
        cells.drifting[self._boxes] = judged_since < _HOLD
        return faulty

    def _pair(self, steps: Floats, left_out: Bools) -> tuple[Floats, Floats]:
        """Both boxes' steps, with the bogie's for one that is out, and how far each is present in them."""
        if not left_out[self._boxes].any():
            return steps[self._boxes], np.ones((2, steps.shape[1]), np.float32)
        own = fade(left_out[self._boxes])[:, :-FADE_CELLS]
        if self._bogie is None:
            both = np.minimum(own, own[::-1])
            return steps[self._boxes] * both, both
        # Over 50 m, a bogie follows the track as a box does.
        stand_in = (1 - own) * fade(left_out[self._bogie])[:-FADE_CELLS]
        paired = (own + stand_in).min(axis=0)
        return (steps[self._boxes] * own + steps[self._bogie] * stand_in) * paired, own * paired

    def _opposed(
        self, cells: SlopeCells, steps: Floats, parted_mm: Floats, proving: Bools
    ) -> list[Finding | Recovery]:
        """Finds an inverted box without gravity or a reference, though not which of the two it is."""
        count = len(proving)
        shared_mm = np.abs(_LONG.apply(steps[:, -count - 2 * _REACH :].sum(axis=0)))
        # Where noise outweighs the track, either may be the larger by chance.
        density, speed_mps = cells.noise.density[self._boxes].max(axis=0), cells.speed_mps
        noise_mm = np.sqrt(density * (CELL_M * _LONG_POWER) / speed_mps) / speed_mps
        opposed = self._opposition.before(
            parted_mm[-count:] > shared_mm + _OPPOSED_MARGIN_MM + np.maximum(noise_mm - _TRACK_LONG_MM, 0)
        )
        share = sliding_sum(opposed, _OPPOSED_CELLS)[_OPPOSED_CELLS:] / _OPPOSED_CELLS
        return self._inversion.update(
            cells.time_s, share[None] > _OPPOSED_SHARE, proving & (share < _UPRIGHT_SHARE)
        )
