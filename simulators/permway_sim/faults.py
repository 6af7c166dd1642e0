"""Ways in which a log goes wrong. Each returns a new log. Times are seconds from its start."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from permway_sim.journey import Log
from permway_sim.waves import Array


def _span(log: Log, start_s: float, end_s: float) -> slice:
    return slice(*np.searchsorted(log.time_s, [log.start_s + start_s, log.start_s + end_s]))


def _changed(
    log: Log, channel: str, start_s: float, end_s: float, change: Callable[[Array], Array | float]
) -> Log:
    values, span = log.columns[channel].copy(), _span(log, start_s, end_s)
    values[span] = change(values[span])
    return replace(log, columns=log.columns | {channel: values})


def clipped(log: Log, channel: str, start_s: float = 0, end_s: float = inf, limit: float = 20.0) -> Log:
    return _changed(log, channel, start_s, end_s, lambda values: np.clip(values, -limit, limit))


def stuck(log: Log, channel: str, start_s: float = 0, end_s: float = inf) -> Log:
    """The last value repeats."""
    return _changed(log, channel, start_s, end_s, lambda values: values[:1])


def dead(log: Log, channel: str, start_s: float = 0, end_s: float = inf, noise: float = 0.002) -> Log:
    """A cut cable: only the converter's own noise, around zero."""
    rng = np.random.default_rng(6)
    return _changed(log, channel, start_s, end_s, lambda values: rng.normal(0, noise, len(values)))


def noisy(
    log: Log, channel: str, start_s: float = 0, end_s: float = inf, rms: float = 10.0, seed: int = 0
) -> Log:
    """Added white noise."""
    rng = np.random.default_rng([seed, 7])
    return _changed(log, channel, start_s, end_s, lambda values: values + rng.normal(0, rms, len(values)))


def spiking(
    log: Log,
    channel: str,
    start_s: float = 0,
    end_s: float = inf,
    size: float = 300.0,
    per_s: float = 1.0,
    seed: int = 0,
) -> Log:
    """Single samples thrown up or down by between half of `size` and all of it."""
    rng = np.random.default_rng([seed, 8])

    def spike(values: Array) -> Array:
        hit = np.flatnonzero(rng.random(len(values)) < per_s / log.rate_hz)
        values[hit] += size * rng.uniform(0.5, 1, len(hit)) * rng.choice([-1, 1], len(hit))
        return values

    return _changed(log, channel, start_s, end_s, spike)


def bias_step(log: Log, channel: str, start_s: float = 0, end_s: float = inf, size: float = 2.0) -> Log:
    return _changed(log, channel, start_s, end_s, lambda values: values + size)


def nans(log: Log, channel: str, start_s: float = 0, end_s: float = inf) -> Log:
    return _changed(log, channel, start_s, end_s, lambda _: np.nan)


def upside_down(log: Log, channel: str, start_s: float = 0, end_s: float = inf) -> Log:
    return _changed(log, channel, start_s, end_s, np.negative)


def swapped(log: Log, first: str = "axle_left_z", second: str = "axle_right_z") -> Log:
    return replace(log, columns=log.columns | {first: log.columns[second], second: log.columns[first]})


def gap(log: Log, start_s: float, end_s: float) -> Log:
    """The rows are missing altogether."""
    span = _span(log, start_s, end_s)
    columns = {name: np.delete(values, span) for name, values in log.columns.items()}
    return replace(log, time_s=np.delete(log.time_s, span), columns=columns)
