"""Simulated running records of a winter's trips, drawn with known hazard ratios."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from permway_sim.waves import Array

_FIRST_DEPARTURE = np.datetime64("2025-12-01T06:00")
_WINTER_MIN = 90 * 1440
_MIN_PER_KM = 0.55
# The mean and SD of temperature and humidity.
_CLIMATE = np.array([[-2.0, 85.0], [6.0, 8.0]])


@dataclass(frozen=True, slots=True, kw_only=True)
class Winter:
    """Ratios are per degree and per point of humidity. Rates are per km in mean weather.

    One set of times cannot obey both models exactly, so `law` says which of them the delays follow.
    """

    law: Literal["cox", "markov"] = "markov"
    trips: int = 500
    spots: int = 116
    length_km: float = 711.0
    primary_per_km: float = 0.0012
    primary_ratios: tuple[float, float] = (0.964, 1.017)
    # On the rate of primary delays, once a trip has had one.
    repeat_ratio: float = 1.8
    # Of the chain, for falling behind and then for recovering. Each of `late_min` begins a state.
    late_min: tuple[int, ...] = (5,)
    rates_per_km: tuple[float, float] = (0.002, 0.008)
    ratios: tuple[tuple[float, float], tuple[float, float]] = ((0.97, 1.015), (1.044, 0.984))
    changes_km: tuple[float, ...] = (330.0,)
    change_ratios: tuple[tuple[float, float], ...] = ((1.586, 0.681),)


def simulate_trips(seed: int, winter: Winter | None = None) -> dict[str, Any]:
    """The columns of a table with a row for each section of each trip."""
    winter, rng = winter or Winter(), np.random.default_rng([seed, 21])
    km = np.cumsum([0, *rng.uniform(0.5, 12, winter.spots - 1)])
    km = np.round(km * winter.length_km / km[-1], 1)
    shape = (winter.trips, winter.spots - 1)
    # A trip has its day's weather, and each section a share of its own.
    anomaly = 0.85 * rng.normal(size=(winter.trips, 1, 2)) + 0.5 * rng.normal(size=(*shape, 2))
    weather = np.minimum(np.round(_CLIMATE[0] + _CLIMATE[1] * anomaly, 1), 100)
    late_min = (_cox if winter.law == "cox" else _markov)(rng, winter, km, weather - _CLIMATE[0])
    late_min = np.pad(late_min, ((0, 0), (1, 0)))
    # Recovery needs slack: no section may be run in less than no time.
    running_min = np.ceil(np.diff(km) * _MIN_PER_KM) + np.maximum(-np.diff(late_min).min(axis=0), 0)
    planned_min = np.sort(rng.integers(0, _WINTER_MIN, winter.trips))[:, None] + np.cumsum([0, *running_min])
    planned, actual = (
        _FIRST_DEPARTURE + each.astype("m8[m]") for each in (planned_min, planned_min + late_min)
    )
    return {
        "trip": np.repeat([f"T{trip:04}" for trip in range(winter.trips)], shape[1]),
        "from_km": np.tile(km[:-1], winter.trips),
        "to_km": np.tile(km[1:], winter.trips),
        "planned_departure": planned[:, :-1].ravel(),
        "actual_departure": actual[:, :-1].ravel(),
        "planned_arrival": planned[:, 1:].ravel(),
        "actual_arrival": actual[:, 1:].ravel(),
        "temperature": weather[..., 0].ravel(),
        "humidity": weather[..., 1].ravel(),
    }


def _cox(rng: np.random.Generator, winter: Winter, km: Array, anomaly: Array) -> Array:
    """A delay costs 3 to 9 minutes, and a late train often wins one back."""
    hazard = winter.primary_per_km * np.diff(km) * np.exp(anomaly @ np.log(winter.primary_ratios))
    late_min, struck = np.zeros(hazard.shape), np.zeros(winter.trips, bool)
    now = np.zeros(winter.trips)
    for section in range(hazard.shape[1]):
        event = rng.exponential(size=winter.trips) < hazard[:, section] * np.where(
            struck, winter.repeat_ratio, 1
        )
        regained = (now > 0) & (rng.random(winter.trips) < 0.2)
        now = late_min[:, section] = now + np.where(event, rng.integers(3, 10, winter.trips), -1.0 * regained)
        struck |= event
    return late_min


def _markov(rng: np.random.Generator, winter: Winter, km: Array, anomaly: Array) -> Array:
    """Jump by jump, so that no formula is shared with the fit."""
    rates = winter.rates_per_km * np.exp(anomaly @ np.log(winter.ratios).T)
    state, states = np.zeros(winter.trips, int), np.zeros(rates.shape[:2], int)
    edges_km = np.union1d(km, winter.changes_km)
    for start_km, length_km in zip(edges_km[:-1], np.diff(edges_km), strict=True):
        section = np.searchsorted(km, start_km, "right") - 1
        passed = [
            each for at, each in zip(winter.changes_km, winter.change_ratios, strict=True) if at <= start_km
        ]
        here, left_km = rates[:, section] * np.prod(passed, axis=0), np.full(winter.trips, length_km)
        while (left_km > 0).any():
            up, down = here[:, 0] * (state < len(winter.late_min)), here[:, 1] * (state > 0)
            left_km -= rng.exponential(1 / (up + down))
            state += (left_km > 0) * np.where(rng.random(winter.trips) * (up + down) < up, 1, -1)
        states[:, section] = state
    return np.take([1.0, *np.add(winter.late_min, 2)], states)
