"""Places simulated logs on a route, and compares each place with the truth."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from permway.config.settings import Settings
from permway.locate.locator import Locator
from permway.measure.measurer import Measurer
from permway.memory import Draft
from permway.model.records import Finding
from permway.sources.route_file import parse_route
from permway_sim.journey import simulate
from permway_sim.network import route_geojson
from permway_sim.plan import random_curves
from permway_sim.sensors import AXLE_CHANNELS, Gnss, Odometer, Sensors
from permway_sim.track import make_track
from tests.support.journeys import blocks

POSITION_CHANNELS = ("speed", "lat", "lon")
CHANNELS = (*POSITION_CHANNELS, *AXLE_CHANNELS)


def line(length_m=4000.0, seed=0, **options):
    return make_track(length_m, seed, **{"curves": random_curves(0, length_m, 120, seed), **options})


def route_of(*tracks):
    return parse_route(route_geojson(*tracks))


def drive(path, timetable=None, seed=0, *, channels=CHANNELS, gnss=None, day=0, **odometer):
    sensors = Sensors(250.0, channels, odometer=Odometer(**odometer), gnss=gnss or Gnss())
    return simulate(path, timetable, sensors, seed=seed, start_s=1.8e9 + day * 86_400)


def measure(log, settings=None, cuts=None, block_s=120.0):
    measurer = Measurer(settings or Settings(), log.columns)
    fed = [measurer.feed(block) for block in blocks(log, cuts, block_s=block_s)]
    return [measurement for batch in (*fed, measurer.finish()) for measurement in batch]


@dataclass
class Placed:
    """A row for every 2 m travelled. `miss_m` is the chainage less the true one."""

    chainage_maps: list
    equipment: list
    refusals: Counter
    track: np.ndarray
    placement: np.ndarray
    facing: np.ndarray
    true_track: np.ndarray
    true_m: np.ndarray
    miss_m: np.ndarray
    error_m: np.ndarray

    @property
    def assigned(self):
        return self.placement == "mapped"

    @property
    def wrong(self):
        return self.assigned & (self.track != self.true_track)

    @property
    def passes(self):
        return len({chainage_map.pass_number for chainage_map in self.chainage_maps})

    @property
    def misplaced(self):
        """Assigned, but to another track or far outside the stated error."""
        return self.wrong | (self.assigned & (np.abs(self.miss_m) > 4 * self.error_m + 3))

    @property
    def findings(self):
        return [verdict for verdict in self.equipment if isinstance(verdict, Finding)]

    def between(self, start_m, end_m):
        return (self.true_m >= start_m) & (self.true_m <= end_m)

    def against(self, first, rows=slice(None)):
        """How far this pass puts the ground from where an earlier one put it."""
        order = first.true_m.argsort()
        return (self.miss_m - np.interp(self.true_m, first.true_m[order], first.miss_m[order]))[rows]


def p95(values):
    return float(np.percentile(np.abs(values), 95))


def place(log, route, memory=None, settings=None):
    settings = settings or Settings()
    measurements = measure(log, settings)
    locator = Locator(settings, route, Draft() if memory is None else memory)
    chainage_maps = [
        chainage_map
        for one in measurements
        for chainage_map in locator.push(one.motion, one.profile, one.halted)
    ]
    chainage_maps += locator.finish()
    frame_m = np.concatenate([one.motion.distance_m for one in measurements])
    frame_s = np.concatenate([one.motion.time_s for one in measurements])
    assert_tiles(chainage_maps, frame_m[-1])
    distance_m = np.arange(frame_m[0] + 1, frame_m[-1], 2.0)
    time_s = np.interp(distance_m, frame_m, frame_s)
    index = np.searchsorted([chainage_map.distance_m[-1] for chainage_map in chainage_maps], distance_m)
    chainage_m, error_m = np.empty((2, len(distance_m)))
    for number, chainage_map in enumerate(chainage_maps):
        rows = index == number
        chainage_m[rows] = np.interp(distance_m[rows], chainage_map.distance_m, chainage_map.chainage_m)
        error_m[rows] = np.interp(distance_m[rows], chainage_map.distance_m, chainage_map.error_m)
    track, placement, facing = (
        np.array([getattr(chainage_map, name) for chainage_map in chainage_maps])[index]
        for name in ("track", "placement", "facing")
    )
    true_m = log.chainage_at(time_s)
    return Placed(
        chainage_maps,
        locator.take_equipment(),
        locator.refusals,
        track,
        placement,
        facing,
        log.track_at(time_s),
        true_m,
        chainage_m - true_m,
        error_m,
    )


def places_at_once(log, route, memory=None):
    """A place every 10 s as an alert would get it, and the true chainage there."""
    locator, places, true_m = Locator(Settings(), route, memory or Draft()), [], []
    for one in measure(log, block_s=20):
        locator.push(one.motion, one.profile, one.halted)
        for distance_m, time_s in zip(one.motion.distance_m[::40], one.motion.time_s[::40], strict=True):
            if distance_m > 200:
                places.append(locator.place_at(distance_m))
                true_m.append(log.chainage_at(time_s))
    locator.finish()
    return places, np.array(true_m)


def misses_and_errors_m(log, route, memory=None):
    places, true_m = places_at_once(log, route, memory)
    chainage_m, error_m = np.array([(each.chainage_m, each.position_error_m) for each in places]).T
    return np.abs(chainage_m - true_m), error_m


def assert_tiles(chainage_maps, travelled_m):
    """What every user of chainage maps relies on."""
    assert (
        (chainage_maps[0].distance_m[0], chainage_maps[-1].distance_m[-1]) == (0, travelled_m)
        if chainage_maps
        else not travelled_m
    )
    for chainage_map in chainage_maps:
        assert np.all(np.diff(chainage_map.distance_m) > 0)
        assert np.all(np.diff(chainage_map.chainage_m) * chainage_map.direction > 0)
        assert np.all(
            np.isnan(chainage_map.error_m)
            if chainage_map.placement == "unmapped"
            else chainage_map.error_m > 0
        )
    for before, after in pairwise(chainage_maps):
        assert after.distance_m[0] == before.distance_m[-1]
        assert after.pass_number - before.pass_number in (0, 1)
        if after.pass_number == before.pass_number:
            assert (after.track, after.direction) == (before.track, before.direction)
            assert after.chainage_m[0] == before.chainage_m[-1]
