"""The recent motion and profile, cut into steps whose ends do not depend on how the data arrived."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np

from permway.measurement import CELL_M, FRAME_S, Motion, Profile
from permway.position.fixes import Fix, RecentFixes
from permway.position.track import HEADING_GRID_M
from permway.samples import Floats

STEP_M = 100.0
_MOVING_MPS = 0.5
_STANDING_MPS = 0.15
_LONGEST_SHUNT_M = 40.0
# After a longer break in the data, the vehicle may be anywhere.
_LONGEST_BREAK_S = 3.0

# What ends a step early.
Happening = Literal["stop", "shunt", "halt", "break"]
_distance = itemgetter(0)


class Step(NamedTuple):
    """`sign` is that of the speed, or 0 while the odometer is not known to be signed."""

    start_m: float
    end_m: float
    end_s: float
    duration_s: float
    doubt_m: float
    fixes: list[Fix]
    sign: int
    after_stop: bool
    # The move before that stop was too short to show its direction.
    after_shunt: bool
    after_break: bool
    halted: bool

    @property
    def length_m(self) -> float:
        return self.end_m - self.start_m


class Cells(NamedTuple):
    """Level against odometer distance. `cross_mm` is half of left less right."""

    distance_m: Floats
    mean_mm: Floats
    cross_mm: Floats
    error_mm: Floats
    source: Floats


class Turning(NamedTuple):
    """The gyro's heading every `HEADING_GRID_M`, ending at the end of a step."""

    heading_rad: Floats
    time_s: Floats


class _Frame(NamedTuple):
    distance_m: float
    time_s: float
    doubt_m: float
    # Running sums over the frames in motion.
    heading_rad: float
    moving_s: float
    blind_s: float


class Journey:
    def __init__(self, fixes: RecentFixes, signed: bool) -> None:
        self.fixes = fixes
        self.distance_m = 0.0
        self._last: _Frame | None = None
        self._frames: list[_Frame] = []
        self._happenings: list[tuple[float, Happening]] = []
        self._signs: list[tuple[float, int]] = [(0.0, int(signed))]
        self._motion = 0
        self._stopped_m = 0.0
        self._profiles: deque[Profile] = deque()
        self.profiled_m = 0.0

    def add(self, motion: Motion, profile: Profile, halted: bool) -> None:
        columns = (
            motion.distance_m,
            motion.time_s,
            motion.doubt_m,
            motion.speed_mps,
            motion.yaw_rate_rad_per_s,
        )
        for values in zip(*(column.tolist() for column in columns), strict=True):
            self._add_frame(*values)
        if halted:
            self._note(self.distance_m, "halt")
        if len(profile.source):
            self._profiles.append(profile)
            self.profiled_m = (profile.first_cell + len(profile.source)) * CELL_M

    def _add_frame(
        self, distance_m: float, time_s: float, doubt_m: float, speed_mps: float, yaw: float
    ) -> None:
        last = self._last or _Frame(0.0, time_s, 0.0, 0.0, 0.0, 0.0)
        if not self._frames:
            self._frames.append(last)
        if time_s - last.time_s > _LONGEST_BREAK_S:
            self._note(last.distance_m, "break")
        if abs(speed_mps) < _STANDING_MPS:
            self._change_motion(0, distance_m)
        elif abs(speed_mps) > _MOVING_MPS:
            self._change_motion(1 if speed_mps > 0 else -1, last.distance_m)
        moving_s = FRAME_S if distance_m > last.distance_m else 0.0
        turned_rad, blind_s = (0.0, moving_s) if math.isnan(yaw) else (yaw * moving_s, 0.0)
        self._last = _Frame(
            distance_m,
            time_s,
            doubt_m,
            last.heading_rad + turned_rad,
            last.moving_s + moving_s,
            last.blind_s + blind_s,
        )
        if distance_m >= self._frames[-1].distance_m + 1:
            self._frames.append(self._last)
        self.distance_m = distance_m

    def _change_motion(self, motion: int, distance_m: float) -> None:
        if motion == self._motion:
            return
        if self._motion:
            self._note(distance_m, "stop")
            if distance_m - self._stopped_m < _LONGEST_SHUNT_M:
                self._note(distance_m, "shunt")
            self._stopped_m = distance_m
        if motion and motion != self._signs[-1][1] and (motion < 0 or self._signs[-1][1]):
            self._signs.append((distance_m, motion))
        self._motion = motion

    def _note(self, distance_m: float, happening: Happening) -> None:
        if (distance_m, happening) not in self._happenings[-4:]:
            self._happenings.append((distance_m, happening))

    def step_from(self, start_m: float, limit_m: float = math.inf) -> Step | None:
        """The next step, cut short at `limit_m`; None while its end is not yet known."""
        first = bisect_left(self._happenings, start_m, key=_distance)
        later = bisect_right(self._happenings, start_m, key=_distance)
        end_m = min(start_m + STEP_M, limit_m, *(at_m for at_m, _ in self._happenings[later : later + 1]))
        halted = (end_m, "halt") in self._happenings[later : later + 4]
        if end_m <= start_m or not (halted or end_m < self.distance_m or end_m == limit_m):
            return None
        before = [happening for _, happening in self._happenings[first:later]]
        start, end = self._frames[self._frame_at(start_m)], self._frames[self._frame_at(end_m)]
        return Step(
            start_m,
            end_m,
            end.time_s,
            end.time_s - start.time_s,
            # After a break the place is found afresh, so its doubt no longer matters.
            0.0 if "break" in before else end.doubt_m - start.doubt_m,
            self.fixes.between(start_m, end_m),
            self._signs[max(bisect_left(self._signs, end_m, key=_distance) - 1, 0)][1],
            "stop" in before,
            "shunt" in before,
            "break" in before,
            halted,
        )

    def _frame_at(self, distance_m: float) -> int:
        return max(bisect_right(self._frames, distance_m, key=_distance) - 1, 0)

    def turning(self, start_m: float, end_m: float) -> Turning | None:
        """None unless the gyro worked all the way."""
        frames = self._frames[self._frame_at(start_m) : self._frame_at(end_m) + 1]
        if len(frames) < 2 or frames[-1].blind_s > frames[0].blind_s:
            return None
        distance_m, _, _, heading_rad, moving_s, _ = np.array(frames).T
        grid_m = np.arange(end_m, start_m, -HEADING_GRID_M)[::-1]
        # The last frame may lie short of the end; its rate of turn carries on.
        beyond = np.maximum(grid_m - distance_m[-1], 0) / (distance_m[-1] - distance_m[-2])
        heading, time = (
            np.interp(grid_m, distance_m, sums) + beyond * (sums[-1] - sums[-2])
            for sums in (heading_rad, moving_s)
        )
        return Turning(heading, time)

    def cells(self, start_m: float, end_m: float) -> Cells:
        first, end = math.ceil(start_m / CELL_M), math.ceil(end_m / CELL_M)
        rows: Floats = np.full((5, end - first), np.nan)
        for profile in self._profiles:
            low, high = max(first, profile.first_cell), min(end, profile.first_cell + len(profile.source))
            if low < high:
                taken = slice(low - profile.first_cell, high - profile.first_cell)
                columns = (
                    profile.columns[name] for name in ("d1_mm", "d1_left_mm", "d1_right_mm", "d1_error_mm")
                )
                for row, column in zip(rows, (*columns, profile.source), strict=True):
                    row[low - first : high - first] = column[taken]
        mean, left, right, error, source = (rows[index] for index in range(5))
        # One rail is like enough to the mean of both to lock on.
        mean = np.where(np.isnan(mean), np.fmax(left, right), mean)
        return Cells(np.arange(first, end) * CELL_M, mean, (left - right) / 2, error, source)

    def forget_profile_before(self, distance_m: float) -> None:
        while len(self._profiles) > 1 and self._profiles[1].first_cell * CELL_M <= distance_m:
            self._profiles.popleft()

    def forget_before(self, distance_m: float) -> None:
        del self._frames[: self._frame_at(distance_m)]
        del self._happenings[: bisect_left(self._happenings, distance_m, key=_distance)]
        del self._signs[: max(bisect_left(self._signs, distance_m, key=_distance) - 1, 0)]
