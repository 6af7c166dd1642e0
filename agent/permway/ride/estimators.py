"""UIC 518's estimators over the filtered samples of one section."""

from math import isfinite, sqrt

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import Columns
from permway.samples import GRAVITY_MPS2, Floats

HUNTING_WINDOW_M = 100.0
_HUNTING_STEP_M = 10.0
_FORCE_WINDOW_M = 2.0
_LOW, _HIGH = 0.0015, 0.9985
_LEAST_VALID_SHARE = 0.5


def _ordered(values: Floats) -> Floats | None:
    """Sorted, without NaNs. None if too few remain."""
    ordered = np.sort(values)
    if not isfinite(ordered[-1]):
        ordered = ordered[: np.searchsorted(ordered, np.inf)]
    return ordered if len(ordered) > _LEAST_VALID_SHARE * len(values) else None


def _quantile(ordered: Floats, share: float) -> float:
    """NumPy's own costs ten times as much on a section's few hundred samples."""
    index, rest = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(index) : int(index) + 2].tolist()
    return float(low + rest * (high - low))


def _trailing_mean(values: Floats, distance_m: Floats, ends_m: Floats, window_m: float) -> Floats:
    """NaN for a window in which too little was measured."""
    first, last = (
        distance_m.searchsorted(ends_m - window_m, "right"),
        distance_m.searchsorted(ends_m, "right"),
    )
    good = np.isfinite(values)
    sums = np.zeros((2, len(values) + 1))
    good.cumsum(out=sums[0, 1:])
    np.where(good, values, 0).cumsum(out=sums[1, 1:])
    count, total = sums[:, last] - sums[:, first]
    return np.asarray(total / np.where(count > _LEAST_VALID_SHARE * (last - first), count, np.nan))


class Estimates:
    """`values` are named as in `RideSection`. Lateral ones are to the vehicle's left.

    The section is `samples[first:]`; those before it feed the sliding windows, which need a speed.
    """

    def __init__(self, samples: Columns, first: int, settings: Settings) -> None:
        self.values: dict[str, float] = {}
        # Those with samples missing: a jolt could lie in the part that was not measured.
        self.patchy: set[str] = set()
        self._samples, self._first = samples, first
        self._signals: dict[str, Floats] = {}
        self._add_dynamic("y", "y_{}_mps2", "low", "high", "max", "rms")
        self._add_dynamic("z", "z_{}_mps2", "low", "high", "max", "rms")
        self._add_dynamic("bogie_y", "bogie_y_{}_mps2", "max")
        if (steady_mps2 := self._median("y_qst")) is not None:
            self.values["y_qst_mps2"] = steady_mps2
            tilt = abs(steady_mps2) / (1 + settings.ride.roll_flexibility) / GRAVITY_MPS2
            self.values["cant_deficiency_mm"] = 1000 * settings.vehicle.contact_spacing_m * tilt
        if wheels_n := [
            n for n in (self._median("force_left"), self._median("force_right")) if n is not None
        ]:
            self.values["y_qst_kn"] = max(map(abs, wheels_n)) / 1000
        if isfinite(samples["speed_mps"][-1]):
            self._add_sliding()

    def worst_sample(self, name: str) -> int:
        """Where the signal behind an estimator was largest; the middle for a steady one."""
        if name in self._signals:
            return self._first + int(np.nanargmax(np.abs(self._signals[name])))
        distance_m = self._samples["distance_m"]
        middle = int(distance_m.searchsorted((distance_m[self._first] + distance_m[-1]) / 2))
        return max(self._first, middle)

    def _median(self, signal: str) -> float | None:
        ordered = _ordered(self._samples[signal][self._first :]) if signal in self._samples else None
        return None if ordered is None else _quantile(ordered, 0.5)

    def _add_dynamic(self, signal: str | Floats, pattern: str, *statistics: str) -> None:
        if isinstance(signal, str):
            if signal not in self._samples:
                return
            signal = self._samples[signal][self._first :]
        if (ordered := _ordered(signal)) is None:
            return
        low, high = _quantile(ordered, _LOW), _quantile(ordered, _HIGH)
        found = {
            "low": low,
            "high": high,
            "max": max(-low, high),
            "rms": sqrt(ordered @ ordered / len(ordered)),
        }
        for statistic in statistics:
            name = pattern.format(statistic)
            self.values[name], self._signals[name] = found[statistic], signal
            if len(ordered) < len(signal):
                self.patchy.add(name)

    def _add_sliding(self) -> None:
        samples, distance_m = self._samples, self._samples["distance_m"]
        if "force_hunting" in samples:
            sum_kn = (samples["force_left"] + samples["force_right"]) / 1000
            mean_kn = _trailing_mean(sum_kn, distance_m, distance_m[self._first :], _FORCE_WINDOW_M)
            self._add_dynamic(mean_kn, "sum_y_{}_kn", "low", "high", "max")
        # A window that reaches back before the first sample would be too short to mean anything.
        earliest_m = max(distance_m[self._first], distance_m[0] + 0.9 * HUNTING_WINDOW_M)
        ends_m = np.arange(distance_m[-1], earliest_m, -_HUNTING_STEP_M)
        for signal, name, scale in (
            ("hunting", "hunting_rms_mps2", 1),
            ("force_hunting", "sum_y_rms_kn", 1e-3),
        ):
            if signal in samples and len(ends_m):
                largest = np.fmax.reduce(
                    _trailing_mean(samples[signal] ** 2, distance_m, ends_m, HUNTING_WINDOW_M)
                )
                if isfinite(largest):
                    self.values[name] = scale * sqrt(largest)
