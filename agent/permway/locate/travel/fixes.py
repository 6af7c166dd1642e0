"""The recent GNSS fixes that are worth using, by odometer distance."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from permway.locate.travel.leaps import Leap, LeapFollower
from permway.locate.travel.timing import DELAY, Belief, likeliest
from permway.model.earth import metres_per_degree
from permway.model.measurement import Fixes

# A fix that states a larger error is likely to come from masts, not satellites.
WORST_ACCURACY_M = 50.0
# A fix that moved this much farther than the wheels is a spike, until several in a row agree.
_LARGEST_LEAP_M = 50.0
_LONGEST_SPIKE_FIXES = 5
# Errors last for tens of seconds, so closer fixes add nothing.
_CLOSEST_S = 0.9
# A train that rolled less between two fixes is standing.
_CLOSEST_M = 2.0
# A standing train keeps a few fixes, far apart in time, since they share one error.
_STANDING_INTERVAL_S = 10.0
_MOST_STANDING_FIXES = 6
# Jitter is averaged over about this many fixes.
_JITTER_FIXES = 20
# Off the map, the course is taken over this distance, which is long against a fix's error.
_BASELINE_M = 40.0
# Farther beyond the last fix, a curve would make the coordinates misleading.
_FARTHEST_GUESS_M = 150.0
# Fixes farther apart say little of the present course.
_LONGEST_BASELINE_M = 4 * _FARTHEST_GUESS_M
# The ground covered may exceed the odometer's distance by this factor.
_LARGEST_SCALE = 1.1
# One change counts for at most this many times the jitter, so that a jump does not inflate it.
_JITTER_CLIP_FACTOR = 3
# Added to that limit, so that the jitter can grow from zero.
_JITTER_CLIP_M = 2

_distance = attrgetter("distance_m")


class FixCalibration(NamedTuple):
    """One row of `model.measurement.SpeedCalibration`. The defaults hold before the first fix."""

    by_odometer: bool = True
    scale: float = 1.0
    creep_per_mps2: float = 0.0
    lead_s: float = 0.0
    speed_delay_s: float = 0.0
    speed_delay_error_s: float = math.inf
    chord_delay_s: float = 0.0
    chord_delay_error_s: float = math.inf

    def delay_by_speed_s(self) -> Belief:
        """The delay that the speeds show. Once the fixes have refuted it, theirs, with a variance of NaN."""
        is_refuted = math.isnan(self.speed_delay_error_s)
        delay_s = max(self.chord_delay_s, 0.0) if is_refuted else self.speed_delay_s
        return Belief(delay_s, self.speed_delay_error_s**2)

    def delay_s(self, assumed: Belief) -> Belief:
        """The delay of the fixes as far as it shows without a route, from what was assumed of it."""
        found = Belief(self.chord_delay_s, self.chord_delay_error_s**2)
        if self.speed_delay_error_s < self.chord_delay_error_s:
            found = self.delay_by_speed_s()
        return (DELAY.start if assumed.contradicts(found) else assumed).combined(found)


class Fix(NamedTuple):
    """A position in WGS 84 degrees, at an odometer distance. `accuracy_m` is as the receiver stated it."""

    time_s: float
    distance_m: float
    lon: float
    lat: float
    accuracy_m: float
    speed_mps: float
    calibration: FixCalibration
    # How much the steps from fix to fix have lately varied against the odometer's.
    jitter_m: float = 0.0
    # The receiver has just moved as no train can, and stayed there.
    has_leapt: bool = False
    # Its recent leaps of any size, which may have put it out.
    leaps: tuple[Leap, ...] = ()

    @property
    def leap_m(self) -> complex:
        """How far those leaps have carried it, as east + i north."""
        return sum(leap.move_m for leap in self.leaps)

    def before_leaps(self) -> "Fix":
        """As it would be if the receiver had not leapt."""
        east_scale, north_scale = _metres_per_degree(round(self.lat * 100))
        lon, lat = self.lon - self.leap_m.real / east_scale, self.lat - self.leap_m.imag / north_scale
        return self._replace(lon=lon, lat=lat, leaps=())


class Coordinates(NamedTuple):
    """A place off the map. `added_variance` is what delay and leaps add to the stated accuracy, in m²."""

    lon: float
    lat: float
    accuracy_m: float
    added_variance: float


@lru_cache(maxsize=16)
def _metres_per_degree(centidegrees_north: int) -> list[float]:
    return [float(metres) for metres in metres_per_degree(np.array(centidegrees_north / 100))]


def _moved_m(last: Fix, fix: Fix) -> complex:
    """From one fix to another, as east + i north."""
    east_scale, north_scale = _metres_per_degree(round(fix.lat * 100))
    return complex((fix.lon - last.lon) * east_scale, (fix.lat - last.lat) * north_scale)


class RecentFixes:
    """Screens fixes as they come, and counts those it refuses in `refusals`."""

    def __init__(self, refusals: Counter[str]) -> None:
        self._refusals = refusals
        self._kept: list[Fix] = []
        self._standing = 0
        self._leaps = 0
        self._jitter_m = self._excess_m = 0.0
        self._leap_follower = LeapFollower()
        self._followed: Fix | None = None

    def add(self, fixes: Fixes) -> None:
        """Keep the fixes that are plausible and tell something new."""
        if not len(fixes.time_s):
            return
        columns = (fixes.time_s, fixes.distance_m, fixes.lon, fixes.lat, fixes.accuracy_m, fixes.speed_mps)
        calibrations = map(FixCalibration, *[column.tolist() for column in vars(fixes.calibration).values()])
        for fix in map(Fix, *[column.tolist() for column in columns], calibrations):
            # Receivers give 0, 0 for a void fix.
            if not (abs(fix.lat) < 90 and abs(fix.lon) <= 180) or fix.lat == fix.lon == 0:
                self._refusals["GNSS fix: not a position"] += 1
            elif fix.accuracy_m > WORST_ACCURACY_M:
                self._refusals["GNSS fix: poor accuracy"] += 1
            else:
                self._follow_leaps(fix)
                if not self._kept or self._adds_information(fix, self._kept[-1]):
                    found = self._jitter_m, self._leaps >= _LONGEST_SPIKE_FIXES, self._leap_follower.leaps
                    self._kept.append(Fix._make(fix[: -len(found)] + found))
                    self._leaps = 0

    def _follow_leaps(self, fix: Fix) -> None:
        if last := self._followed:
            if (waited_s := fix.time_s - last.time_s) < _CLOSEST_S:
                return
            rolled_m = fix.distance_m - last.distance_m
            self._leap_follower.follow(fix.time_s, waited_s, _moved_m(last, fix), rolled_m, self._jitter_m)
        self._followed = fix

    def _adds_information(self, fix: Fix, last: Fix) -> bool:
        waited_s, rolled_m = fix.time_s - last.time_s, fix.distance_m - last.distance_m
        standing = rolled_m < _CLOSEST_M
        if waited_s < (_STANDING_INTERVAL_S if standing else _CLOSEST_S):
            return False
        if standing and self._standing >= _MOST_STANDING_FIXES:
            return False
        moved_m = abs(_moved_m(last, fix))
        if moved_m == 0 and not standing:
            self._refusals["GNSS fix: repeated while moving"] += 1
            return False
        if moved_m > _LARGEST_SCALE * rolled_m + _LARGEST_LEAP_M and self._leaps < _LONGEST_SPIKE_FIXES:
            self._leaps += 1
            self._refusals["GNSS fix: spike"] += 1
            return False
        self._standing = self._standing + 1 if standing else 0
        if waited_s < 2 * _CLOSEST_S and not standing:
            change_m = min(
                abs(moved_m - rolled_m - self._excess_m),
                _JITTER_CLIP_FACTOR * self._jitter_m + _JITTER_CLIP_M,
            )
            self._jitter_m += (change_m - self._jitter_m) / _JITTER_FIXES
            self._excess_m = moved_m - rolled_m
        return True

    def between(self, start_m: float, end_m: float) -> list[Fix]:
        """The fixes from one odometer distance up to another."""
        kept = self._kept
        return kept[bisect_left(kept, start_m, key=_distance) : bisect_left(kept, end_m, key=_distance)]

    def calibration_at(self, distance_m: float) -> FixCalibration:
        """That of the last fix before an odometer distance."""
        index = bisect_left(self._kept, distance_m, key=_distance) - 1
        return self._kept[index].calibration if index >= 0 else FixCalibration()

    def coordinates(self, distance_m: float, antenna_ahead_m: float, delay_s: Belief) -> Coordinates | None:
        """Carried on from the fixes up to that distance. `delay_s` is what earlier journeys have shown."""
        index = bisect_right(self._kept, distance_m, key=_distance) - 1
        if index < 0 or distance_m - self._kept[index].distance_m > _FARTHEST_GUESS_M:
            return None
        last = self._kept[index]
        found = last.calibration.delay_s(delay_s)
        late_s, late_variance = likeliest(np.array([found.mean]), np.array([[found.variance]]), [DELAY])
        variance = late_variance.item() * last.speed_mps**2 + abs(last.leap_m) ** 2
        before = self._kept[
            max(bisect_right(self._kept, last.distance_m - _BASELINE_M, key=_distance) - 1, 0)
        ]
        baseline_m = last.distance_m - before.distance_m
        if not _CLOSEST_M < baseline_m < _LONGEST_BASELINE_M:
            return Coordinates(last.lon, last.lat, last.accuracy_m, variance)
        share = (distance_m - antenna_ahead_m - last.distance_m + late_s.item() * last.speed_mps) / baseline_m
        lon, lat = last.lon + share * (last.lon - before.lon), last.lat + share * (last.lat - before.lat)
        return Coordinates(lon, lat, last.accuracy_m, variance)

    def forget_before(self, distance_m: float) -> None:
        """Drop the fixes before an odometer distance, but for the last of them."""
        del self._kept[: max(bisect_left(self._kept, distance_m, key=_distance) - 1, 0)]
