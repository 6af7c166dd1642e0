"""Starts hypotheses where the place is unknown: at the first fixes, or where the gyro finds a curve.

A place found late is worked back to where the trace was lost, and the waiting steps are run again from there.
"""

import math

from permway.locate.matching import gnss, gyro
from permway.locate.matching.hypotheses import (
    Hypothesis,
    departures,
    likeliest,
    propagated_through,
)
from permway.locate.matching.propagation import Propagator, restarted
from permway.locate.network.paths import Path
from permway.locate.route import FARTHEST_SEARCH_M, TrackPoint
from permway.locate.travel.steps import Step

# Searching the whole network is dear, and needs a new length of curve to succeed.
_GYRO_SEARCH_EVERY_M = 400.0
# A first fix may be an outlier, so tracks are sought well beyond its stated error.
_FIX_REACH_SIGMAS = 5
# Working back from a fix adds the scale's error, taken generously.
_SCALE_REACH_SIGMAS = 1.5
# The way in is laid out far enough back to hold the start wherever it proves to be.
_APPROACH_SIGMAS = 3
# The scale may have drifted by this share while nothing checked it.
_ADDED_SCALE_ERROR = 0.005
# Only the likeliest ways in through the turnouts behind a place are tried.
_MOST_APPROACHES = 4


def acquired(
    lost: Hypothesis, steps: tuple[Step, ...], lost_m: float, propagator: Propagator
) -> list[Hypothesis]:
    """Hypotheses from the first trace of the place, run again over the steps that waited for it."""
    step = steps[-1]
    first = next(index for index, earlier in enumerate(steps) if earlier.start_m >= lost_m)
    # Places are worked out backwards as if the train had kept its direction.
    reversals = (
        index
        for index in range(first + 1, len(steps))
        if steps[index].sign not in (0, steps[index - 1].sign or 1)
    )
    first = max(reversals, default=first)
    start_m = steps[first].start_m
    origin = lost._replace(estimates=lost.estimates[:first])
    hypotheses = started_at_fixes(origin, step, start_m, propagator)
    if not hypotheses:
        hypotheses = _by_gyro(origin, step, start_m, propagator)
    for count in range(first + 1, len(steps) + 1):
        if count > first + 1:
            hypotheses = [
                start for hypothesis in hypotheses for start in departures(hypothesis, steps[count - 1])
            ]
        hypotheses = likeliest(propagated_through(hypotheses, steps[count - 1], propagator), steps[:count])
    return [
        hypothesis._replace(disputed=hypothesis.disputed | _unconfirmed(hypothesis, steps, first))
        for hypothesis in hypotheses
    ]


def _unconfirmed(found: Hypothesis, steps: tuple[Step, ...], first: int) -> set[float]:
    """The steps before a stop, with no observation to show that the train did not reverse there."""
    first_observed = next(
        (index for index in range(first, len(steps)) if found.estimates[index].is_observed), len(steps) - 1
    )
    stops = (
        index
        for index in range(first, first_observed + 1)
        if steps[index].after_stop and not steps[index].sign
    )
    return {step.start_m for step in steps[first : max(stops, default=first)]}


def started_at_fixes(
    origin: Hypothesis, step: Step, start_m: float, propagator: Propagator
) -> list[Hypothesis]:
    """Hypotheses that start at odometer distance `start_m` and lead to a track near the step's fixes."""
    if not step.fixes:
        return []
    fix = step.fixes[len(step.fixes) // 2]
    sigma_m = gnss.error_m(step, propagator.position.gnss_error_m)
    reach_m = min(_FIX_REACH_SIGMAS * sigma_m, FARTHEST_SEARCH_M)
    # A leap is likelier to begin an error than to end one that was there from the first fix.
    near = next(
        filter(
            None, (propagator.route.near(each.lon, each.lat, reach_m) for each in (fix.before_leaps(), fix))
        ),
        [],
    )
    # Before this step, the train may have come the other way and reversed.
    points = [
        TrackPoint(track, along_m, direction)
        for track, along_m, _ in near
        for direction in (1, -1)
        if start_m < step.start_m
        or not gnss.runs_against(step, TrackPoint(track, along_m, direction), sigma_m)
    ]
    behind_m = fix.distance_m - start_m + propagator.antenna_ahead_m * (step.sign or origin.last.leading)
    return _arriving(origin, points, behind_m, start_m, sigma_m, fix.speed_mps, propagator)


def _by_gyro(origin: Hypothesis, step: Step, start_m: float, propagator: Propagator) -> list[Hypothesis]:
    """Hypotheses that lead to the places where the route bends as the train did."""
    behind_m = step.end_m - start_m
    is_due = step.end_m // _GYRO_SEARCH_EVERY_M > step.start_m // _GYRO_SEARCH_EVERY_M
    if not is_due or behind_m < gyro.SHORTEST_SEARCH_M:
        return []
    heading_trace = propagator.travel.heading_trace(start_m, step.end_m)
    if heading_trace is None:
        return []
    points = gyro.find(heading_trace, propagator.route, origin.last.state.scale)
    return _arriving(origin, points, behind_m, start_m, propagator.position.gnss_error_m, 0.0, propagator)


def _arriving(
    origin: Hypothesis,
    points: list[TrackPoint],
    behind_m: float,
    start_m: float,
    sigma_m: float,
    fix_speed_mps: float,
    propagator: Propagator,
) -> list[Hypothesis]:
    """Hypotheses that start `behind_m` of odometer distance before any of some points."""
    known = origin.last.state
    error_m = _FIX_REACH_SIGMAS * sigma_m + _SCALE_REACH_SIGMAS * math.sqrt(known.kk) * abs(behind_m)
    state = known.started_at(-behind_m * known.scale, error_m**2, sigma_m**2, fix_speed_mps)
    state = state.with_added_variance(scale=_ADDED_SCALE_ERROR**2)
    approach_m = max(behind_m, 0) + _APPROACH_SIGMAS * error_m
    hypotheses = []
    for point in points:
        # The ways in to a point are the ways out of it in the other direction, travelled backwards.
        ways_out = Path.leaving(point.reversed()).extended(propagator.route, approach_m)
        for way_out, cost in ways_out[:_MOST_APPROACHES]:
            start = restarted(origin.last, way_out.mirrored(), state, start_m)
            hypotheses.append(origin._replace(score=origin.score - cost, last=start))
    return hypotheses
