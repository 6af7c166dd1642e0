from dataclasses import replace

import numpy as np
import pytest

from permway.memory import Draft
from permway_sim.journey import DEFAULT_START_S, simulate
from permway_sim.plan import Curve
from permway_sim.sensors import Sensors
from permway_sim.timetable import service, steady
from permway_sim.track import make_track
from permway_sim.vehicle import Hunting, Vehicle
from permway_sim.waves import window
from tests.support.running import route_of, run

SENSORS = Sensors(channels=["speed", "lat", "lon", "body_y", "body_z", "bogie_y"])
TRACK = make_track(3000, 7)


def kinds(outcome):
    return [finding.kind for finding in outcome.findings(("ride_", "vehicle_"))]


def rough(channel, amplitude, start_m, end_m, day=0):
    log = simulate(TRACK, steady(0, 3000, 100), SENSORS, start_s=DEFAULT_START_S + day * 86_400, seed=day)
    envelope = window(log.chainage_at(log.time_s), start_m, end_m, 10)
    added = amplitude * envelope * np.sin(2 * np.pi * 2 * (log.time_s - log.start_s))
    return replace(log, columns=log.columns | {channel: log.columns[channel] + added})


@pytest.mark.parametrize(
    ("channel", "amplitude", "end_m", "kind"),
    [
        ("body_y", 2.9, 1125, "ride_y_max"),
        ("body_z", 3.0, 1125, "ride_z_max"),
        ("body_y", 1.1, 1700, "ride_y_rms"),
        ("body_z", 1.5, 1700, "ride_z_rms"),
    ],
)
def test_a_rough_place_is_one_alert_of_its_kind_at_that_place(channel, amplitude, end_m, kind):
    outcome = run(rough(channel, amplitude, 1100, end_m), route=route_of(TRACK))
    (finding,) = outcome.findings(kind)
    assert 1090 < finding.place.chainage_m < end_m + 15
    assert not outcome.findings("vehicle_")


def test_a_ride_alert_clears_after_two_good_passes():
    memory, route = Draft(), route_of(TRACK)
    outcomes = [
        run(rough("body_z", size, 1100, 1125, day), route=route, memory=memory)
        for day, size in enumerate([3, 0, 0])
    ]
    assert [[a.event for a in o.alerts if a.finding.kind == "ride_z_max"] for o in outcomes] == [
        ["raised"],
        [],
        ["cleared"],
    ]


def test_a_curve_taken_too_fast_is_one_alert_of_each_steady_kind():
    track = make_track(3000, 8, curves=[Curve(800, 1500, 500, 60, 150)])
    outcome = run(simulate(track, steady(0, 3000, 115), SENSORS), route=route_of(track))
    assert sorted(kinds(outcome)) == ["ride_cant_deficiency", "ride_y_qst"]


def test_a_healthy_coach_on_poor_track_raises_nothing():
    track = make_track(10_000, 9, roughness=1.64)
    assert kinds(run(simulate(track, service(0, 10_000, 160, [4000]), SENSORS), route=route_of(track))) == []


def test_hunting_is_one_vehicle_alert_that_clears_when_it_stops():
    track = make_track(10_000, 10)
    log = simulate(track, steady(0, 10_000, 150), SENSORS, Vehicle(hunting=Hunting(30, 120, 12)))
    outcome = run(log, route=route_of(track))
    assert kinds(outcome) == ["vehicle_hunting"]
    assert [finding.kind for finding in outcome.findings("vehicle_", "cleared")] == ["vehicle_hunting"]


@pytest.mark.parametrize("seed", range(20, 24))
def test_failed_dampers_are_one_vehicle_alert(seed):
    track = make_track(12_000, seed, roughness=1.64)
    log = simulate(
        track, service(0, 12_000, 150, [7000]), SENSORS, Vehicle().with_failed_dampers(), seed=seed
    )
    assert kinds(run(log, route=route_of(track))) == ["vehicle_ride"]
