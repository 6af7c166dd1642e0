"""What the fixes of one step say about a path: how far along it, and how far beside it.

Each fix is resolved along and across the track. The mean along it is an observation for the path's filter.
The mean across it has a small filter of its own, and gives most of the score, which is in log odds.
"""

import math
from collections import Counter
from collections.abc import Collection
from itertools import combinations
from statistics import median
from typing import NamedTuple

from permway.locate.matching.path_filter import PathState, PositionObservation
from permway.locate.network.paths import Path
from permway.locate.route import TrackPoint
from permway.locate.travel.leaps import MOST_LEAPS, Leap
from permway.locate.travel.steps import Step

# Scores are logarithms of the odds against "off the map", for a whole step.
_ON_TRACK_SCORE = 3.0
# For fixes that do not fit. It is mild, because a receiver's errors last for many steps.
_OFF_TRACK_SCORE = -1.5
# Milder still where they left the track in one leap, which a train cannot do.
_LEAPT_SCORE = -0.4
# At speed the steps come quickly, and the path must still outlast a reflection of two minutes or so.
_LEAPT_SCORE_PER_S = -0.06
# Longer than the wander really lasts, because an offset of the map does not average out either.
_SIDEWAYS_WANDER_S = 120.0
# Scatter from fix to fix, as a share of the wander.
_SCATTER_SHARE = 0.35
# One standard deviation of a drawn centre line from the true one.
_MAP_ERROR_M = 0.7
# A receiver's slow error is taken as this many times its change from fix to fix.
_WANDER_PER_JITTER = 2.5
# Jitter may also be the odometer's, so it raises the error no further than this.
_WORST_UNSTATED_ERROR_M = 10.0
# Receivers jump by several metres when satellites come and go.
JUMP_SIGMAS = 3.5
# A larger offset along the track is a wheel slip or a fault of the receiver.
_LARGEST_JUMP_M = 15.0
# Reflections shift a fix by no more than this. A larger leap is a fault of the receiver.
_LARGEST_UNDONE_LEAP_M = 80.0
# No wheel slips farther within a step, so such fixes are simply wrong.
_LARGEST_LEAP_M = 200.0
# An ordinary receiver does not stay this close to one track for long. One that does is a precise one, even if
# it does not say so, and tells parallel tracks apart within a minute.
_CENTRED_M = 1.1
# The most that a precise receiver's offset changes from step to step.
_STEADY_M = 0.6
# An ordinary receiver may wander along the centre line for this long.
_CENTRED_BY_CHANCE_S = 15.0
# Reaches odds of 100 to 1 in a further 40 s.
_CENTRED_SCORE_PER_S = 0.12
# The most score that is taken back once the fixes leave the centre line.
_MOST_CREDIT = 8.0
# So that one stray step does not undo it all.
_MOST_CREDIT_LOST_PER_STEP = 2.0
# A slow or standing train sees the same error again and again.
_LONGEST_CREDITED_STEP_S = 8.0
# The fixes show a direction once the train has rolled this many of their errors.
_DIRECTION_SIGMAS = 6
# The share by which the fixes' travel may then differ from the wheels'.
_DIRECTION_TOLERANCE = 0.25
# A fix farther than this from the step's median is an outlier.
_CLUSTER_SIGMAS = 2
# A wrong scale spreads good fixes along the step, so it widens that limit.
_CLUSTER_SCALE_SIGMAS = 1.5
# The share of the scatter's variance that the fixes of one step have in common.
_CORRELATED_SCATTER = 0.3
# Fixes farther beside the track than this, plus `_ANTENNA_BESIDE_M`, are not on it.
_BESIDE_SIGMAS = 4
# Fixes this far beside the track are out by more than their wander, and so may be out along it too.
_OFF_CENTRE_SIGMAS = 2
# It takes more to overturn the first fixes, since every step after the leap is one more chance to do so.
_OFF_AT_FIRST_SIGMAS = 3
# The antenna need not be over the centre line.
_ANTENNA_BESIDE_M = 1
# Degrees of freedom of the errors: their tails are heavier than a normal distribution's.
_STUDENT_FREEDOM = 7


class LateralOffset(NamedTuple):
    """The wander of GNSS to the left of the track, as a scalar Kalman filter; `variance` is in m²."""

    mean_m: float = 0.0
    variance: float = math.inf
    # How long the fixes have kept to the track's centre line, and the score that this has earned so far.
    centred_s: float = 0.0
    credit: float = 0.0
    has_leapt: bool = False
    # There has been a step without fixes since the last that fitted, so a leap may have gone unseen.
    after_outage: bool = False
    # How far off they then came back, if that was beside the track.
    unseen_leap_m: float = 0.0


class GnssOffset(NamedTuple):
    """How a step's fixes fit a path, with a score in log odds.

    `observation` is None if they do not fit. If they only lie far along the path, `leap_m` says how far.
    """

    observation: PositionObservation | None
    lateral: LateralOffset
    score: float
    leap_m: float = 0.0
    # Along and across the track, in log odds, and one more for each fix that was left out.
    misfit: float = math.inf


def error_m(step: Step, default_m: float) -> float:
    """One standard deviation per axis, the map's error included."""
    stated = [fix.accuracy_m for fix in step.fixes if fix.accuracy_m > 0]
    sigma_m = median(stated) if stated else default_m
    if step.fixes:
        # A receiver that jitters is worse than it says.
        sigma_m = max(sigma_m, min(_WANDER_PER_JITTER * step.fixes[-1].jitter_m, _WORST_UNSTATED_ERROR_M))
    return math.hypot(sigma_m, _MAP_ERROR_M)


def runs_against(step: Step, point: TrackPoint, sigma_m: float) -> bool:
    """Whether the fixes clearly went the other way along the track, about as far as the wheels rolled."""
    first, last, edge = step.fixes[0], step.fixes[-1], point.track.edge_at(point.along_m)
    leap_m = last.leap_m - first.leap_m
    east_m = (last.lon - first.lon) * edge.east_m_per_degree - leap_m.real
    north_m = (last.lat - first.lat) * edge.north_m_per_degree - leap_m.imag
    back_m = -point.direction * (east_m * edge.east + north_m * edge.north)
    rolled_m = last.distance_m - first.distance_m
    return rolled_m > _DIRECTION_SIGMAS * sigma_m and abs(back_m - rolled_m) < _DIRECTION_TOLERANCE * rolled_m


def aged(lateral: LateralOffset, step: Step, sigma_m: float) -> LateralOffset:
    """The lateral offset predicted for the end of a step, as a Gauss-Markov process of size `sigma_m`."""
    if lateral.variance == math.inf:
        return lateral
    decay = math.exp(-step.duration_s / _SIDEWAYS_WANDER_S)
    return lateral._replace(
        mean_m=lateral.mean_m * decay,
        variance=lateral.variance * decay**2 + sigma_m**2 * (1 - decay**2),
        after_outage=lateral.after_outage or not step.fixes,
    )


def median_ahead_m(step: Step, path: Path, prior: PathState, antenna_m: float) -> float:
    """How far the step's fixes, as they were given, lie ahead of where the antenna should have been."""
    return median(_residuals(step, path, prior, antenna_m, ())[0])


def was_off_at_first(step: Step, path: Path, prior: PathState, antenna_m: float, sigma_m: float) -> bool:
    """Whether a leap soon after the first fix has brought the fixes from beside the track onto it."""
    early = [leap for leap in step.fixes[0].leaps if leap.is_early and leap in step.fixes[-1].leaps]
    if not early:
        return False
    ahead, left = _residuals(step, path, prior, antenna_m, early)
    given_m = median_ahead_m(step, path, prior, antenna_m)
    if abs(median(ahead)) > abs(given_m):
        return False
    given_left = _residuals(step, path, prior, antenna_m + given_m, ())[1]
    return abs(median(left)) > _OFF_AT_FIRST_SIGMAS * sigma_m + abs(median(given_left))


def read(
    step: Step, path: Path, prior: PathState, lateral: LateralOffset, antenna_m: float, sigma_m: float
) -> GnssOffset:
    """Compare the step's fixes with where the antenna should have been.

    After each leap, the receiver is either wrong by that much or right again. The best fit decides which.
    """
    best = _read(step, path, prior, lateral, antenna_m, sigma_m, ())
    made = Counter(leap for fix in step.fixes for leap in fix.leaps)
    leaps = [leap for leap, _ in made.most_common(MOST_LEAPS) if abs(leap.move_m) < _LARGEST_UNDONE_LEAP_M]
    for count in range(len(leaps)):
        for undone in combinations(leaps, count + 1):
            offset = _read(step, path, prior, lateral, antenna_m, sigma_m, undone)
            best = offset if offset.misfit < best.misfit else best
    return best


def _read(
    step: Step,
    path: Path,
    prior: PathState,
    lateral: LateralOffset,
    antenna_m: float,
    sigma_m: float,
    undone: Collection[Leap],
) -> GnssOffset:
    ahead, left = _residuals(step, path, prior, antenna_m, undone)
    shift_m, delay_s = 0.0, prior.delay_s.mean
    if abs(median(ahead)) > _LARGEST_JUMP_M:
        # Far from the right place, a curve turns some of the error along the track into error across it.
        shift_m = median(ahead)
        ahead, left = _residuals(step, path, prior, antenna_m + shift_m, undone)
    middle_ahead, middle_left = median(ahead), median(left)
    spread_m = (
        _CLUSTER_SIGMAS * sigma_m
        + _CLUSTER_SCALE_SIGMAS * math.sqrt(prior.kk) * step.length_m
        + step.distance_error_m
    )
    close = [
        index
        for index in range(len(ahead))
        if math.hypot(ahead[index] - middle_ahead, left[index] - middle_left) < spread_m
    ]
    if 2 * len(close) <= len(ahead):
        return _refused(step, lateral)
    ahead_m = shift_m + sum(ahead[index] for index in close) / len(close)
    left_m = sum(left[index] for index in close) / len(close)
    behind_m = step.end_m - sum(step.fixes[index].distance_m for index in close) / len(close)
    scatter = (_SCATTER_SHARE * sigma_m) ** 2 * (_CORRELATED_SCATTER + 1 / len(close))
    speed_mps = sum(step.fixes[index].speed_mps for index in close) / len(close)
    observation = PositionObservation(
        prior.place(behind_m) + ahead_m - delay_s * speed_mps,
        scatter + (step.distance_error_m / 2) ** 2,
        behind_m,
        speed_mps,
    )
    innovation, variance = prior.innovation(observation)
    # No slip of the wheel in an outage could put the fixes beside the track.
    is_out_both_ways = (
        lateral.after_outage
        and abs(innovation) > max(_LARGEST_JUMP_M, JUMP_SIGMAS * math.sqrt(variance))
        and abs(left_m) > _OFF_CENTRE_SIGMAS * sigma_m
    )
    if is_out_both_ways or abs(left_m) > _BESIDE_SIGMAS * sigma_m + _ANTENNA_BESIDE_M:
        off_m = math.hypot(left_m, innovation)
        has_leapt_unseen = lateral.after_outage and off_m < _LARGEST_UNDONE_LEAP_M
        return _refused(step, lateral._replace(unseen_leap_m=off_m * has_leapt_unseen))
    # A curve can turn that leap along the track, and that is no slip.
    if lateral.unseen_leap_m and abs(innovation) > max(_LARGEST_JUMP_M, lateral.unseen_leap_m / 2):
        return _refused(step, lateral)
    if abs(innovation) > _LARGEST_LEAP_M + JUMP_SIGMAS * math.sqrt(variance):
        return _refused(step, lateral)
    if abs(innovation) > _LARGEST_JUMP_M + JUMP_SIGMAS * math.sqrt(variance):
        return _refused(step, lateral)._replace(leap_m=innovation)
    previous_m = lateral.mean_m
    lateral, misfit = _lateral_updated(lateral, left_m, scatter, sigma_m)
    whole_misfit = misfit + _misfit(innovation**2 / variance) + (len(ahead) - len(close))
    # The place along the track is the same for parallel tracks, so it only has to be plausible.
    misfit += _misfit(innovation**2 / (variance + sigma_m**2))
    credited, earned = _credited(lateral, left_m, previous_m, step)
    # It takes a move between two fixes before the next leap can be seen.
    lateral = credited._replace(after_outage=True) if lateral.after_outage and len(close) < 2 else credited
    return GnssOffset(
        observation, lateral, max(_ON_TRACK_SCORE - misfit, _OFF_TRACK_SCORE) + earned, misfit=whole_misfit
    )


def _refused(step: Step, lateral: LateralOffset) -> GnssOffset:
    """A train leaves the map gradually. Fixes that left it in one leap say little against the path."""
    since_s = step.end_s - step.duration_s
    has_leapt = lateral.has_leapt or (
        lateral.variance < math.inf
        and (
            any(fix.has_leapt for fix in step.fixes)
            or any(leap.time_s > since_s for leap in step.fixes[-1].leaps)
        )
    )
    score = _OFF_TRACK_SCORE
    if has_leapt or lateral.unseen_leap_m:
        score = max(_LEAPT_SCORE, _LEAPT_SCORE_PER_S * step.duration_s)
    return GnssOffset(None, lateral._replace(has_leapt=has_leapt), score)


def _residuals(
    step: Step, path: Path, state: PathState, lead_m: float, undone: Collection[Leap]
) -> tuple[list[float], list[float]]:
    """For each fix, the metres ahead of and to the left of where it was expected."""
    ahead, left, delay_s = [], [], state.delay_s.mean
    for fix in step.fixes:
        antenna_m = state.place(step.end_m - fix.distance_m) + lead_m - delay_s * fix.speed_mps
        track, along_m, direction = path.point_at(antenna_m)
        edge = track.edge_at(along_m)
        east_m = (fix.lon - edge.lon) * edge.east_m_per_degree
        north_m = (fix.lat - edge.lat) * edge.north_m_per_degree
        for leap in undone:
            if leap in fix.leaps:
                east_m, north_m = east_m - leap.move_m.real, north_m - leap.move_m.imag
        ahead.append(direction * (east_m * edge.east + north_m * edge.north - along_m + edge.along_m))
        left.append(direction * (north_m * edge.east - east_m * edge.north))
    return ahead, left


def _lateral_updated(
    lateral: LateralOffset, left_m: float, scatter: float, sigma_m: float
) -> tuple[LateralOffset, float]:
    """The Kalman update of the lateral offset, and the misfit of the fixes in log odds."""
    expected = sigma_m**2 if lateral.variance == math.inf else lateral.variance
    innovation = left_m - lateral.mean_m
    squared_sigmas = innovation**2 / (expected + scatter)
    if squared_sigmas > JUMP_SIGMAS**2:
        expected += innovation**2
    gain = expected / (expected + scatter)
    return LateralOffset(lateral.mean_m + gain * innovation, expected * (1 - gain), *lateral[2:]), _misfit(
        squared_sigmas
    )


def _credited(
    lateral: LateralOffset, left_m: float, previous_m: float, step: Step
) -> tuple[LateralOffset, float]:
    """Score for keeping to the centre line, which is taken back bit by bit once the fixes leave it."""
    seconds = min(step.duration_s, _LONGEST_CREDITED_STEP_S)
    if abs(left_m) > _CENTRED_M or abs(left_m - previous_m) > _STEADY_M:
        centred_s, earned = 0.0, -min(lateral.credit, _MOST_CREDIT_LOST_PER_STEP)
    else:
        centred_s = lateral.centred_s + seconds
        earned = _CENTRED_SCORE_PER_S * seconds * (centred_s > _CENTRED_BY_CHANCE_S)
    return LateralOffset(
        lateral.mean_m, lateral.variance, centred_s, min(lateral.credit + earned, _MOST_CREDIT)
    ), earned


def _misfit(squared_sigmas: float) -> float:
    """Minus the log-density of Student's t, so that one jump does not decide."""
    return (_STUDENT_FREEDOM + 1) / 2 * math.log1p(squared_sigmas / _STUDENT_FREEDOM)
