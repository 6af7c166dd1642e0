"""Real sensors on real railway: each effect leaves the level right, its error honest and the alerts quiet."""

import numpy as np
import pytest

from permway.config.settings import Settings
from permway.memory import Draft
from permway.model.records import Status
from permway.pipeline import Pipeline
from permway_sim import faults
from permway_sim.defects import Dip
from permway_sim.floor import Engine
from permway_sim.in_service import EFFECTS, usual_journey
from permway_sim.journey import simulate
from permway_sim.plan import Curve
from permway_sim.sensors import Sensors, Tilt
from permway_sim.surface import Impact, joints
from permway_sim.timetable import Move, Timetable, service, steady, wandering
from permway_sim.track import make_track
from permway_sim.vehicle import Vehicle
from tests.support.journeys import blocks, random_cuts
from tests.support.running import level_errors_mm, measured_share, p95, run

BOXES = ("axle_left_z", "axle_right_z")
AXLES = ("speed", *BOXES)


def deviation_sigmas(outcome, log):
    """Each measured segment's error, in stated errors. The log must start at chainage 0."""
    measured = [segment for segment in outcome.segments if segment.status == Status.MEASURED]
    return np.array(
        [(each.sd_mm - log.line.true_sd_mm(each.start_m, each.end_m)) / each.sd_error_mm for each in measured]
    )


def held_share(outcome, log):
    sigmas = np.abs(level_errors_mm(outcome, log) / outcome.profile["d1_error_mm"])
    return np.mean(sigmas[np.isfinite(sigmas)] < 1.96)


def last_noise(log, settings=None):
    pipeline = Pipeline(settings or Settings(), log.columns, None, Draft())
    for block in blocks(log, block_s=60):
        pipeline.feed(block)
    return pipeline.finish().noise


def noisy_boxes(ug_per_rthz):
    return Sensors(channels=AXLES, noise_ug_per_rthz=dict.fromkeys(BOXES, ug_per_rthz))


@pytest.mark.parametrize("ug_per_rthz", [25, 300, 3000])
def test_noise_is_measured_at_a_stand(ug_per_rthz):
    log = simulate(make_track(1000, 81), service(0, 1000, 80), noisy_boxes(ug_per_rthz), seed=81)
    floor = last_noise(log)["axle_left_z"]
    assert floor.measured
    assert floor.ug_per_rthz == pytest.approx(ug_per_rthz, rel=0.2)


@pytest.mark.parametrize(("left", "right"), [(2000, 2000), (2500, 100)])
def test_noise_is_measured_for_each_box_without_a_stand(left, right):
    sensors = Sensors(channels=AXLES, noise_ug_per_rthz=dict(zip(BOXES, (left, right), strict=True)))
    floors = last_noise(simulate(make_track(3000, 82, roughness=0.4), steady(0, 3000, 70), sensors, seed=82))
    assert floors["axle_left_z"].ug_per_rthz == pytest.approx(left, rel=0.2)
    assert floors["axle_right_z"].ug_per_rthz < max(1.2 * right, 0.45 * left)


def test_track_is_not_taken_for_noise():
    log = simulate(make_track(3000, 83, roughness=1.5), wandering(0, 3000, 25, 140, 83), noisy_boxes(100))
    assert last_noise(log)["axle_left_z"].ug_per_rthz < 250


def test_a_cheap_sensor_is_no_fault_and_its_noise_is_not_published_as_track():
    log = simulate(make_track(6000, 84, roughness=0.25), steady(0, 6000, 65), noisy_boxes(2000), seed=84)
    outcome = run(log)
    sigmas = deviation_sigmas(outcome, log)
    assert not outcome.alerts
    assert len(sigmas) >= 58
    assert np.mean(np.abs(sigmas) < 1.96) > 0.9
    true_mm = np.mean([log.line.true_sd_mm(start_m, start_m + 100) for start_m in range(100, 5900, 100)])
    assert np.mean([each.sd_mm for each in outcome.segments[1:59]]) == pytest.approx(true_mm, abs=0.1)
    assert 0.9 < held_share(outcome, log) < 0.99


def test_noise_sets_the_lowest_speed_and_invents_no_defect_below_it():
    track = make_track(2500, 85, defects=[Dip(2000, 14)])
    log = simulate(track, Timetable(0, [Move(800, 25), Move(2500, 90)]), noisy_boxes(3000), seed=85)
    outcome, lowest_kmh = run(log), last_noise(log)["axle_left_z"].lowest_speed_kmh
    assert [round(dip.place.chainage_m, -1) for dip in outcome.findings("level_d1_peak")] == [2000]
    assert {segment.status for segment in outcome.segments[:7]} == {Status.TOO_SLOW}
    measured_kmh = 3.6 * outcome.profile["speed_mps"][np.isfinite(outcome.profile["d1_mm"])]
    assert measured_kmh.min() == pytest.approx(lowest_kmh, rel=0.2)
    assert not outcome.faults


@pytest.mark.parametrize(("stated_hz", "true_share"), [(0.5, 1.0), (0.5, 0.85), (1.0, 1.1)])
def test_an_ac_coupling_is_undone_and_its_tolerance_is_in_the_error(stated_hz, true_share):
    sensors = Sensors(
        channels=AXLES,
        ac_corner_hz=dict.fromkeys(BOXES, stated_hz * true_share),
        offset_mps2=dict.fromkeys(BOXES, 1.1),
    )
    track = make_track(5000, 86, roughness=0.6, defects=[Dip(600, 15), Dip(3500, 12, "left")])
    log = simulate(track, Timetable(0, [Move(1200, 35), Move(2000, 70, 15), Move(5000, 110, 5)]), sensors)
    outcome = run(log, Settings(channels={name: {"low_corner_hz": stated_hz} for name in BOXES}))
    assert measured_share(level_errors_mm(outcome, log, low_kmh=30)) > 0.99
    assert p95(level_errors_mm(outcome, log, low_kmh=60)) < 0.1
    assert [dip.value for dip in outcome.findings("level_d1_peak")] == pytest.approx([15, 12], rel=0.08)
    assert held_share(outcome, log) > 0.9
    assert not outcome.faults


@pytest.mark.parametrize("tilt", [Tilt(30, 0), Tilt(0, -30)])
def test_a_sensor_far_off_the_vertical_is_corrected_and_named(tilt):
    track = make_track(3000, 87, defects=[Dip(1500, 11, "left")])
    log = simulate(track, service(0, 3000, 100), Sensors(channels=AXLES, tilt={"axle_left": tilt}))
    outcome = run(log)
    (dip,), (fault,) = outcome.findings("level_d1_peak"), outcome.findings("sensor_")
    assert dip.value == pytest.approx(11, rel=0.06)
    assert (fault.kind, fault.subject) == ("sensor_tilted", "axle_left_z")
    # The first minute is all acceleration, which a pitched sensor feels.
    assert fault.value == pytest.approx(30, abs=4)
    assert np.mean(np.abs(deviation_sigmas(outcome, log)) < 1.96) > 0.9


def test_a_rolled_body_sensor_gives_no_steady_lateral_alert():
    sensors = Sensors(channels=("speed", "body_y", "body_z"), tilt={"body": Tilt(0, 30)})
    outcome = run(simulate(make_track(2000, 88), steady(0, 2000, 100), sensors))
    assert outcome.faults == {("sensor_tilted", "body_y"), ("sensor_tilted", "body_z")}
    assert not outcome.track_findings


@pytest.mark.parametrize("stop_m", [1020, 1060, 1200])
@pytest.mark.parametrize("pitch_deg", [0, 3])
def test_a_stop_on_cant_or_with_a_leaning_sensor_is_no_defect(stop_m, pitch_deg):
    track = make_track(2000, 89, curves=[Curve(1000, 600, 600, 150, transition_m=75)], cant_felt=True)
    sensors = Sensors(
        channels=AXLES, tilt={"axle_left": Tilt(pitch_deg, 0), "axle_right": Tilt(-pitch_deg, 0)}
    )
    log = simulate(track, service(0, 2000, 80, [stop_m]), sensors)
    outcome = run(log)
    errors_mm = level_errors_mm(outcome, log)
    assert not outcome.findings("level_d1_peak")
    assert not outcome.faults
    assert np.nanmax(np.abs(errors_mm)) < 1.2
    assert measured_share(errors_mm) > 0.92


def test_a_dip_near_such_a_stop_is_still_found():
    track = make_track(1500, 90, defects=[Dip(975, 14)])
    sensors = Sensors(channels=AXLES, tilt=dict.fromkeys(("axle_left", "axle_right"), Tilt(3, 0)))
    (dip,) = run(simulate(track, service(0, 1500, 80, [1000]), sensors)).findings("level_d1_peak")
    assert (dip.value, dip.place.chainage_m) == pytest.approx((14, 975), abs=1.5)


def test_a_crossing_that_overloads_a_box_unseen_is_no_dip_and_no_fault():
    crossings = [Impact(at_m, 90, "left") for at_m in range(300, 2900, 350)]
    track = make_track(3000, 91, defects=[Dip(1350, 16, "left")], impacts=crossings)
    log = simulate(track, steady(0, 3000, 140), Sensors(channels=AXLES, range_g=dict.fromkeys(BOXES, 40)))
    outcome = run(log)
    assert [round(dip.place.chainage_m, -1) for dip in outcome.findings("level_d1_peak")] == [1350]
    assert not outcome.faults
    assert held_share(outcome, log) > 0.85


def test_a_dip_just_after_a_crossing_that_overloads_the_other_box_is_graded_no_higher_than_it_is():
    """That box is then nearly too unsure to correct for the other lying outboard."""
    places_m = range(300, 12_300, 300)
    dips = [Dip(at_m, 20.5, "right") for at_m in places_m]
    crossings = [Impact(at_m - 14 - 0.25 * number, 90, "left") for number, at_m in enumerate(places_m)]
    track = make_track(12_500, 91, roughness=0.3, defects=dips, impacts=crossings)
    log = simulate(track, steady(0, 12_500, 83), Sensors(channels=AXLES, range_g=dict.fromkeys(BOXES, 40)))
    peaks = run(log).findings("level_d1_peak")
    assert len(peaks) == len(dips)
    assert max(peak.graded_value or peak.value for peak in peaks) < 23


@pytest.mark.parametrize("channels", [AXLES, (*AXLES, "bogie_z")], ids=["boxes", "with bogie"])
@pytest.mark.parametrize("depth_mm", [10, 25])
@pytest.mark.parametrize("blows", ["joints", "crossings"])
def test_a_long_dip_in_one_rail_is_not_taken_for_a_kink_from_the_blows_near_it(blows, depth_mm, channels):
    dips = [Dip(at_m, depth_mm, "left", 9) for at_m in range(300, 3800, 313)]
    crossings = [Impact(dip.chainage_m + 4 + 2 * number, 70, "left") for number, dip in enumerate(dips)]
    track = make_track(4000, 94, defects=dips, impacts=joints(0, 4000) if blows == "joints" else crossings)
    log = simulate(track, steady(0, 4000, 150), Sensors(channels=channels))
    outcome = run(log)
    assert len(outcome.findings("level_d1_peak")) == len(dips)
    assert measured_share(level_errors_mm(outcome, log)) > 0.98


def test_a_deep_dip_in_one_rail_on_a_cant_ramp_blames_no_box():
    curves = [
        Curve(start_m, 400, -1700, 150, 65, outer_rail_raised=True) for start_m in range(400, 5000, 700)
    ]
    dips = [Dip(curve.start_m + 2 * number + 22, 26, "right", 11) for number, curve in enumerate(curves)]
    track = make_track(5400, 95, defects=dips, curves=curves, cant_felt=True)
    log = simulate(track, service(0, 5400, 140))
    outcome = run(log)
    assert not outcome.faults
    assert measured_share(outcome.profile["d1_right_mm"]) > 0.98


def test_a_segment_keeps_the_dip_in_a_rail_whose_box_a_crossing_overloads_further_on():
    places_m = range(330, 2900, 400)
    dips = [Dip(at_m, 20, "left") for at_m in places_m]
    crossings = [Impact(at_m + 50, 90, "left") for at_m in places_m]
    track = make_track(3000, 96, defects=dips, impacts=crossings)
    log = simulate(track, steady(0, 3000, 140), Sensors(channels=AXLES, range_g=dict.fromkeys(BOXES, 40)))
    segments = [each for each in run(log).segments if each.start_m + 30 in places_m]
    assert min(each.coverage for each in segments) < 0.9
    for each in segments:
        assert each.sd_mm == pytest.approx(track.true_sd_mm(each.start_m, each.end_m), rel=0.1)
        assert each.peak_mm == pytest.approx(20, rel=0.1)


def test_clipping_at_crossings_is_no_fault_of_the_sensor():
    track = make_track(2000, 92, impacts=[Impact(at_m, 70, "both") for at_m in (500, 520, 1400)])
    log = simulate(track, steady(0, 2000, 110), Sensors(2000, AXLES))
    outcome = run(faults.clipped(faults.clipped(log, BOXES[0], limit=392), BOXES[1], limit=392))
    assert not outcome.faults
    assert not outcome.findings("level_")


@pytest.mark.parametrize("seed", range(3))
def test_a_logger_without_an_anti_alias_filter_invents_no_defect(seed):
    timetable = Timetable(0, [Move(200, 12), Move(1200, 60, 10), Move(1500, 20, 5)])
    log = simulate(
        make_track(1500, 93), timetable, Sensors(125, AXLES, anti_alias=False, vibration=0.3), seed=seed
    )
    outcome = run(log)
    assert not outcome.track_findings
    assert (np.abs(deviation_sigmas(outcome, log)) < 3).all()


@pytest.mark.parametrize(
    "vehicle", [Vehicle(engine=Engine(0.4)), Vehicle(floor_mps2_per_rthz=0.04)], ids=["engine", "rough tram"]
)
def test_a_floor_that_shakes_is_no_fault_and_keeps_its_ride(vehicle):
    sensors = Sensors(channels=("speed", "body_x", "body_y", "body_z"))
    outcome = run(simulate(make_track(3000, 94), service(0, 3000, 70, [1500]), sensors, vehicle))
    assert not outcome.faults
    assert sum(section.z_rms_mps2 is not None for section in outcome.ride) >= 29


def test_a_log_that_starts_at_speed_has_no_sensor_fault():
    outcome = run(simulate(make_track(600, 95), steady(0, 600, 120), Sensors(channels=AXLES)))
    assert outcome.segments[0].status == Status.PARTIAL


@pytest.mark.parametrize("channel", ["body_x", "yaw_rate", "force_left_y"])
def test_any_frozen_channel_is_a_fault(channel):
    log = simulate(make_track(1500, 96), steady(0, 1500, 90), Sensors(channels=(*AXLES, channel)))
    assert not run(log).faults
    assert run(faults.stuck(log, channel, 15, 45)).faults == {("sensor_stuck", channel)}


def test_all_effects_together():
    held = []
    for seed in range(1, 7):
        journey = usual_journey(seed, EFFECTS, length_m=6000, defects=[Dip(1300, 12, "left"), Dip(4100, 20)])
        outcome = run(journey.log, Settings(channels=journey.channels))
        places_m = [float(journey.log.chainage_at(dip.time_s)) for dip in outcome.findings("level_d1_peak")]
        assert places_m == pytest.approx([1300, 4100], abs=3)
        assert not outcome.faults
        held.append(held_share(outcome, journey.log))
    # One sensor's corner or tilt is wrong throughout its journey, so only the fleet can hold 95 %.
    assert 0.9 < np.mean(held) < 0.99


@pytest.mark.parametrize("seed", [1, 4])
def test_block_boundaries_change_nothing_in_service(seed):
    journey = usual_journey(seed, EFFECTS, length_m=2500, defects=[Dip(1300, 12)])
    settings, log = Settings(channels=journey.channels), journey.log
    whole, cut = run(log, settings, cuts=[]), run(log, settings, cuts=random_cuts(log, 400, seed))
    for name, values in whole.profile.items():
        np.testing.assert_allclose(cut.profile[name], values, rtol=2e-3, atol=2e-3, err_msg=name)
    assert sorted(each.id for each in cut.alerts) == sorted(each.id for each in whole.alerts)
