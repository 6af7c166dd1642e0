"""Fixes that are stamped late, and a wheel that creeps."""

import numpy as np
import pytest

import permway
from permway.config.settings import Settings
from permway.locate.matching.path_filter import PathState
from permway.locate.travel.timing import CREEP, Belief
from permway.memory import Draft
from permway.model.earth import offsets_m
from permway_sim.defects import Dip
from permway_sim.sensors import Gnss
from permway_sim.timetable import service, steady
from tests.support.placing import (
    CHANNELS,
    POSITION_CHANNELS,
    drive,
    line,
    misses_and_errors_m,
    p95,
    place,
    places_at_once,
    route_of,
)
from tests.support.running import run

WITH_SPEED = (*POSITION_CHANNELS, "gnss_speed")
STOPPING = service(0, 9000, 140, [3000, 6000])


@pytest.fixture(scope="module")
def track():
    return line(9000, 70)


def late(delay_s, **options):
    """A good receiver, so that its wander hides nothing."""
    return Gnss(wander_m=1.0, delay_s=delay_s, **options)


@pytest.mark.parametrize("creep", [0, 0.03])
@pytest.mark.parametrize("delay_s", [0, 0.3, 1.0])
def test_with_the_receivers_speed_the_first_start_is_enough(track, delay_s, creep):
    log = drive(track, STOPPING, 1, channels=WITH_SPEED, gnss=late(delay_s), creep_per_mps2=creep)
    miss_m, error_m = misses_and_errors_m(log, route_of(track))
    assert miss_m.max() < 7
    assert error_m.max() < 6
    assert p95(place(log, route_of(track)).miss_m) < 5


def test_fixes_alone_show_the_delay_and_it_is_remembered(track):
    memory, route = Draft(), route_of(track)
    first = place(drive(track, STOPPING, 2, channels=POSITION_CHANNELS, gnss=late(0.8)), route, memory)
    assert p95(first.miss_m) < 10
    later = drive(track, steady(0, 3000, 140), 3, channels=POSITION_CHANNELS, gnss=late(0.8))
    assert misses_and_errors_m(later, route, memory)[0].max() < 7


@pytest.mark.parametrize("channels", [POSITION_CHANNELS, WITH_SPEED[1:]], ids=["steady speed", "no odometer"])
def test_a_delay_that_nothing_shows_is_in_the_stated_error(track, channels):
    timetable = (
        steady(0, 3000, 144) if "speed" in channels else service(0, 9000, 140, [1500, 3000, 4500, 6000])
    )
    log = drive(track, timetable, 4, channels=channels, gnss=late(0.6))
    miss_m, error_m = misses_and_errors_m(log, route_of(track))
    assert np.all(miss_m < 1.96 * error_m)
    placed = place(log, route_of(track))
    assert np.mean(np.abs(placed.miss_m) < 1.96 * placed.error_m) > 0.95


@pytest.mark.parametrize("learn_references", [True, False])
def test_a_defect_passed_both_ways_stays_one_defect(learn_references):
    dipped, memory = line(3000, 71).with_defects(Dip(1500, 14)), Draft()
    settings = Settings(position={"learn_references": learn_references})
    logs = [
        drive(dipped, steady(*ends_m, 144), day, day=day, gnss=late(0.5))
        for day, ends_m in enumerate([(0, 3000), (3000, 0)])
    ]
    raised = [run(log, settings, route_of(dipped), memory).findings("level_d1_peak") for log in logs]
    assert [len(findings) for findings in raised] == [1, 0]


def test_a_good_reference_shows_the_delay_at_a_steady_speed(track):
    memory, route = Draft(), route_of(track)
    place(drive(track, service(0, 3000), 5, channels=(*CHANNELS, "gnss_speed"), gnss=late(0)), route, memory)
    memory.put("learnt", f"fix-delay/{Settings().vehicle_id}", None)
    placed = place(drive(track, steady(0, 6000, 140), 6, gnss=late(0.8)), route, memory)
    assert p95(placed.miss_m[placed.between(4000, 6000)]) < 7


def test_a_changed_logger_overrules_the_remembered_delay(track):
    memory, route = Draft(), route_of(track)
    place(drive(track, STOPPING, 7, channels=WITH_SPEED, gnss=late(1.0)), route, memory)
    placed = place(drive(track, STOPPING, 8, channels=WITH_SPEED, gnss=late(0)), route, memory)
    assert p95(placed.miss_m) < 5


def test_a_speed_that_lags_the_fixes_is_found_out(track):
    log = drive(track, STOPPING, 9, channels=WITH_SPEED, gnss=late(0))
    log.columns["gnss_speed"] = drive(track, STOPPING, 9, channels=WITH_SPEED, gnss=late(1.0)).columns[
        "gnss_speed"
    ]
    placed = place(log, route_of(track))
    assert p95(placed.miss_m[placed.between(3500, 9000)]) < 7


@pytest.mark.parametrize("timetable", [STOPPING, steady(0, 3000, 144)], ids=["learnt", "unknown"])
def test_coordinates_off_the_map_allow_for_the_delay(track, timetable):
    places, true_m = places_at_once(drive(track, timetable, 10, channels=WITH_SPEED, gnss=late(0.7)), None)
    lon, lat, error_m = np.array([(each.lon, each.lat, each.position_error_m) for each in places]).T
    true_lat, true_lon, _ = track.pose(true_m)
    miss_m = np.hypot(*offsets_m(lon, lat, true_lon, true_lat))
    assert np.all(miss_m < 1.96 * error_m)
    assert (error_m.max() < 6) == (timetable is STOPPING)


def test_passes_with_a_creeping_wheel_agree_while_one_brakes(track):
    memory, route = Draft(), route_of(track)
    first = place(drive(track, steady(0, 4000, 100), 11, creep_per_mps2=0.03), route, memory)
    later = place(drive(track, service(0, 4000, 140, [2000]), 12, creep_per_mps2=0.03), route, memory)
    assert p95(later.against(first)) < 0.3


def test_the_shared_case_puts_its_dip_within_10_m_and_inside_its_error(shared_data):
    cases = shared_data.parent / "cases"
    alerts = permway.analyse(cases / "late-fixes.parquet", route=cases / "late-fixes.geojson").alerts
    (peak,) = alerts[alerts["kind"] == "level_d1_peak"].itertuples()
    assert abs(peak.chainage_m - 2570) < min(10, peak.position_error_m)


@pytest.mark.parametrize(("heard", "moved_m"), [(Belief(2.9, 0.58**2), 0), (Belief(0.0, 0.1**2), -24)])
def test_only_a_sure_delay_from_the_speeds_overturns_one_that_is_known(heard, moved_m):
    known = PathState.initial(1.0, Belief(0.8, 0.08**2), CREEP.start)
    assert known.open_to(heard, speed_mps=30).path_m == pytest.approx(moved_m)
