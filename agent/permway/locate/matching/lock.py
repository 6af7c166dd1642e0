"""Locks one step to the reference profile, by cross-correlating their levels along a path.

Slopes are compared, not levels: long waves dominate the level, and look alike at many places. A peak of
correlation r over n independent values has this evidence, in log odds, and this variance of its place:

    evidence = log(prior of the lag) - n / 2 log(1 - r²)
    variance = (1 / r² - 1) / (n wavenumber²)
"""

import math
from typing import NamedTuple

import numpy as np

from permway.locate.matching.path_filter import PathState, PositionObservation
from permway.locate.network.paths import Path
from permway.locate.network.references import EMPTY, SPACING_M, Level, References, as_level
from permway.locate.travel.steps import Step, StepProfile
from permway.model.arrays import Floats
from permway.model.records import SOURCES, Source

# A little more than the longest D1 wave, 25 m.
SHORTEST_OVERLAP_M = 30.0
# Bounds the work, and the number of peaks that come by chance.
WIDEST_SEARCH_M = 250.0
# References from different passes meet with a step of up to twice their error.
NARROWEST_SEARCH_M = 12.0
# Above this correlation, the track has not changed since its reference.
UNCHANGED_CORRELATION = 0.8
# Independent values per metre of slope. The suspension hides short waves.
_FREEDOM_PER_M = {"axle": 0.3, "bogie": 0.22, "body": 0.16}
# The least error of a lock. Each suspension stage adds a delay that is not known exactly.
_BEST_ERROR_M = {"axle": 0.05, "bogie": 0.15, "body": 0.3}
# Typical of the slope of D1: a wave of about 8 m.
_WAVENUMBER_RAD_PER_M = 0.8
# The lags that one peak stands for, when the prior's density is turned into odds.
_PEAK_WIDTH_M = 0.3
# The prior's floor: the place may have jumped, at a slip or where two references meet.
_ODDS_OF_A_STEP = 3e-4
# Beyond this, the ends of a step are out of phase when its middle is in.
_TOLERABLE_SCALE_ERROR = 0.012
# A lock needs odds of 20 to 1.
_LEAST_EVIDENCE = 3.0
# Where earlier locks already give the place this closely, a wrong one does little harm, and 7 to 1 will do.
# Real passes, months apart, may correlate little better than that.
_HELD_WITHIN_M = 0.7
_LEAST_EVIDENCE_TO_HOLD = 2.0
# In log odds. Assumes that about one sensor in fifty is fitted upside-down.
_INVERTED_SENSOR_COST = 4.0
# The correlation of cross level from which it shows which rail is which.
_CLEAR_CROSS_LEVEL = 0.55
# The search covers nearly all of the place's error.
_SEARCH_SIGMAS = 3
# With a try on each side, this covers a change of wheel between runs.
_TRIED_SCALE_CHANGE = 2.5 * _TOLERABLE_SCALE_ERROR
# Keeps the evidence finite: no two passes agree better, except by replaying one log.
_HIGHEST_CORRELATION = 0.99
# Avoids dividing by zero where the level is flat or missing.
_LEAST_ENERGY_MM4 = 1e-12


class Lock(NamedTuple):
    """`evidence` is the logarithm of the odds that this is the reference's track.

    `signs` is -1 for a left or right sensor that reads upside-down. `facing` is 1 if the left sensor is over
    the track's left rail, -1 if over its right rail, and 0 if that does not show.
    """

    observation: PositionObservation
    evidence: float
    reference_error_m: float
    up_to_date: bool
    source: Source
    signs: tuple[int, int]
    facing: int
    both_rails: bool


class LockMiss(NamedTuple):
    """There is a reference, but the step does not look like it."""

    overlap_m: float


class _Slopes(NamedTuple):
    """The change of mean and cross level in mm a sample, if the left and right sensors have these signs."""

    mean: Floats
    cross: Floats
    signs: tuple[int, int]


class _Peak(NamedTuple):
    lag: float
    correlation: float
    overlap_m: float
    evidence: float


def search_m(state: PathState) -> float:
    """How far to search on each side of the estimated place, in metres."""
    return min(NARROWEST_SEARCH_M + _SEARCH_SIGMAS * math.sqrt(state.xx), WIDEST_SEARCH_M)


class LockWindow(NamedTuple):
    """The reference under a step, with `lags` samples to spare at each end.

    `path_m` and `level` (mm) have shape (samples,), one every `SPACING_M`. `direction` is that of travel in
    chainage, and `error_m` the reference's own error against the ground.
    """

    path_m: Floats
    level: Level
    error_m: float
    lags: int
    direction: int


def window(
    references: References, step: Step, path: Path, state: PathState, reach_m: float
) -> LockWindow | None:
    """The reference under a step and `reach_m` beyond each end; None if there is none or the step is too
    short.
    """
    if step.length_m < SHORTEST_OVERLAP_M:
        return None
    lags, count = math.ceil(reach_m / SPACING_M), int(step.length_m * state.scale / SPACING_M)
    path_m = state.place(step.length_m) + np.arange(-lags, count + lags) * SPACING_M
    parts, errors_m = [], []
    for piece, part in path.split(path_m):
        if found := references.sample(piece.track.name, piece.track.chainage(piece.along(path_m[part]))):
            parts.append(found[0] if piece.direction > 0 else found[0].conj())
            errors_m.append(found[1])
        else:
            parts.append(EMPTY[:1].repeat(part.stop - part.start))
    direction = path.piece_at(state.place(step.length_m / 2)).direction
    return LockWindow(path_m, np.concatenate(parts), max(errors_m), lags, direction) if errors_m else None


def match(reference: LockWindow, step: Step, cells: StepProfile, state: PathState) -> Lock | LockMiss | None:
    """Lock a step to the reference, at other scales too if the odometer's is unsure.

    Returns None if there is too little to compare.
    """
    found = _match(reference, step, cells, state)
    if state.kk > _TOLERABLE_SCALE_ERROR**2 and not (isinstance(found, Lock) and found.up_to_date):
        for change in (-_TRIED_SCALE_CHANGE, _TRIED_SCALE_CHANGE):
            rescaled = state.shifted(change * step.length_m / 2, change)
            tried = _match(reference, step, cells, rescaled)
            if isinstance(tried, Lock) and not (isinstance(found, Lock) and found.evidence >= tried.evidence):
                found = tried
    return found


def _match(reference: LockWindow, step: Step, cells: StepProfile, state: PathState) -> Lock | LockMiss | None:
    """One attempt at the state's own scale, with the sensors upright or inverted."""
    path_m = reference.path_m[reference.lags : -reference.lags]
    distance_m = step.end_m - (state.path_m - path_m) / state.scale
    level = np.interp(distance_m, cells.distance_m, as_level(cells.mean_mm, cells.cross_mm))
    seen, stored = level[1:] - level[:-1], reference.level[1:] - reference.level[:-1]
    sources = cells.source[~np.isnan(cells.mean_mm)]
    if not len(sources):
        return None
    source = SOURCES[int(sources[len(sources) // 2])]
    spread = state.variance(step.length_m / 2) + _PEAK_WIDTH_M**2
    lag_m = np.arange(-reference.lags, reference.lags + 1) * SPACING_M
    log_prior = np.log(_PEAK_WIDTH_M / math.sqrt(spread) * np.exp(lag_m**2 / (-2 * spread)) + _ODDS_OF_A_STEP)

    peak = _best_peak(seen.real, stored.real, log_prior, source)
    if peak is None:
        return None
    slopes = _Slopes(seen.real, seen.imag, (1, 1))
    if peak.correlation < UNCHANGED_CORRELATION:
        for inverted in _inversions(seen):
            tried = _best_peak(inverted.mean, stored.real, log_prior - _INVERTED_SENSOR_COST, source)
            if tried and tried.evidence > peak.evidence:
                peak, slopes = tried, inverted
    if peak.evidence < (_LEAST_EVIDENCE_TO_HOLD if spread < _HELD_WITHIN_M**2 else _LEAST_EVIDENCE):
        return LockMiss(peak.overlap_m)

    under = stored[round(peak.lag) :][: len(slopes.mean)]
    # The shift holds where the profile is roughest, which need not be the middle.
    weights = np.fmax(slopes.mean * under.real, 0)
    # Each slope lies half a sample after the level that it starts from.
    centre = float(weights @ np.arange(len(slopes.mean)) / weights.sum()) + 0.5
    behind_m = step.end_m - distance_m[0] - centre * SPACING_M / state.scale
    freedom = _FREEDOM_PER_M[source] * peak.overlap_m
    variance = (1 / peak.correlation**2 - 1) / (freedom * _WAVENUMBER_RAD_PER_M**2)
    variance += _BEST_ERROR_M[source] ** 2
    observation = PositionObservation(
        float(reference.path_m[0]) + (centre + peak.lag) * SPACING_M, variance, float(behind_m)
    )
    sideways = _correlation(slopes.cross, under.imag)
    facing = reference.direction * (1 if sideways > 0 else -1) if abs(sideways) > _CLEAR_CROSS_LEVEL else 0
    up_to_date = peak.correlation >= UNCHANGED_CORRELATION and not np.isnan(under).any()
    both_rails = 2 * np.count_nonzero(~np.isnan(seen.imag)) > len(seen)
    return Lock(
        observation,
        max(peak.evidence * _spread_share(weights), min(peak.evidence, _LEAST_EVIDENCE)),
        reference.error_m,
        up_to_date,
        source,
        slopes.signs,
        facing,
        bool(both_rails),
    )


def _spread_share(weights: Floats) -> float:
    """The share of a step that carries its likeness to the reference. Any two dips look alike.

    Ordinary track gives squares of normal values, whose mean square is thrice their squared mean.
    """
    return min(float(3 * weights.sum() ** 2 / (weights @ weights) / np.count_nonzero(weights)), 1.0)


def _inversions(seen: Level) -> tuple[_Slopes, ...]:
    """What the slopes would be with both sensors upside-down, the right one or the left one.

    With one sensor upside-down, the difference of the rails is what follows their mean.
    """
    return (
        _Slopes(-seen.real, -seen.imag, (-1, -1)),
        _Slopes(seen.imag, seen.real, (1, -1)),
        _Slopes(-seen.imag, -seen.real, (-1, 1)),
    )


def _correlation(first: Floats, second: Floats) -> float:
    """Over the samples that both have; NaN if they are too few."""
    energy = first.dot(first) * second.dot(second)
    if math.isnan(energy):
        both = ~np.isnan(first + second)
        first, second = first[both], second[both]
        energy = first.dot(first) * second.dot(second)
    if not energy or len(first) * SPACING_M < SHORTEST_OVERLAP_M:
        return math.nan
    return float(first.dot(second)) / math.sqrt(energy)


def correlations(seen: Floats, stored: Floats) -> tuple[Floats, Floats]:
    """The correlation at each lag, and the length in metres that it rests on."""
    seen_energy, squares = seen.dot(seen), stored * stored
    if math.isfinite(seen_energy + squares.sum()):
        energy = np.correlate(squares, np.full(len(seen), seen_energy))
        return np.correlate(stored, seen) / np.sqrt(energy + _LEAST_ENERGY_MM4), np.full(
            len(energy), len(seen) * SPACING_M
        )
    has_seen, has_stored = ~np.isnan(seen), ~np.isnan(stored)
    seen, stored = np.where(has_seen, seen, 0), np.where(has_stored, stored, 0)
    in_seen, in_stored = has_seen.astype(float), has_stored.astype(float)
    energy = np.correlate(stored * stored, in_seen) * np.correlate(in_stored, seen * seen)
    return np.correlate(stored, seen) / np.sqrt(energy + _LEAST_ENERGY_MM4), np.correlate(
        in_stored, in_seen
    ) * SPACING_M


def _best_peak(seen: Floats, stored: Floats, log_prior: Floats, source: Source) -> _Peak | None:
    """The peak with the most evidence. A parabola through its top gives the lag to a fraction of a sample."""
    by_lag, overlap_m = correlations(seen, stored)
    if overlap_m[len(overlap_m) // 2] < SHORTEST_OVERLAP_M:
        return None
    unexplained = 1 - np.minimum(np.maximum(by_lag, 0), _HIGHEST_CORRELATION) ** 2
    evidence = log_prior - _FREEDOM_PER_M[source] / 2 * overlap_m * np.log(unexplained)
    inner = by_lag[1:-1]
    is_peak = (inner > by_lag[:-2]) & (inner >= by_lag[2:]) & (overlap_m[1:-1] >= SHORTEST_OVERLAP_M)
    best = int(np.where(is_peak, evidence[1:-1], -np.inf).argmax()) + 1
    if not is_peak[best - 1]:
        return _Peak(best, 0.0, float(overlap_m[best]), -math.inf)
    before, top, after = by_lag[best - 1 : best + 2].tolist()
    lag = best + (after - before) / (2 * (2 * top - before - after))
    return _Peak(lag, min(top, 1.0), float(overlap_m[best]), float(evidence[best]))
