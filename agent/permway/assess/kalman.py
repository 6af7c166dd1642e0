"""The Kalman filter of one segment: the worse rail's standard deviation, and how fast it grows.

Between passes, sd(t + dt) = sd(t) + rate * dt, and both drift as random walks. A pass measures sd.

A pass far from the prediction is held back. If the next one agrees with it, the track really changed and
the filter restarts there; otherwise it was a wild pass and is dropped.

A fall is logged as maintenance unless it is a thaw: tamping takes one night, where ground takes weeks, and
it leaves the track better than it was before the frost.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from permway.model.arrays import Floats
from permway.model.units import SECONDS_PER_DAY, SECONDS_PER_YEAR

# The measurement matrix: a pass sees the deviation, and not its rate.
_MEASURES_SD = np.array([[1.0, 0.0]])
# Updating more filters together costs more in the matrices than it saves in calls.
_UPDATED_TOGETHER = 16
# Tamping takes away at least this share of the deviation.
_MAINTENANCE_DROP = 0.15
# Two wild passes can agree by chance, so it takes three on either side to call a drop maintenance.
_MAINTENANCE_PASSES = 3
# A fall is gradual if a pass at most this long before its end still had this share of the way to go.
_THAW_S, _PARTWAY_SHARE = 75 * SECONDS_PER_DAY, 0.2
# As shares of the year: ground is free of frost from June to October, and thaws from February to May.
_FROST_FREE, _THAWING = (0.42, 0.83), (0.08, 0.42)
# No thaw is over this quickly.
_SHORTEST_THAW_S = 3 * SECONDS_PER_DAY
# Growth is taken as real once it is this many errors above zero, and rests on this many passes.
_GROWTH_SIGMAS = 3.0
_GROWTH_PASSES = 3
# Work on the track changes its growth rate by about this share, and by this much even where it was steady.
_RESTART_RATE_SHARE = 0.5
_RESTART_RATE_MM_PER_YEAR = 0.1
# Track is renewed sooner than this, so a later date means nothing.
_LONGEST_FORECAST_YEARS = 50.0


class Pass(NamedTuple):
    """One measurement of a segment's deviation. It is stored as a list, so the order is fixed."""

    time_s: float
    sd_mm: float
    sd_error_mm: float
    vehicle: str = ""
    direction: int = 1
    source: str = "axle"


@dataclass(frozen=True, slots=True)
class Tuning:
    """The filter's noise. Walks are standard deviations after one year; the rate's grows with the rate."""

    sd_walk_mm: float = 0.02
    rate_walk_mm_per_year: float = 0.04
    rate_walk_share: float = 0.2
    # Wide enough for the fastest decay, so that the passes decide the rate.
    first_rate_error_mm_per_year: float = 1.5
    # A pass further than this from the prediction is held back.
    gate_sigmas: float = 4.0


_DEFAULT_TUNING = Tuning()


class FilterState(NamedTuple):
    """The estimate after a pass, and its covariance. It is stored as a list, so the order is fixed.

    `frost_free` is the time, deviation and certain growth rate at the latest pass outside the winter.
    `falling` is the time and deviation of the latest sign that the level was on its way down.
    """

    time_s: float
    sd_mm: float
    rate_mm_per_year: float
    sd_variance: float
    covariance: float
    rate_variance: float
    passes: int = 1
    passes_since_restart: int = 1
    last_maintenance_s: float | None = None
    suspected_maintenance_s: float | None = None
    held: Pass | None = None
    frost_free: Sequence[float] | None = None
    falling: Sequence[float] | None = None

    @classmethod
    def from_plain(cls, values: Iterable[Any]) -> "FilterState":
        """Rebuild a state that went through JSON or msgpack as a list."""
        fields: list[Any] = [tuple(value) if isinstance(value, list) else value for value in values]
        state = cls(*fields)
        return state._replace(held=Pass._make(state.held)) if state.held else state

    @property
    def sd_error_mm(self) -> float:
        """One standard deviation of the estimate."""
        return math.sqrt(self.sd_variance)

    @property
    def rate_error_mm_per_year(self) -> float:
        """One standard deviation of the growth rate."""
        return math.sqrt(self.rate_variance)


KnownUpdates = Mapping[tuple[FilterState, Pass], FilterState]


def _advance(state: FilterState, time_s: float, tuning: Tuning) -> tuple[float, float, float, float]:
    """The deviation at a time, then its variance, their covariance and the rate's variance.

    Written out, since as 2 by 2 matrices it would be a tenth of the centre's whole work.
    """
    years = max(time_s - state.time_s, 0.0) / SECONDS_PER_YEAR
    walk = years * (tuning.rate_walk_mm_per_year**2 + (tuning.rate_walk_share * state.rate_mm_per_year) ** 2)
    growth = 2 * state.covariance + tuning.sd_walk_mm**2 + years * (state.rate_variance + walk / 3)
    return (
        state.sd_mm + state.rate_mm_per_year * years,
        state.sd_variance + years * growth,
        state.covariance + years * (state.rate_variance + walk / 2),
        state.rate_variance + walk,
    )


def predict(state: FilterState, time_s: float, tuning: Tuning = _DEFAULT_TUNING) -> tuple[float, float]:
    """The standard deviation expected at a time, and its one-sigma error, in mm."""
    sd_mm, variance, _, _ = _advance(state, time_s, tuning)
    return sd_mm, math.sqrt(variance)


def _prior(state: FilterState, measured: Pass, tuning: Tuning) -> tuple[float, ...] | None:
    """The deviation, the rate and their covariance matrix before a pass. None if it lies outside the gate."""
    sd_mm, sd_variance, shared, rate_variance = _advance(state, measured.time_s, tuning)
    if (measured.sd_mm - sd_mm) ** 2 > tuning.gate_sigmas**2 * (sd_variance + measured.sd_error_mm**2):
        return None
    return sd_mm, state.rate_mm_per_year, sd_variance, shared, shared, rate_variance


def _update(state: FilterState, measured: Pass, tuning: Tuning) -> FilterState | None:
    """The state after a pass, or None if the pass lies outside the gate."""
    # Loading filterpy takes a second, which a run that updates no state should not pay.
    from filterpy.kalman import update as kalman_update

    if (prior := _prior(state, measured, tuning)) is None:
        return None
    mean, covariance = kalman_update(
        np.array(prior[:2]),
        np.array([prior[2:4], prior[4:]]),
        measured.sd_mm,
        measured.sd_error_mm**2,
        _MEASURES_SD,
    )
    return _updated(state, measured, [*mean.tolist(), *covariance.ravel().tolist()])


def _update_together(priors: Floats, measured: Floats) -> Floats:
    """Update independent filters as one, whose matrices are block diagonal.

    Each has a row from `_prior`, and one of its pass's value and error. The result is laid out as `priors`.
    """
    from filterpy.kalman import update as kalman_update

    count, each = len(priors), np.arange(len(priors))
    covariance = np.zeros((count, 2, count, 2))
    covariance[each, :, each] = priors[:, 2:].reshape(count, 2, 2)
    mean, covariance = kalman_update(
        priors[:, :2].ravel(),
        covariance.reshape(2 * count, 2 * count),
        measured[:, 0],
        np.diag(measured[:, 1] ** 2),
        np.eye(2 * count)[::2],
    )
    return np.hstack(
        [mean.reshape(count, 2), covariance.reshape(count, 2, count, 2)[each, :, each].reshape(count, 4)]
    )


def updates_ahead(runs: Iterable[tuple[FilterState, Sequence[Pass]]]) -> KnownUpdates:
    """Work out many segments' ordinary updates at once, which is far quicker, for `fold` to use.

    Each run is a state and its next passes, in order. It is followed up to the first pass outside the gate.
    """
    known: dict[tuple[FilterState, Pass], FilterState] = {}
    going, done = list(runs), 0
    while due := [
        (state, run, prior)
        for state, run in going
        if done < len(run) and (prior := _prior(state, run[done], _DEFAULT_TUNING))
    ]:
        priors, measured = np.array([one[2] for one in due]), np.array([run[done][1:3] for _, run, _ in due])
        parts = [slice(first, first + _UPDATED_TOGETHER) for first in range(0, len(due), _UPDATED_TOGETHER)]
        after = np.vstack([_update_together(priors[part], measured[part]) for part in parts]).tolist()
        going = []
        for (state, run, _), numbers in zip(due, after, strict=True):
            known[state, run[done]] = updated = _updated(state, run[done], numbers)
            going.append((updated, run))
        done += 1
    return known


def _updated(state: FilterState, measured: Pass, posterior: Sequence[float]) -> FilterState:
    sd_mm, rate, sd_variance, shared, _, rate_variance = posterior
    run = state.passes_since_restart + 1
    maintained_s, suspected_s = state.last_maintenance_s, state.suspected_maintenance_s
    if suspected_s is not None and run >= _MAINTENANCE_PASSES:
        maintained_s, suspected_s = suspected_s, None
    numbers = (measured.time_s, sd_mm, rate, sd_variance, shared, rate_variance)
    frost_free = state.frost_free
    if _is_in(_FROST_FREE, measured.time_s):
        frost_free = (measured.time_s, sd_mm, max(rate - math.sqrt(rate_variance), 0.0))
    return FilterState(
        *numbers, state.passes + 1, run, maintained_s, suspected_s, None, frost_free, state.falling
    )


def _is_in(season: tuple[float, float], time_s: float) -> bool:
    return season[0] <= time_s / SECONDS_PER_YEAR % 1 < season[1]


def _is_thaw(before: FilterState, first_s: float, after_mm: float) -> bool:
    """Whether a fall, first seen at a time, came gradually or only undid what the winter had added."""
    if before.falling:
        partway_s, partway_mm = before.falling
        to_go_mm = partway_mm - after_mm
        if first_s - partway_s < _THAW_S and to_go_mm > _PARTWAY_SHARE * (before.sd_mm - after_mm):
            return True
    if not before.frost_free or first_s - before.time_s < _SHORTEST_THAW_S:
        return False
    autumn_s, autumn_mm, rate = before.frost_free
    years = (first_s - autumn_s) / SECONDS_PER_YEAR
    in_spring = _is_in(_THAWING, before.time_s) or _is_in(_THAWING, first_s)
    return in_spring and years < 1 and after_mm > (1 - _MAINTENANCE_DROP) * (autumn_mm + rate * years)


def _restart(state: FilterState, measured: Pass) -> FilterState:
    """Forget the level. The ground under the track stays, so the old growth rate remains a fair guess."""
    return state._replace(
        time_s=measured.time_s,
        sd_mm=measured.sd_mm,
        sd_variance=measured.sd_error_mm**2,
        covariance=0.0,
        rate_variance=state.rate_variance
        + (_RESTART_RATE_SHARE * state.rate_mm_per_year) ** 2
        + _RESTART_RATE_MM_PER_YEAR**2,
        passes_since_restart=1,
        suspected_maintenance_s=None,
        held=None,
    )


def step(state: FilterState | None, measured: Pass, tuning: Tuning = _DEFAULT_TUNING) -> FilterState:
    """Add the next pass in time."""
    if not (math.isfinite(measured.sd_mm) and 0 < measured.sd_error_mm < math.inf):
        raise ValueError(f"a pass needs a finite value and a positive error: {measured}")
    if state is None:
        rate_variance = tuning.first_rate_error_mm_per_year**2
        return FilterState(measured.time_s, measured.sd_mm, 0.0, measured.sd_error_mm**2, 0.0, rate_variance)
    if updated := _update(state, measured, tuning):
        return updated
    if state.held and (jumped := _update(_restart(state, state.held), measured, tuning)):
        before_mm, _ = predict(state, state.held.time_s, tuning)
        established = state.passes_since_restart >= min(_MAINTENANCE_PASSES, max(state.passes - 1, 2))
        if jumped.sd_mm < state.sd_mm:
            jumped = jumped._replace(falling=(state.held.time_s, jumped.sd_mm))
        # A prediction that runs on from a freeze is higher than the track ever was.
        fell = jumped.sd_mm < (1 - _MAINTENANCE_DROP) * before_mm and jumped.sd_mm < state.sd_mm
        if established and fell and not _is_thaw(state, state.held.time_s, jumped.sd_mm):
            return jumped._replace(suspected_maintenance_s=(state.time_s + state.held.time_s) / 2)
        return jumped
    if state.held and measured.sd_mm < state.held.sd_mm < state.sd_mm:
        state = state._replace(falling=state.held[:2])
    return state._replace(passes=state.passes + 1, held=measured)


def fold(
    passes: Iterable[Pass],
    maintenance_s: Iterable[float] = (),
    start: FilterState | None = None,
    tuning: Tuning = _DEFAULT_TUNING,
    known: KnownUpdates | None = None,
) -> FilterState | None:
    """The state after passes in any order. Recorded maintenance restarts the filter at the next pass.

    `known` comes from `updates_ahead`, and only saves time.
    """
    state = start
    recorded_s = sorted(maintenance_s, reverse=True)
    for measured in sorted(passes):
        maintained_s = None
        while recorded_s and recorded_s[-1] <= measured.time_s:
            maintained_s = recorded_s.pop()
        if state is not None and maintained_s is not None and maintained_s > state.time_s:
            state = _restart(state, measured)._replace(passes=state.passes + 1)
        else:
            state = (state and known and known.get((state, measured))) or step(state, measured, tuning)
        if maintained_s is not None:
            state = state._replace(last_maintenance_s=max(maintained_s, state.last_maintenance_s or 0.0))
    return state


def limit_time_s(state: FilterState, limit_mm: float) -> float | None:
    """When the deviation reaches the limit, which may be in the past.

    None until growth can be told from zero, and beyond fifty years.
    """
    rate = state.rate_mm_per_year
    if state.passes < _GROWTH_PASSES or rate <= _GROWTH_SIGMAS * state.rate_error_mm_per_year:
        return None
    years = (limit_mm - state.sd_mm) / rate
    return state.time_s + years * SECONDS_PER_YEAR if abs(years) <= _LONGEST_FORECAST_YEARS else None
