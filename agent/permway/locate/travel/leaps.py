"""Finds where the receiver's position leaps, as when it picks up a reflection.

A train keeps its course from one fix to the next, and moves as far as its wheels roll. What a fix does beyond
that is a leap. It may be the start of an error or its end, which only the place on the track can tell.
"""

import math
from typing import NamedTuple

# A receiver's own scatter and wander move a fix by less than this in a second.
_LEAST_LEAP_M = 3.5
# Nor is anything a leap within this many times its usual jitter.
_LEAST_LEAP_JITTERS = 4.5
# After a longer wait, the train may have turned by any amount.
_LONGEST_INTERVAL_S = 3.5
# The course may turn this much between fixes: 1.5 m/s² sideways at 100 km/h.
_TURN_RAD = 0.05
# Reflections are over within two minutes or so. An offset that outlasts this is taken as the truth.
LONGEST_EXCURSION_S = 150.0
# A leap undoes an earlier one if it leaves less than this share of it.
_UNDONE_SHARE = 0.3
# A spike takes two leaps, and may meet one more. After that, it is the course that is wrong.
_LONGEST_RUN_OF_LEAPS = 3
# Leaps lie along the course if they carry the fix this share of their lengths along it.
_ALIGNED_SHARE = 0.95
# The course is averaged over about this distance.
_COURSE_M = 12.0
# Each combination of the leaps is tried against the track, so their number bounds that work.
MOST_LEAPS = 3


class Leap(NamedTuple):
    """A leap that has not been undone. Vectors are complex numbers, east + i north, in metres."""

    time_s: float
    move_m: complex
    # It came so soon after the first fix that the receiver may have been wrong until then.
    is_early: bool


class LeapFollower:
    """`leaps` holds the recent leaps, the oldest first."""

    def __init__(self) -> None:
        self.leaps: tuple[Leap, ...] = ()
        self._course_m = 0j
        self._first_s = math.inf
        # The leaps before the last run of leaps, in case that proves to be a spike.
        self._before: tuple[Leap, ...] = ()
        self._run_m: list[complex] = []
        # Whether a move has matched the wheels. Until then the last fix may itself be a spike.
        self._is_following = False

    def follow(
        self, time_s: float, waited_s: float, moved_m: complex, rolled_m: float, jitter_m: float
    ) -> None:
        """Take the move from one fix to the next, over which the wheels rolled `rolled_m`."""
        self._first_s = min(self._first_s, time_s)
        if self.leaps and time_s > self.leaps[0].time_s + LONGEST_EXCURSION_S:
            self.leaps = tuple(leap for leap in self.leaps if time_s < leap.time_s + LONGEST_EXCURSION_S)
        if waited_s > _LONGEST_INTERVAL_S:
            self._course_m, self._run_m, self._is_following = 0j, [], False
            return
        usual_m = max(_LEAST_LEAP_M, _LEAST_LEAP_JITTERS * jitter_m) * math.sqrt(waited_s)
        if (course_m := abs(self._course_m)) > usual_m:
            expected_m = rolled_m * self._course_m / course_m
            # The fixes' own errors turn a short course.
            tolerance_m = math.hypot(usual_m, rolled_m * max(_TURN_RAD, usual_m / course_m / 2))
            has_leapt = abs(moved_m - expected_m) > tolerance_m
        else:
            expected_m, tolerance_m = 0j, usual_m + rolled_m
            has_leapt = abs(abs(moved_m) - rolled_m) > usual_m
        if not has_leapt:
            self._run_m, self._is_following = [], True
        elif self._is_following:
            self._leapt(time_s, moved_m - expected_m, tolerance_m)
            moved_m = expected_m if len(self._run_m) <= _LONGEST_RUN_OF_LEAPS else moved_m
        else:
            moved_m = 0j
        # The course fades while the train stands, since it may set off either way.
        self._course_m = self._course_m * _COURSE_M / (_COURSE_M + max(rolled_m, 1.0)) + moved_m

    def _leapt(self, time_s: float, leap_m: complex, tolerance_m: float) -> None:
        if not self._run_m:
            self._before = self.leaps
        run_m = self._run_m = [*self._run_m[-_LONGEST_RUN_OF_LEAPS:], leap_m]
        move_m, self.leaps = sum(run_m), self._before
        # A wheel that slips gives leap after leap along the course, whereas a spike comes back.
        along_m = (move_m / self._course_m).real * abs(self._course_m) if self._course_m else abs(move_m)
        is_slip = abs(along_m) > _ALIGNED_SHARE * sum(map(abs, run_m))
        is_spike = abs(move_m) < math.sqrt(len(run_m)) * tolerance_m
        if len(run_m) > _LONGEST_RUN_OF_LEAPS or (len(run_m) > 1 and (is_slip or is_spike)):
            return
        undone = min(self.leaps, key=lambda leap: abs(leap.move_m + move_m), default=None)
        if undone and abs(undone.move_m + move_m) < max(_UNDONE_SHARE * abs(undone.move_m), _LEAST_LEAP_M):
            self.leaps = tuple(leap for leap in self.leaps if leap is not undone)
        else:
            is_early = time_s < self._first_s + LONGEST_EXCURSION_S
            self.leaps = (*self.leaps, Leap(time_s, move_m, is_early))[-MOST_LEAPS:]
