"""Carries one hypothesis through one step, and scores it on the evidence.

The odometer predicts the place. GNSS corrects it, or the gyro where there is no usable fix, and then a lock
to the reference profile. Scores and costs are natural logarithms of odds.
"""

import math
from dataclasses import dataclass, replace

from permway.config.settings import Settings
from permway.locate.matching import gnss, gyro, lock
from permway.locate.matching.jumps import NO_JUMP, Jump
from permway.locate.matching.path_filter import (
    GNSS_WANDER_S,
    SCALE_ERROR_BETWEEN_RUNS,
    PathState,
    PositionObservation,
)
from permway.locate.network.paths import Path
from permway.locate.network.references import References
from permway.locate.route import Route, TrackPoint
from permway.locate.travel.steps import STEP_M, RecentTravel, Step, StepProfile

# Assumes that one train in a thousand runs against a track's usual direction.
_WRONG_WAY_COST = 7.0
# A wheel slip that the odometer's own checks did not notice is taken to be as rare.
_UNSEEN_SLIP_COST = 7.0
# How much farther the reference is searched for such a slip: a few seconds of sliding at speed.
_LONGEST_SLIP_M = 120.0
# A reference may itself have been stored on the wrong track, so one lock proves only so much.
_BEST_LOCK_SCORE = 8.0
# Renewed track looks nothing like its reference either, so a run of misses counts only so far.
_MOST_MISS_COST = 5.0
# Among many misses, one weak lock comes by chance.
_EVIDENCE_PER_MISS = 1.2
# With a larger odometer error in one step, even the right reference does not correlate.
_WORST_DISTANCE_ERROR_TO_MISS_M = 1.0
# Over 100 m: a reference carries the odometer errors of the pass that made it.
_REFERENCE_PLACE_ERROR_M = 0.1
_REFERENCE_SCALE_ERROR = 2e-4
# After a longer stand the wheel, or the odometer in use, may have been changed.
_LONGEST_STOP_IN_A_RUN_S = 1800.0
# The least and greatest distance between the centres of the two tracks of one line.
_DOUBLE_TRACK_M = (2.5, 8.0)
# A short step repeats the errors of the one before, so its score counts from this share upwards.
_LEAST_STEP_WEIGHT = 0.3
# A shorter step is a train standing, which gives no new evidence.
_SHORTEST_SCORED_STEP_M = 1
# The share of a reference's error that remains after each step on GNSS beyond its end.
_REFERENCE_ERROR_DECAY = 0.9
# Less than the map's own error.
_NEGLIGIBLE_REFERENCE_ERROR_M = 0.5
# Taken off each lock, since the best of many lags always fits a little.
_CHANCE_LOCK_COST = 2


@dataclass(slots=True, eq=False)
class StepEstimate:
    """The state at the end of a step. Without a path, the train is off the map or not yet found."""

    # The filter after and before this step's observations.
    state: PathState
    prior: PathState
    path: Path | None = None
    # The share of the GNSS wander that outlasted the step.
    decay: float = 1.0
    lateral: gnss.LateralOffset = gnss.LateralOffset()  # noqa: RUF009 (a tuple)
    # The odometer distance at which this path's coordinate was laid out.
    since_m: float = 0.0
    # 1 while the vehicle's front leads, and -1 otherwise.
    leading: int = 1
    # The odometer distance at which it last may have turned unseen.
    turned_m: float = -1.0
    wrong_way: bool = False
    # What the present run of failed locks has cost, in log odds.
    miss_cost: float = 0.0
    # The odometer's error since the place was last observed.
    distance_error_m: float = 0.0
    # How well the reference that was last locked to matches the ground.
    reference_error_m: float = 0.0
    # How far the train has been locked since the references began.
    locked_m: float = 0.0
    locked: lock.Lock | None = None
    # GNSS or a lock observed the place in this step.
    is_observed: bool = False
    # GNSS or the gyro says that the train is elsewhere, and no lock says otherwise.
    contradicted: bool = False
    jump: Jump = NO_JUMP

    @property
    def is_confirmed(self) -> bool:
        """Whether the best evidence to be had there confirmed the place."""
        return self.is_observed and not self.miss_cost

    def point_at(self, behind_m: float = 0.0) -> TrackPoint | None:
        """The place `behind_m` of odometer distance before the step's end; None off the map."""
        return self.path.point_at(self.state.place(behind_m)) if self.path else None


class Propagator:
    """Carries estimates through steps. Without references, it uses GNSS and the gyro alone."""

    def __init__(
        self, settings: Settings, route: Route, travel: RecentTravel, references: References | None
    ) -> None:
        self.route, self.travel, self._references = route, travel, references
        self.position, self.antenna_ahead_m = settings.position, settings.vehicle.antenna_ahead_m
        self._cells: tuple[Step, StepProfile] | None = None

    def propagate(self, last: StepEstimate, step: Step) -> list[tuple[StepEstimate, float]]:
        """An estimate and its score in log odds for each way that the train may have taken."""
        sigma_m = gnss.error_m(step, self.position.gnss_error_m)
        decay = math.exp(-step.duration_s / GNSS_WANDER_S)
        prior, leading = self._predicted(last, step, decay, sigma_m), step.sign or last.leading
        if step.may_hide_reversal and not step.sign:
            last = replace(last, turned_m=step.start_m)
        if last.path is None:
            turned_m = step.start_m if step.after_stop and not step.sign else last.turned_m
            state = prior.told(step.speed_delay_s)
            return [
                (StepEstimate(state, prior, since_m=last.since_m, leading=leading, turned_m=turned_m), 0.0)
            ]
        search_m = lock.search_m(prior)
        reach_m = prior.path_m + search_m + max(self.antenna_ahead_m * leading, 0)
        propagated = []
        for path, cost in last.path.extended(self.route, reach_m):
            if prior.place(step.length_m) > path.pieces[-1].bounds_m()[1] + search_m:
                continue
            estimate, score, leap_m = self._on_path(path, last, step, prior, decay, sigma_m)
            cost += _WRONG_WAY_COST * (estimate.wrong_way and not last.wrong_way)
            propagated.append((estimate, score - cost))
            if leap_m and not estimate.locked:
                # The fixes are on the track but far along it: either they are wrong, or the wheel slipped.
                slipped = prior.with_added_variance(leap_m**2)
                estimate, score, _ = self._on_path(path, last, step, slipped, decay, sigma_m)
                estimate.jump = NO_JUMP if estimate.locked else Jump(leap_m, step.end_s)
                propagated.append((estimate, score - cost - _UNSEEN_SLIP_COST))
        return propagated

    def _predicted(self, last: StepEstimate, step: Step, decay: float, sigma_m: float) -> PathState:
        # Odometer errors are correlated, so they add linearly until an observation ends them.
        odometer_variance = step.distance_error_m * (step.distance_error_m + 2 * last.distance_error_m)
        prior = last.state.predicted(
            step.length_m, step.scale_slopes, odometer_variance, decay, sigma_m**2, last.reference_error_m**2
        )
        if step.fixes:
            prior = prior.open_to(step.speed_delay_s, step.fixes[-1].speed_mps)
        if step.duration_s > _LONGEST_STOP_IN_A_RUN_S:
            prior = prior.with_added_variance(scale=SCALE_ERROR_BETWEEN_RUNS**2)
        if self._references and last.reference_error_m and (point := last.point_at(-step.length_m / 2)):
            stretch = self._references.stretch(point.track.name, point.track.chainage_at(point.along_m))
            prior = prior.shifted((stretch - 1) * step.length_m, stretch - 1)
            share = step.length_m / STEP_M
            prior = prior.with_added_variance(
                place=share * _REFERENCE_PLACE_ERROR_M**2, scale=share * _REFERENCE_SCALE_ERROR**2
            )
        return prior

    def _on_path(
        self, path: Path, last: StepEstimate, step: Step, prior: PathState, decay: float, sigma_m: float
    ) -> tuple[StepEstimate, float, float]:
        """The estimate on one path, its score, and how many metres along it any refused fixes lay."""
        estimate = StepEstimate(
            state=prior,
            prior=prior,
            path=path,
            decay=decay,
            lateral=gnss.aged(last.lateral, step, sigma_m),
            since_m=last.since_m,
            leading=step.sign or last.leading,
            turned_m=last.turned_m,
            wrong_way=self._runs_the_wrong_way(path.point_at(prior.path_m)),
            miss_cost=last.miss_cost,
            distance_error_m=last.distance_error_m + step.distance_error_m,
            reference_error_m=last.reference_error_m,
            locked_m=last.locked_m,
            jump=last.jump.aged(step),
        )
        observation, score, leap_m = None, 0.0, 0.0
        if step.fixes:
            antenna_m = self.antenna_ahead_m * estimate.leading
            offset = self._fixes_come_back(estimate, path, step, antenna_m, sigma_m) or gnss.read(
                step, path, prior, estimate.lateral, antenna_m, sigma_m
            )
            observation, estimate.lateral, score, leap_m, _ = offset
            prior = estimate.prior
            estimate.is_observed = observation is not None
            # One fix may be a spike.
            estimate.contradicted = observation is None and len(step.fixes) > 1
        if observation:
            innovation, variance = prior.innovation(observation)
            if innovation**2 > gnss.JUMP_SIGMAS**2 * variance:
                # Either the receiver jumped or the wheel slipped. If the offset lasts, it was the wheel.
                estimate.prior = prior.with_added_variance(
                    0.0 if last.locked else innovation**2 / 2, wander=innovation**2 / 2
                )
                if not last.is_observed:
                    estimate.jump = Jump(innovation, step.end_s)
        elif heading_match := self._match_heading(estimate, path, step):
            observation = heading_match.observation
            estimate.contradicted |= heading_match.score <= gyro.MISFIT_SCORE
            score += heading_match.score
        score *= _weight(step)
        estimate.state = estimate.prior.updated(observation).told(step.speed_delay_s)
        score += self._lock(estimate, path, step, observation)
        if estimate.is_observed:
            estimate.distance_error_m = 0.0
        return estimate, score, leap_m

    @staticmethod
    def _fixes_come_back(
        estimate: StepEstimate, path: Path, step: Step, antenna_m: float, sigma_m: float
    ) -> gnss.GnssOffset | None:
        """If the receiver has leapt back from an error that the estimate followed, let it follow again."""
        jump, prior = estimate.jump, estimate.prior
        if not (jump.size_m or any(leap.is_early for leap in step.fixes[-1].leaps)):
            return None
        ahead_m = gnss.median_ahead_m(step, path, prior, antenna_m)
        if not (jump.is_undone_by(ahead_m) or gnss.was_off_at_first(step, path, prior, antenna_m, sigma_m)):
            return None
        prior = prior.with_added_variance(ahead_m**2)
        as_given = step._replace(fixes=[fix._replace(leaps=()) for fix in step.fixes])
        offset = gnss.read(as_given, path, prior, estimate.lateral, antenna_m, sigma_m)
        if offset.observation is None:
            return None
        estimate.prior, estimate.jump = prior, NO_JUMP
        return offset

    def _match_heading(self, estimate: StepEstimate, path: Path, step: Step) -> gyro.HeadingMatch | None:
        """What the gyro says of the path. A misfit on a chord that nobody surveyed says nothing."""
        window_m = min(gyro.WINDOW_M, step.end_m - estimate.since_m)
        if window_m < gyro.SHORTEST_WINDOW_M:
            return None
        heading_trace = self.travel.heading_trace(step.end_m - window_m, step.end_m)
        heading_match = heading_trace and gyro.read(heading_trace, path, estimate.prior)
        points = (path.point_at(estimate.prior.place(share * window_m)) for share in (0, 0.5, 1))
        if not heading_match or (
            heading_match.score < 0 and any(point.track.on_chord(point.along_m) for point in points)
        ):
            return None
        return heading_match

    def _lock(
        self, estimate: StepEstimate, path: Path, step: Step, observation: PositionObservation | None
    ) -> float:
        """Lock the estimate to its reference if that can be done, and score the attempt."""
        if self._references is None:
            self._without_reference(estimate)
            return 0.0
        search_m = lock.search_m(estimate.state)
        reference = lock.window(self._references, step, path, estimate.state, search_m)
        if reference is None:
            if estimate.locked_m and step.length_m >= lock.SHORTEST_OVERLAP_M:
                self._release_scale(estimate, step, observation)
            self._without_reference(estimate)
            return 0.0
        # The reference has its own offset from the ground, which the first lock takes over.
        offset_variance = reference.error_m**2 if estimate.reference_error_m < reference.error_m / 2 else 0.0
        if self._cells is None or self._cells[0] is not step:
            self._cells = step, self.travel.cells(step.start_m, step.end_m)
        cells, state = self._cells[1], estimate.state.onto_reference(offset_variance)
        if lock.search_m(state) > search_m + lock.NARROWEST_SEARCH_M / 2:
            search_m = lock.search_m(state)
            reference = lock.window(self._references, step, path, state, search_m) or reference
        match = lock.match(reference, step, cells, state)
        if isinstance(match, lock.LockMiss) and not estimate.is_observed:
            # Nothing else would show that the wheel has slipped.
            wide = lock.window(self._references, step, path, state, search_m + _LONGEST_SLIP_M)
            far = wide and lock.match(wide, step, cells, state)
            if isinstance(far, lock.Lock) and far.evidence > _UNSEEN_SLIP_COST:
                match = far
        if match is None:
            return 0.0
        if isinstance(match, lock.LockMiss):
            cost = min(match.overlap_m / STEP_M, _MOST_MISS_COST - estimate.miss_cost)
            estimate.miss_cost += cost
            return -cost if step.distance_error_m < _WORST_DISTANCE_ERROR_TO_MISS_M else 0.0
        if match.evidence < _EVIDENCE_PER_MISS * estimate.miss_cost:
            return 0.0
        innovation, variance = state.innovation(match.observation)
        jump_variance = innovation**2 if innovation**2 > gnss.JUMP_SIGMAS**2 * variance else 0.0
        if offset_variance or jump_variance:
            estimate.prior = estimate.prior.onto_reference(offset_variance).with_added_variance(jump_variance)
            estimate.state = estimate.prior.updated(observation).told(step.speed_delay_s)
        estimate.state = estimate.state.updated(match.observation)
        estimate.locked, estimate.reference_error_m = match, match.reference_error_m
        estimate.locked_m += step.length_m
        estimate.jump = NO_JUMP
        estimate.is_observed, estimate.contradicted, estimate.miss_cost = True, False, 0.0
        return min(match.evidence - _CHANCE_LOCK_COST, _BEST_LOCK_SCORE)

    @staticmethod
    def _release_scale(estimate: StepEstimate, step: Step, observation: PositionObservation | None) -> None:
        """The locks gave the references' scale, which is only as true as their two ends."""
        scale_variance = min(
            2 * (estimate.reference_error_m / estimate.locked_m) ** 2, SCALE_ERROR_BETWEEN_RUNS**2
        )
        estimate.prior = estimate.prior.with_added_variance(scale=scale_variance)
        estimate.state = estimate.prior.updated(observation).told(step.speed_delay_s)
        estimate.locked_m = 0.0

    @staticmethod
    def _without_reference(estimate: StepEstimate) -> None:
        """Past the end of the references, GNSS takes over again."""
        estimate.miss_cost = 0.0
        if estimate.is_observed:
            matters = estimate.reference_error_m > _NEGLIGIBLE_REFERENCE_ERROR_M
            estimate.reference_error_m *= _REFERENCE_ERROR_DECAY if matters else 0

    def _runs_the_wrong_way(self, point: TrackPoint) -> bool:
        if point.track.running or self.position.running_side is None:
            return point.track.running == -point.direction
        sides = {
            "left" if left_m > 0 else "right"
            for _, left_m in self.route.alongside(point, _DOUBLE_TRACK_M[1])
            if abs(left_m) > _DOUBLE_TRACK_M[0]
        }
        return sides == {self.position.running_side}


def _weight(step: Step) -> float:
    """The share of a full step's score that GNSS or the gyro can give in this one."""
    if step.length_m <= _SHORTEST_SCORED_STEP_M:
        return 0.0
    return min(_LEAST_STEP_WEIGHT + step.length_m / STEP_M, 1)


def restarted(estimate: StepEstimate, path: Path | None, state: PathState, since_m: float) -> StepEstimate:
    """The same vehicle on a path with a coordinate of its own."""
    return StepEstimate(
        state, state, path, since_m=since_m, leading=estimate.leading, turned_m=estimate.turned_m
    )


def reversed_at(estimate: StepEstimate, point: TrackPoint, step: Step) -> StepEstimate:
    """The vehicle sets off the way it came. Unless its speed is signed, it is taken to have changed ends."""
    # A new run may bring the other cab's odometer.
    scale_variance = 0.0 if step.after_shunt else SCALE_ERROR_BETWEEN_RUNS**2
    return replace(
        estimate,
        state=estimate.state.reversed().with_added_variance(scale=scale_variance),
        path=Path.leaving(point.reversed()),
        lateral=estimate.lateral._replace(mean_m=-estimate.lateral.mean_m),
        jump=estimate.jump._replace(size_m=-estimate.jump.size_m),
        since_m=step.start_m,
        leading=step.sign or -estimate.leading,
        turned_m=estimate.turned_m if step.sign else step.start_m,
    )
