"""The recent motion and profile, cut into steps whose ends do not depend on how the data arrived.

A step is 100 m of odometer distance, or less where a stop or a break in the data ends it.
"""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from itertools import pairwise
from operator import itemgetter
from typing import Literal, NamedTuple, get_args

import numpy as np

from permway.locate.track import HEADING_GRID_M
from permway.locate.travel.fixes import Fix, FixCalibration, RecentFixes
from permway.locate.travel.timing import Belief
from permway.model.arrays import Floats
from permway.model.measurement import CELL_M, FRAME_S, HARDEST_CREEPING_MPS2, Motion, Profile

# Long enough for a sure lock, and short enough that the odometer's scale hardly matters within it.
STEP_M = 100.0
# A train starts above the one speed and stops below the other, so that noise does neither.
_MOVING_MPS = 0.5
_STANDING_MPS = 0.15
# A shorter move is too short for GNSS to show its direction.
_LONGEST_SHUNT_M = 40.0
# After a longer break in the data, the vehicle may be anywhere.
_LONGEST_BREAK_S = 3.0
# A standing train needs this long to set off the other way.
_SHORTEST_UNSEEN_MOVE_S = 6.0
# Emergency braking: a moving train needs its speed over this to stop first.
_HARDEST_BRAKING_MPS2 = 1.3
_LEVEL_COLUMNS = ("d1_mm", "d1_left_mm", "d1_right_mm", "d1_error_mm", "confirmed")
# At most one frame is kept in this distance, so that a standing train fills no buffer.
_FRAME_SPACING_M = 1
# The change of speed for each metre. Only the last creep before a stop has more.
_STEEPEST_SPEED_CHANGE_PER_S = 0.15

# What ends a step early.
TravelEvent = Literal["stop", "shunt", "halt", "break"]
_EVENT_KINDS = len(get_args(TravelEvent))
_distance = itemgetter(0)


class ScaleSlopes(NamedTuple):
    """The true length of each metre of a step, as a linear function of the errors of its source of speed.

    The corrections that the distance already contains are taken out again here, so the errors are those of
    the source itself. With the acceleration a and the change of speed g for each metre:

        from the odometer:   wheel scale / scale in use - (creep - creep in use) a
        from GNSS:           wheel scale / scale in use + (delay - lead in use) g
    """

    per_wheel_scale: float
    per_delay_s: float
    per_creep: float
    constant: float
    # The part of the change of speed that is too steep for g. It shifts the whole step by delay times this.
    jump_mps: float = 0.0


class Step(NamedTuple):
    """A length of travel that is matched as one. Distances are the odometer's."""

    start_m: float
    end_m: float
    end_s: float
    duration_s: float
    distance_error_m: float
    fixes: list[Fix]
    scale_slopes: ScaleSlopes
    # See `FixCalibration.delay_by_speed_s`.
    speed_delay_s: Belief
    # The sign of the speed, or 0 while the odometer is not known to be signed.
    sign: int
    after_stop: bool
    # The move before that stop was too short to show its direction.
    after_shunt: bool
    after_break: bool
    # The speed was unknown for long enough to reverse in, or the journey began with a creep.
    may_hide_reversal: bool
    # The train stands at the end of this step, and all that it measured has arrived.
    halted: bool

    @property
    def length_m(self) -> float:
        """By the odometer."""
        return self.end_m - self.start_m


class StepProfile(NamedTuple):
    """D1 level against odometer distance. Every field has shape (cells,), with NaN where nothing was
    measured.

    `mean_mm` is the mean of the rails and `cross_mm` half of left less right. `source` indexes `SOURCES`.
    `confirmed` is 1 where the level came through a suspension that has passed its check.
    """

    distance_m: Floats
    mean_mm: Floats
    cross_mm: Floats
    error_mm: Floats
    source: Floats
    confirmed: Floats


class HeadingTrace(NamedTuple):
    """The gyro's heading and the time in motion, each of shape (points,), every `HEADING_GRID_M` to a step's
    end.
    """

    # Running sums over the frames in motion.
    heading_rad: Floats
    time_s: Floats


class _Frame(NamedTuple):
    distance_m: float
    time_s: float
    distance_error_m: float
    speed_mps: float  # the last that was known, unsigned
    # Running sums over the frames in motion.
    heading_rad: float
    moving_s: float
    no_gyro_s: float
    reversal_hiding_frames: float


def _odometer_slopes(start: _Frame, end: _Frame, in_use: list[tuple[float, FixCalibration]]) -> ScaleSlopes:
    """For the travel between two frames. `in_use` holds each calibration with its share of the way."""
    first, last = in_use[0][1], in_use[-1][1]
    change_m2_per_s2 = (end.speed_mps / last.scale) ** 2 - (start.speed_mps / first.scale) ** 2
    acceleration_mps2 = change_m2_per_s2 / 2 / max(end.distance_m - start.distance_m, _FRAME_SPACING_M)
    acceleration_mps2 *= abs(acceleration_mps2) < HARDEST_CREEPING_MPS2
    per_wheel_scale = sum(share / calibration.scale for share, calibration in in_use)
    creep_per_mps2 = (first.creep_per_mps2 + last.creep_per_mps2) / 2
    return ScaleSlopes(per_wheel_scale, 0.0, -acceleration_mps2, creep_per_mps2 * acceleration_mps2)


def _gnss_slopes(change_mps: float, length_m: float, lead_s: float, scale: float) -> ScaleSlopes:
    change_per_s = min(
        max(change_mps / length_m, -_STEEPEST_SPEED_CHANGE_PER_S), _STEEPEST_SPEED_CHANGE_PER_S
    )
    return ScaleSlopes(
        1 / scale, change_per_s, 0.0, -change_per_s * lead_s, change_mps - change_per_s * length_m
    )


class RecentTravel:
    """Holds what has been measured until it is placed. `signed` says that the speed has a sign."""

    def __init__(self, fixes: RecentFixes, signed: bool) -> None:
        self.fixes = fixes
        self.distance_m = 0.0
        self._last: tuple[float, ...] = ()
        self._frames: list[_Frame] = []
        self._events: list[tuple[float, TravelEvent]] = []
        self._signs: list[tuple[float, int]] = [(0.0, int(signed))]
        self._motion = 0
        self._stopped_m = self._known_mps = self._unknown_s = 0.0
        self._profiles: deque[tuple[int, Floats]] = deque()
        self.profiled_m = 0.0

    def add(self, motion: Motion, profile: Profile, halted: bool) -> None:
        """Take in the next frames of motion and cells of profile."""
        if len(motion.time_s):
            self._add_frames(motion)
        if halted:
            self._record_event(self.distance_m, "halt")
        if len(profile.cells):
            columns = [getattr(profile.cells, name) for name in _LEVEL_COLUMNS]
            self._profiles.append((profile.first_cell, np.array([*columns, profile.cells.source])))
            self.profiled_m = (profile.first_cell + len(profile.cells)) * CELL_M

    def _add_frames(self, motion: Motion) -> None:
        if not self._frames:
            self._frames.append(_Frame(0.0, motion.time_s.item(0), 0.0, 0.0, 0.0, 0.0, 0.0, 0))
        last_m, last_s, _, _, heading_rad, moving_s, no_gyro_s, may_hide_reversal = (
            self._last or self._frames[0]
        )
        for distance_m, time_s, distance_error_m, speed_mps, yaw in zip(
            motion.distance_m.tolist(),
            motion.time_s.tolist(),
            motion.distance_error_m.tolist(),
            motion.speed_mps.tolist(),
            motion.yaw_rate_rad_per_s.tolist(),
            strict=True,
        ):
            if not last_m and not math.isnan(speed_mps):
                self._frames[0] = self._frames[0]._replace(speed_mps=abs(speed_mps))
            if time_s - last_s > _LONGEST_BREAK_S:
                self._record_event(last_m, "break")
            may_hide_reversal += self._hides_a_reversal(abs(speed_mps))
            if abs(speed_mps) < _STANDING_MPS:
                self._change_motion(0, distance_m)
            elif abs(speed_mps) > _MOVING_MPS and speed_mps * self._motion <= 0:
                self._change_motion(1 if speed_mps > 0 else -1, last_m)
            if distance_m > last_m:
                moving_s += FRAME_S
                if math.isnan(yaw):
                    no_gyro_s += FRAME_S
                else:
                    heading_rad += yaw * FRAME_S
            last_m, last_s = distance_m, time_s
            self._last = (
                distance_m,
                time_s,
                distance_error_m,
                self._known_mps,
                heading_rad,
                moving_s,
                no_gyro_s,
                may_hide_reversal,
            )
            if distance_m >= self._frames[-1].distance_m + _FRAME_SPACING_M:
                self._frames.append(_Frame._make(self._last))
        self.distance_m = last_m

    def _hides_a_reversal(self, speed_mps: float) -> bool:
        if math.isnan(speed_mps):
            self._unknown_s += FRAME_S
            return self._unknown_s > _SHORTEST_UNSEEN_MOVE_S + self._known_mps / _HARDEST_BRAKING_MPS2
        crept = speed_mps < _STANDING_MPS <= self._known_mps and not (self._motion or self._stopped_m)
        # A speed counts as known for some seconds after its last reading, and the train may brake in those.
        self._known_mps, self._unknown_s = speed_mps, _SHORTEST_UNSEEN_MOVE_S
        return crept

    def _change_motion(self, motion: int, distance_m: float) -> None:
        if motion == self._motion:
            return
        if self._motion:
            self._record_event(distance_m, "stop")
            if distance_m - self._stopped_m < _LONGEST_SHUNT_M:
                self._record_event(distance_m, "shunt")
            self._stopped_m = distance_m
        if motion and motion != self._signs[-1][1] and (motion < 0 or self._signs[-1][1]):
            self._signs.append((distance_m, motion))
        self._motion = motion

    def _record_event(self, distance_m: float, event: TravelEvent) -> None:
        if (distance_m, event) not in self._events[-_EVENT_KINDS:]:
            self._events.append((distance_m, event))

    def may_end_a_step(self, start_m: float, end_m: float) -> bool:
        """A quick test, which spares most frames the search for a step."""
        return end_m >= start_m + STEP_M or bool(self._events and self._events[-1][0] > start_m)

    def step_from(self, start_m: float, limit_m: float = math.inf) -> Step | None:
        """The next step, cut short at `limit_m`; None while its end is not yet known."""
        first = bisect_left(self._events, start_m, key=_distance)
        later = bisect_right(self._events, start_m, key=_distance)
        end_m = min(start_m + STEP_M, limit_m, *(at_m for at_m, _ in self._events[later : later + 1]))
        halted = (end_m, "halt") in self._events[later : later + _EVENT_KINDS]
        if end_m <= start_m or not (halted or end_m < self.distance_m or end_m == limit_m):
            return None
        before = [event for _, event in self._events[first:later]]
        start, end = self._frames[self._frame_at(start_m)], self._frames[self._frame_at(end_m)]
        fixes = self.fixes.between(start_m, end_m)
        calibrations = [self.fixes.calibration_at(start_m), *(fix.calibration for fix in fixes)]
        bounds_m = pairwise([start_m, *(fix.distance_m for fix in fixes), end_m])
        shares = [(to_m - from_m) / (end_m - start_m) for from_m, to_m in bounds_m]
        if calibrations[-1].by_odometer:
            slopes = _odometer_slopes(start, end, list(zip(shares, calibrations, strict=True)))
        else:
            lead_s = (calibrations[0].lead_s + calibrations[-1].lead_s) / 2
            slopes = _gnss_slopes(
                end.speed_mps - start.speed_mps, end_m - start_m, lead_s, calibrations[-1].scale
            )
            # The distance is as late as the fixes, so they must not seem to tell the delay.
            fixes = [
                fix._replace(speed_mps=end.speed_mps - slopes.per_delay_s * (end_m - fix.distance_m))
                for fix in fixes
            ]
        return Step(
            start_m=start_m,
            end_m=end_m,
            end_s=end.time_s,
            duration_s=end.time_s - start.time_s,
            # After a break the place is found afresh, so its error no longer matters.
            distance_error_m=0.0 if "break" in before else end.distance_error_m - start.distance_error_m,
            fixes=fixes,
            scale_slopes=slopes,
            speed_delay_s=calibrations[-1].delay_by_speed_s(),
            sign=self._signs[max(bisect_left(self._signs, end_m, key=_distance) - 1, 0)][1],
            after_stop="stop" in before,
            after_shunt="shunt" in before,
            after_break="break" in before,
            may_hide_reversal=end.reversal_hiding_frames > start.reversal_hiding_frames,
            halted=halted,
        )

    def _frame_at(self, distance_m: float) -> int:
        return max(bisect_right(self._frames, distance_m, key=_distance) - 1, 0)

    def heading_trace(self, start_m: float, end_m: float) -> HeadingTrace | None:
        """The heading between two odometer distances; None unless the gyro worked all the way."""
        frames = self._frames[self._frame_at(start_m) : self._frame_at(end_m) + 1]
        if len(frames) < 2 or frames[-1].no_gyro_s > frames[0].no_gyro_s:
            return None
        distance_m, _, _, _, heading_rad, moving_s, _, _ = np.array(frames).T
        grid_m = np.arange(end_m, start_m, -HEADING_GRID_M)[::-1]
        # The last frame may lie short of the end; its rate of turn carries on.
        beyond = np.maximum(grid_m - distance_m[-1], 0) / (distance_m[-1] - distance_m[-2])
        heading, time = (
            np.interp(grid_m, distance_m, sums) + beyond * (sums[-1] - sums[-2])
            for sums in (heading_rad, moving_s)
        )
        return HeadingTrace(heading, time)

    def cells(self, start_m: float, end_m: float) -> StepProfile:
        """The level between two odometer distances."""
        first, end = math.ceil(start_m / CELL_M), math.ceil(end_m / CELL_M)
        rows: Floats = np.full((len(_LEVEL_COLUMNS) + 1, end - first), np.nan)
        for first_cell, columns in self._profiles:
            if first_cell >= end:
                break
            low, high = max(first, first_cell), min(end, first_cell + columns.shape[1])
            if low < high:
                rows[:, low - first : high - first] = columns[:, low - first_cell : high - first_cell]
        mean, left, right, error, confirmed, source = rows
        # One rail is like enough to the mean of both to lock on.
        mean = np.where(np.isnan(mean), np.fmax(left, right), mean)
        return StepProfile(np.arange(first, end) * CELL_M, mean, (left - right) / 2, error, source, confirmed)

    def forget_profile_before(self, distance_m: float) -> None:
        """Drop the level before an odometer distance."""
        while len(self._profiles) > 1 and self._profiles[1][0] * CELL_M <= distance_m:
            self._profiles.popleft()

    def forget_before(self, distance_m: float) -> None:
        """Drop the motion before an odometer distance."""
        del self._frames[: self._frame_at(distance_m)]
        del self._events[: bisect_left(self._events, distance_m, key=_distance)]
        del self._signs[: max(bisect_left(self._signs, distance_m, key=_distance) - 1, 0)]
