"""Joints, crossings, clipped dips and wheel flats, on a first pass."""

from dataclasses import replace

import pytest

from permway.config.settings import Settings
from permway_sim import faults
from permway_sim.defects import Dip, Joint
from permway_sim.journey import simulate
from permway_sim.sensors import Sensors
from permway_sim.surface import Corrugation, Impact, UnevenRolling, joints, welds
from permway_sim.timetable import steady
from permway_sim.track import make_track
from permway_sim.vehicle import Vehicle
from tests.support.running import run

BOXES = ("axle_left_z", "axle_right_z")
AXLES = ("speed", *BOXES)
RATES_HZ = (500, 1000, 2000)
KINDS = ("axle_impact", "track_shock", "wheel_flat")


def passed(speed_kmh=110, rate_hz=2000, vehicle=None, **on_track):
    track = make_track(1500, 71, **on_track)
    return simulate(track, steady(0, 1500, speed_kmh), Sensors(rate_hz, AXLES), vehicle or Vehicle())


def reported(log, settings=None):
    """The kind and place of every event about a blow."""
    findings = [alert.finding for alert in run(log, settings).alerts if alert.finding.kind in KINDS]
    return [(finding.kind, finding.place.chainage_m) for finding in findings]


def at(kind, chainage_m):
    return [(kind, pytest.approx(chainage_m, abs=3))]


@pytest.mark.parametrize("staggered", [True, False])
@pytest.mark.parametrize(("speed_kmh", "rate_hz"), [(80, 2000), (110, 1000), (160, 2000), (200, 500)])
def test_ordinary_joints_are_no_alert_and_no_wheel_flat(staggered, speed_kmh, rate_hz):
    assert reported(passed(speed_kmh, rate_hz, impacts=joints(300, 1400, staggered))) == []


@pytest.mark.parametrize("turns", [4, 6])
def test_rails_a_whole_number_of_turns_long_are_no_wheel_flat(turns):
    row = [Impact(10 + number * turns * 2.89, 25) for number in range(500 // turns)]
    assert reported(passed(160, impacts=row)) == []


def test_joints_in_one_rail_and_a_few_halfway_between_are_no_wheel_flat():
    row = [Impact(10 + half * 3 * 2.89, 25, "left") for half in range(170) if half % 2 == 0 or half % 14 == 1]
    assert reported(passed(150, impacts=row)) == []


@pytest.mark.parametrize("speed_kmh", range(135, 200, 10))
def test_joints_on_a_fast_train_are_no_wheel_flat(speed_kmh):
    """They strike in most frames, and their ringing often reaches into the next."""
    assert reported(passed(speed_kmh, 1000, impacts=joints(0, 1500, seed=speed_kmh))) == []


def test_a_joint_under_twice_as_hard_as_the_rest_is_no_alert_wherever_the_samples_fall():
    row = [Impact(100 + 18.3 * number, 61 if number % 25 == 12 else 31, "left") for number in range(650)]
    track = make_track(12_000, 71, impacts=row)
    assert reported(simulate(track, steady(0, 12_000, 131), Sensors(500, AXLES))) == []


def test_welds_corrugation_and_uneven_vibration_are_no_blows():
    ripples = [Corrugation(400, 900, 0.3, 10), Corrugation(1100, 1130, 0.1, 15, "right")]
    log = passed(160, impacts=welds(0, 1500, 36), corrugations=ripples, rolling=UnevenRolling(2, 20))
    assert reported(log) == []
    assert reported(passed(160, impacts=[Impact(700, 20, "left", "weld")])) == []


@pytest.mark.parametrize("speed_kmh", [60, 100, 160])
def test_a_lone_blow_on_plain_line_is_reported_at_once(speed_kmh):
    log = passed(speed_kmh, 1000, defects=[Joint(700, 400 * 100 / speed_kmh)])
    assert reported(log) == at("axle_impact", 700)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_a_joint_that_stands_out_from_its_neighbours_is_reported(rate_hz):
    log = passed(120, rate_hz, impacts=(*joints(0, 1500), Impact(705, 90, "right")))
    assert reported(log) == at("axle_impact", 705)


def test_two_lone_blows_do_not_hide_each_other():
    log = passed(impacts=[Impact(700, 50), Impact(850, 50)])
    assert reported(log) == at("axle_impact", 700) + at("axle_impact", 850)


def test_the_blows_of_a_turnout_are_ordinary():
    turnout = [Impact(670, 30), Impact(688, 30, "left"), Impact(700, 70, "left"), Impact(712, 30)]
    assert reported(passed(impacts=turnout)) == []
    assert reported(passed(impacts=[Impact(700, 70, "left"), Impact(770, 60, "right")])) == []


def test_a_row_of_very_bad_joints_is_one_alert():
    row = [replace(joint, peak_g=2.5 * joint.peak_g) for joint in joints(300, 1300)]
    assert [kind for kind, _ in reported(passed(impacts=row))] == ["axle_impact"]


def clipped_pass(track, speed_kmh, rate_hz, limit_mps2, clips, channels=AXLES):
    sensors = Sensors(rate_hz, channels)
    if clips == "before the filter":
        sensors = replace(sensors, range_g=dict.fromkeys(BOXES, limit_mps2 / 9.81))
    log = simulate(track, steady(0, 900, speed_kmh), sensors)
    for box in BOXES if clips == "in the log" else ():
        log = faults.clipped(log, box, limit=limit_mps2)
    return log


def stating(limit_mps2):
    return Settings(channels={box: {"range": limit_mps2} for box in BOXES})


@pytest.mark.parametrize("clips", ["before the filter", "in the log"])
@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("limit_mps2", [160, 392])
def test_a_crossing_that_clips_is_no_track_shock(clips, rate_hz, limit_mps2):
    track = make_track(900, 72, impacts=[Impact(400, 90, "left", "crossing")], defects=[Joint(700, 600)])
    log = clipped_pass(track, 160, rate_hz, limit_mps2, clips, (*AXLES, "bogie_z", "body_z"))
    for settings in (None, stating(limit_mps2)):
        assert not run(log, settings).findings("track_shock")


@pytest.mark.parametrize("clips", ["before the filter", "in the log"])
@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("channels", [AXLES, (*AXLES, "bogie_z")], ids=["boxes", "with a bogie"])
def test_a_deep_short_dip_that_clips_both_boxes_is_reported(clips, rate_hz, channels):
    track = make_track(900, 73, defects=[Dip(600, 28, length_m=4)])
    log = clipped_pass(track, 160, rate_hz, 80, clips, channels)
    (shock,) = run(log, stating(80)).findings("track_shock")
    assert shock.place.chainage_m == pytest.approx(600, abs=3)
    # Behind a filter, and with no range stated, clipping need not show. The level is then measured.
    unstated = [each for each in run(log).track_findings if each.kind in ("track_shock", "level_d1_peak")]
    assert any(abs(each.place.chainage_m - 600) < 3 for each in unstated)


@pytest.mark.parametrize("speed_kmh", [40, 90, 125, 160])
@pytest.mark.parametrize("impacts", [(), welds(0, 1500, 60)], ids=["smooth", "welded"])
def test_a_wheel_flat_is_the_wheels_fault_and_not_the_tracks(speed_kmh, impacts):
    log = passed(speed_kmh, 1000, Vehicle(wheel_flat_mps2=600), impacts=impacts)
    assert [kind for kind, _ in reported(log)] == ["wheel_flat"]
