"""EN 12299: continuous comfort over each five seconds of running, and N_MV over each five minutes."""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from permway.dsp.window import Columns, cut, length
from permway.measurement import WORKING_RATE_HZ
from permway.ride.backlog import Backlog
from permway.samples import Floats

AXES = ("comfort_x", "comfort_y", "comfort_z")
_SAMPLES = round(5 * WORKING_RATE_HZ)
_PERIODS = 60
_LEAST_PERIODS = 48


@dataclass(frozen=True, slots=True)
class Period:
    """Five seconds, at their middle. The distance is None without a speed."""

    time_s: float
    distance_m: float | None
    rms_mps2: list[float | None]
    n_mv: float | None


def _mean_comfort(rms_mps2: Floats) -> float | None:
    """It needs y and z. A vehicle without a lengthwise sensor is taken to be smooth that way."""
    measured = np.isfinite(rms_mps2).sum(axis=0) >= _LEAST_PERIODS
    if not measured[1:].all():
        return None
    return 6 * float(np.linalg.norm(np.nanpercentile(rms_mps2[:, measured], 95, axis=0)))


class ComfortMeter:
    def __init__(self) -> None:
        self._backlog = Backlog()
        self._recent: list[list[float]] = []

    def push(self, samples: Columns) -> list[Period]:
        self._backlog.add(samples)
        if self._backlog.count < _SAMPLES:
            return []
        held = self._backlog.joined()
        used = length(held) // _SAMPLES * _SAMPLES
        self._backlog.drop(used)
        mean_squares = np.full((used // _SAMPLES, len(AXES)), np.nan)
        for axis, name in enumerate(AXES):
            if name in held:
                rows = held[name][:used].reshape(-1, _SAMPLES)
                mean_squares[:, axis] = np.vecdot(rows, rows) / _SAMPLES
        middles = {
            name: values[::_SAMPLES].tolist() for name, values in cut(held, _SAMPLES // 2, used).items()
        }
        periods = []
        for index, rms in enumerate(np.sqrt(mean_squares).tolist()):
            self._recent.append(rms)
            n_mv = None
            if len(self._recent) == _PERIODS:
                n_mv, self._recent = _mean_comfort(np.array(self._recent)), []
            if any(map(isfinite, rms)) or n_mv is not None:
                distance_m = middles["distance_m"][index] if isfinite(middles["speed_mps"][index]) else None
                values = [value if isfinite(value) else None for value in rms]
                periods.append(Period(middles["time_s"][index], distance_m, values, n_mv))
        return periods
