"""UIC 518's estimators over filtered samples, for many sections at once."""

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import Columns
from permway.samples import GRAVITY_MPS2, Bools, Floats, Ints

HUNTING_WINDOW_M = 100.0
_HUNTING_STEP_M = 10.0
_FORCE_WINDOW_M = 2.0
_QUANTILES = np.array([[0.0015], [0.5], [0.9985]])
_LEAST_VALID_SHARE = 0.5


def _sums(values: Floats | Bools, first: Ints, end: Ints) -> Floats:
    totals = np.zeros(len(values) + 1)
    np.cumsum(values, out=totals[1:])
    return totals[end] - totals[first]


def _counts(good: Bools, first: Ints, end: Ints) -> Floats:
    """NaN for a stretch in which too little was measured."""
    counts = end - first if good.all() else _sums(good, first, end)
    return np.where(counts > _LEAST_VALID_SHARE * (end - first), counts, np.nan)


def means(values: Floats, first: Ints, end: Ints) -> Floats:
    good = np.isfinite(values)
    return _sums(values if good.all() else np.where(good, values, 0), first, end) / _counts(good, first, end)


def _quantiles(values: Floats, first: Ints, end: Ints) -> Floats:
    """The low, middle and high ones, of stretches that do not overlap."""
    ordered = values.copy()
    for start, stop in zip(first.tolist(), end.tolist(), strict=True):
        ordered[start:stop].sort()
    position = _QUANTILES * (_counts(np.isfinite(values), first, end) - 1)
    below = np.nan_to_num(position).astype(np.intp)
    low, high = ordered[first + below], ordered[first + below + 1]
    return np.asarray(low + (position - below) * (high - low))


class Estimates:
    """Section n is `samples[first[n]:end[n]]`. Earlier samples feed the sliding windows, which need a speed.

    `values[n]` is named as in `RideSection`. Lateral values are to the vehicle's left.
    """

    def __init__(self, samples: Columns, first: Ints, end: Ints, settings: Settings) -> None:
        self.samples, self._first, self._end = samples, first, end
        self._columns: dict[str, Floats] = {}
        self._signals: dict[str, Floats] = {}
        # Where samples are missing, a jolt could lie in the part that was not measured.
        self.patchy: dict[str, list[bool]] = {}
        for axis in "yz":
            self._add_dynamic(samples.get(axis), axis + "_{}_mps2", "low", "high", "max", "rms")
        self._add_dynamic(samples.get("bogie_y"), "bogie_y_{}_mps2", "max")
        if "y_qst" in samples:
            steady_mps2 = self._columns["y_qst_mps2"] = self._median("y_qst")
            tilt = np.abs(steady_mps2) / (1 + settings.ride.roll_flexibility) / GRAVITY_MPS2
            self._columns["cant_deficiency_mm"] = 1000 * settings.vehicle.contact_spacing_m * tilt
        if wheels_n := [self._median(name) for name in ("force_left", "force_right") if name in samples]:
            self._columns["y_qst_kn"] = np.fmax.reduce(np.abs(wheels_n)) / 1000
        if np.isfinite(samples["speed_mps"][0]):
            self._add_sliding()
        rows = np.reshape(list(self._columns.values()), (-1, len(first))).T.tolist()
        # Only NaN differs from itself.
        self.values = [
            {name: v for name, v in zip(self._columns, row, strict=True) if v == v} for row in rows
        ]

    def worst_sample(self, section: int, name: str) -> int:
        """Where the signal behind an estimator was largest; the middle for a steady one."""
        first, end = int(self._first[section]), int(self._end[section])
        if name in self._signals:
            return first + int(np.nanargmax(np.abs(self._signals[name][first:end])))
        distance_m = self.samples["distance_m"][first:end]
        return first + int(distance_m.searchsorted((distance_m[0] + distance_m[-1]) / 2))

    def _median(self, signal: str) -> Floats:
        return np.asarray(_quantiles(self.samples[signal], self._first, self._end)[1])

    def _add_dynamic(self, signal: Floats | None, pattern: str, *statistics: str) -> None:
        if signal is None:
            return
        first, end = self._first, self._end
        low, _, high = _quantiles(signal, first, end)
        found = {"low": low, "high": high, "max": np.maximum(-low, high)}
        if "rms" in statistics:
            found["rms"] = np.sqrt(means(signal**2, first, end))
        patchy = (_counts(np.isfinite(signal), first, end) != end - first).tolist()
        for statistic in statistics:
            name = pattern.format(statistic)
            self._columns[name], self._signals[name], self.patchy[name] = found[statistic], signal, patchy

    def _add_sliding(self) -> None:
        samples, distance_m = self.samples, self.samples["distance_m"]

        def trailing(values: Floats, ends_m: Floats, window_m: float) -> Floats:
            # A constant speed puts samples right on a window's ends, where rounding must not decide.
            first, end = distance_m.searchsorted([ends_m - window_m + 1e-6, ends_m + 1e-6])
            return means(values, first, end)

        if "force_hunting" in samples:
            sum_kn = (samples["force_left"] + samples["force_right"]) / 1000
            self._add_dynamic(
                trailing(sum_kn, distance_m, _FORCE_WINDOW_M), "sum_y_{}_kn", "low", "high", "max"
            )
        from_m, to_m = distance_m[self._first, None], distance_m[self._end - 1, None]
        ends_m = to_m - np.arange(0, (to_m - from_m).max() + 1, _HUNTING_STEP_M)
        # A window that reaches back before the first sample would be too short to mean anything.
        wanted = ends_m > np.maximum(from_m, distance_m[0] + 0.9 * HUNTING_WINDOW_M)
        for signal, name, scale in (
            ("hunting", "hunting_rms_mps2", 1),
            ("force_hunting", "sum_y_rms_kn", 1e-3),
        ):
            if signal in samples:
                squares = np.where(wanted, trailing(samples[signal] ** 2, ends_m, HUNTING_WINDOW_M), np.nan)
                self._columns[name] = scale * np.sqrt(np.fmax.reduce(squares, axis=1))
