"""Catches an axle-box fault that hides under the vibration but integrates into a false defect.

Noise, small spikes and small steps of bias all grow into long waves on one box. Real rails cannot part
like that: their long waves are nearly equal, and a real dip in one rail is hardly larger at 50 m than in D1.
"""

import numpy as np

from permway.dsp.fir import Kernel
from permway.dsp.window import Columns, Window, sliding_max, sliding_sum, widen
from permway.geometry.bands import Band
from permway.health.episodes import Episodes
from permway.health.monitor import AXLE_BOXES
from permway.health.rules import FAULTS
from permway.measurement import CELL_M
from permway.records import Finding, Recovery

_REACH = 240
# On curvature, a Mexican hat passes waves around 50 m, and has almost no lobes ahead of a defect.
_LAGS = np.arange(-_REACH, _REACH + 1) * CELL_M / 16.0
_HAT = (1 - _LAGS**2) * np.exp(-(_LAGS**2) / 2) * -2950
_LONG = Kernel(_HAT - _HAT.sum() * np.hanning(len(_HAT)) / _REACH)
_QUICK_D1 = Band(3.0, 25.0, reach=80)
_TRAILING = 600  # cells
_HOLD = 200
_PARTED_MM = 13.0  # the ends of the steepest cant ramps give less
_PARTED_RMS_MM = 4.5
_RECOVERY_CELLS = 4000


class DriftGuard:
    def __init__(self, rows: list[int]) -> None:
        self._rows = rows
        self._window = Window(2 * _REACH + _TRAILING + _HOLD, 0, {"left_out": True})
        fault = {"sensor_noisy": FAULTS["sensor_noisy"]}
        self._episodes = [Episodes(name, fault, _RECOVERY_CELLS) for name in AXLE_BOXES]

    def push(self, cells: Columns) -> list[Finding | Recovery]:
        """Adds to `suspect` in place. Each cell's flag rests on the track 60 m behind it."""
        left_out = ((cells["status"][self._rows] != 0) | cells["suspect"][self._rows]).any(axis=0)
        # Near a stop, noise alone makes such waves.
        left_out |= cells["speed_mps"] < 5
        view = self._window.push({"step": cells["step"][self._rows], "left_out": left_out})
        assert view is not None
        steps, count = view.padded["step"], len(left_out)
        difference = steps[0] - steps[1]
        judged = ~widen(view.padded["left_out"], 0, 2 * _REACH)[2 * _REACH :]
        parted_mm = np.abs(_LONG.apply(difference)) * judged
        blamed = np.zeros((2, count), bool)
        if parted_mm.max() > _PARTED_RMS_MM:
            short_mm = np.abs(_QUICK_D1.kernel.apply(difference))
            short_mm = sliding_max(short_mm, 2 * (_REACH - _QUICK_D1.reach))[-len(parted_mm) :]
            mean_square = sliding_sum(parted_mm**2, _TRAILING) / _TRAILING
            faulty = (parted_mm > _PARTED_MM) & (parted_mm > 1.8 * short_mm)
            faulty |= (mean_square > _PARTED_RMS_MM**2) & (parted_mm > np.maximum(_PARTED_RMS_MM, short_mm))
            if faulty.any():
                own = sliding_sum((_LONG.apply(steps) * judged) ** 2, _HOLD)
                blamed = widen(faulty & (own > 0.3 * own[::-1]), 0, _HOLD)[:, -count:]
                cells["suspect"][self._rows] |= blamed
        return [
            news
            for episodes, own_blame in zip(self._episodes, blamed, strict=True)
            for news in episodes.update(cells["time_s"], own_blame[None], judged[-count:])
        ]
