"""The causal filters of UIC 518 and the comfort weightings of EN 12299, as their analogue responses."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from permway.config.settings import Settings
from permway.dsp.fir import Fir, Response, causal_kernel
from permway.dsp.window import runs
from permway.measurement import WORKING_RATE_HZ, Signals
from permway.samples import Floats

Gains = NDArray[np.complexfloating[Any, Any]]

_FORCES = ("force_left_y", "force_right_y")
_ANY_HUNTING_HZ = (3.0, 10.0)


def _butterworth(s: Gains, order: int) -> Gains:
    poles = np.exp(1j * np.pi * (2 * np.arange(order) + order + 1) / (2 * order))
    return np.asarray(1 / np.prod(s[:, None] - poles, axis=1))


def _low_pass(frequency_hz: Floats, corner_hz: float, order: int) -> Gains:
    return _butterworth(1j * frequency_hz / corner_hz, order)


def _band_pass(frequency_hz: Floats, low_hz: float, high_hz: float) -> Gains:
    """Of order 8: each edge is of order 4."""
    s = 1j * np.maximum(frequency_hz, 1e-9)
    return _butterworth((s**2 + low_hz * high_hz) / (s * (high_hz - low_hz)), 4)


def _weighting(frequency_hz: Floats, vertical: bool) -> Gains:
    """Wb if vertical, and Wd otherwise."""
    s = 1j * frequency_hz

    def resonance(corner_hz: float, quality: float) -> Gains:
        return np.asarray(1 + s / (quality * corner_hz) + (s / corner_hz) ** 2)

    transition_hz = 16.0 if vertical else 2.0
    gain = (s / 0.4) ** 2 / resonance(0.4, 0.7071) / resonance(100, 0.7071)
    gain *= (1 + s / transition_hz) / resonance(transition_hz, 0.63)
    if vertical:
        gain *= 0.4 * resonance(2.5, 0.8) / resonance(4, 0.8)
    return np.asarray(gain)


@dataclass(frozen=True)
class _Design:
    """A filter rings for `settling_s` after a start or a fault. The sensor must carry `needs_hz`."""

    response: Response
    duration_s: float
    settling_s: float
    needs_hz: tuple[float, float]


_QUASI_STATIC = _Design(partial(_low_pass, corner_hz=20.0, order=8), 0.6, 0.3, (0.0, 2.0))
_FORCE = replace(_QUASI_STATIC, needs_hz=(0.0, 18.0))
_RIDE = _Design(partial(_band_pass, low_hz=0.4, high_hz=10.0), 10.0, 3.0, (0.2, 10.0))
_BOGIE = _Design(partial(_low_pass, corner_hz=10.0, order=4), 0.6, 0.3, (0.5, 10.0))
_WD = _Design(partial(_weighting, vertical=False), 5.0, 2.0, (0.2, 10.0))
_WB = _Design(partial(_weighting, vertical=True), 5.0, 2.0, (0.2, 18.0))


@cache
def _hunting(frequency_hz: float | None) -> _Design:
    low_hz, high_hz = (frequency_hz - 2, frequency_hz + 2) if frequency_hz else _ANY_HUNTING_HZ
    return _Design(
        partial(_band_pass, low_hz=low_hz, high_hz=high_hz), 8 / min(low_hz, 3), 1.0, (low_hz / 2, high_hz)
    )


@cache
def _kernel(design: _Design) -> Floats:
    def faded(frequency_hz: Floats) -> Gains:
        """What is left at half the working rate would ring before its cause. Fading it costs 50 ms."""
        fade = np.sin(np.pi / 2 * np.clip((WORKING_RATE_HZ / 2 - frequency_hz) / 30, 0, 1)) ** 2
        return np.asarray(design.response(frequency_hz) * fade * np.exp(-2j * np.pi * frequency_hz * 0.05))

    return causal_kernel(faded, WORKING_RATE_HZ, design.duration_s)


class _Filter:
    """One output, from the sum of its inputs. It starts afresh after a fault, so a step cannot ring."""

    def __init__(self, design: _Design, inputs: tuple[str, ...]) -> None:
        self._design, self._inputs = design, inputs
        self._settling = round(design.settling_s * WORKING_RATE_HZ)
        self._fir: Fir | None = None
        self._age = 0

    def push(self, signals: Signals) -> Floats:
        if not len(signals.time_s):
            return np.zeros(0)
        first, *others = (signals.channels[name] for name in self._inputs)
        values: Floats = sum(others, first)
        low_hz, high_hz = self._design.needs_hz
        bands = [signals.band_hz[name] for name in self._inputs]
        good = np.isfinite(values) & all(low <= low_hz and high >= high_hz for low, high in bands)
        output = np.full(len(values), np.nan)
        for start, stop in runs(good):
            if not good[start] or (stop < len(values) and self._age + stop - start <= self._settling):
                self._fir, self._age = None, 0
                continue
            self._fir = self._fir or Fir(_kernel(self._design))
            ringing = max(0, self._settling - self._age)
            output[start + ringing : stop] = self._fir.push(values[start:stop])[ringing:]
            self._age += stop - start
        return output


class RideFilters:
    """Gives each filtered signal whose sensors are fitted. Make a new one after a jump in time."""

    def __init__(self, settings: Settings, channels: Collection[str]) -> None:
        hunting = _hunting(settings.ride.hunting_hz)
        outputs: dict[str, tuple[_Design, tuple[str, ...]]] = {
            "y_qst": (_QUASI_STATIC, ("body_y",)),
            "y": (_RIDE, ("body_y",)),
            "z": (_RIDE, ("body_z",)),
            "bogie_y": (_BOGIE, ("bogie_y",)),
            "hunting": (hunting, ("bogie_y",)),
            "force_left": (_FORCE, _FORCES[:1]),
            "force_right": (_FORCE, _FORCES[1:]),
            "force_hunting": (hunting, _FORCES),
            "comfort_x": (_WD, ("body_x",)),
            "comfort_y": (_WD, ("body_y",)),
            "comfort_z": (_WB, ("body_z",)),
        }
        self._filters = {
            name: _Filter(design, inputs)
            for name, (design, inputs) in outputs.items()
            if set(inputs) <= set(channels)
        }

    def push(self, signals: Signals) -> Signals:
        return replace(signals, channels={name: one.push(signals) for name, one in self._filters.items()})
