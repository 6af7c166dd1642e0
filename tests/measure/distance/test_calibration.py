"""The odometer's scale and creep, and the delay of GNSS, learnt without a route."""

from collections import Counter
from functools import reduce

import numpy as np
import pytest

from permway.config.settings import Settings
from permway.measure.distance.odometry import Odometry
from permway.measure.records import FrameMotion
from permway.model.measurement import FRAME_S, Fixes
from permway.model.records import Finding
from permway.model.samples import Series
from permway_sim.sensors import Gnss, Leap, Slip
from permway_sim.timetable import Move, Timetable, service, steady
from tests.support.placing import POSITION_CHANNELS, drive, line, measure

WITH_SPEED = (*POSITION_CHANNELS, "gnss_speed")
INERTIAL = ("lat", "lon", "gnss_speed", "body_x")
STOPPING = service(0, 9000, 130, [3000, 6000])


@pytest.fixture(scope="module")
def track():
    return line(9000, 60)


def odometry_of(log, frames_at_once=400):
    """The motion and the fixes."""
    odometry, motions, fixes = Odometry(Settings(), log.columns), [], []
    ends_s = np.arange(log.time_s[0] + FRAME_S, log.time_s[-1], FRAME_S)
    start = 0
    for first in range(0, len(ends_s), frames_at_once):
        batch_s = ends_s[first : first + frames_at_once]
        rows = slice(start, start := np.searchsorted(log.time_s, batch_s[-1], "right"))
        columns = {name: values[rows] for name, values in log.columns.items()}
        odometry.add(Series("log", log.time_s[rows], columns), log.time_s[0])
        motion, new_fixes, equipment = odometry.advance(batch_s, Counter())
        assert not any(isinstance(news, Finding) for news in equipment)
        motions.append(motion)
        fixes.append(new_fixes)
    return reduce(FrameMotion.followed_by, motions), reduce(Fixes.followed_by, fixes)


def drift_m(log, motion, from_m):
    """How much the distance parts from the truth beyond a chainage."""
    true_m = log.chainage_at(motion.end_s)
    return np.ptp((motion.end_m - true_m)[true_m > from_m])


@pytest.mark.parametrize("channels", [POSITION_CHANNELS, WITH_SPEED], ids=["fixes", "GNSS speed"])
@pytest.mark.parametrize("scale", [0.96, 1.04])
def test_an_odometer_4_percent_off_soon_gives_true_metres(track, channels, scale):
    log = drive(track, steady(0, 9000, 100), 1, channels=channels, scale=scale)
    motion, _ = odometry_of(log)
    assert drift_m(log, motion, 4000) < 0.005 * 5000


def test_a_true_odometer_is_left_alone_despite_spikes_leaps_and_a_slip(track):
    gnss = Gnss(spike_share=0.03, leaps=[Leap(100, 30, 30, 150)], delay_s=0.6)
    _, fixes = odometry_of(drive(track, STOPPING, 2, channels=WITH_SPEED, gnss=gnss, slips=[Slip(40, 43)]))
    assert set(fixes.calibration.scale) == {1}
    assert set(fixes.calibration.creep_per_mps2) == {0}


def test_an_error_beyond_any_wear_is_not_hidden_by_a_scale(track):
    _, fixes = odometry_of(drive(track, STOPPING, 3, channels=WITH_SPEED, scale=1.25))
    assert fixes.calibration.scale[-1] == pytest.approx(1)
    assert fixes.calibration.scale.min() > 0.95


def test_creep_is_taken_out_of_the_distance(track):
    log = drive(track, STOPPING, 4, channels=WITH_SPEED, creep_per_mps2=0.03)
    motion, _ = odometry_of(log)
    # Left in, it would be 20 m.
    assert drift_m(log, motion, 5000) < 5


@pytest.mark.parametrize("delay_s", [0, 0.2, 1.0])
def test_the_first_start_shows_the_delay_of_the_receivers_speed(track, delay_s):
    log = drive(track, STOPPING, 5, channels=WITH_SPEED, gnss=Gnss(delay_s=delay_s), creep_per_mps2=0.02)
    _, fixes = odometry_of(log)
    row = np.searchsorted(fixes.distance_m, 1000)
    error_s = fixes.calibration.speed_delay_error_s[row]
    assert abs(fixes.calibration.speed_delay_s[row] - delay_s) < 2 * error_s < 0.25


@pytest.mark.parametrize("rear_first", [False, True])
@pytest.mark.parametrize("delay_s", [0, 0.8])
def test_without_an_odometer_body_x_shows_the_delay_and_the_distance_is_corrected(track, delay_s, rear_first):
    timetable = service(0, 9000, 130, [3000, 6000], rear_first=rear_first)
    log = drive(track, timetable, 6, channels=INERTIAL, gnss=Gnss(delay_s=delay_s))
    motion, fixes = odometry_of(log)
    assert fixes.calibration.speed_delay_s[-1] == pytest.approx(delay_s, abs=0.1)
    # Left in, 0.8 s would be 29 m.
    assert drift_m(log, motion, 5000) < 7


def test_the_pipeline_gives_body_x_to_the_odometry(track):
    log = drive(track, STOPPING, 6, channels=INERTIAL, gnss=Gnss(delay_s=0.8))
    fixes = reduce(Fixes.followed_by, (step.motion.fixes for step in measure(log)))
    assert fixes.calibration.speed_delay_s[-1] == pytest.approx(0.8, abs=0.1)


def test_a_body_x_that_does_not_follow_the_train_shows_no_delay(track):
    log = drive(track, STOPPING, 7, channels=INERTIAL, gnss=Gnss(delay_s=0.8))
    log.columns["body_x"][:] = np.random.default_rng(7).normal(0, 3, len(log.time_s))
    assert np.isinf(odometry_of(log)[1].calibration.speed_delay_error_s).all()


@pytest.mark.parametrize("channels", [WITH_SPEED, INERTIAL], ids=["odometer", "body_x"])
def test_the_corrections_do_not_depend_on_how_many_frames_come_at_once(track, channels):
    options = {"gnss": Gnss(delay_s=0.7), "scale": 1.03, "creep_per_mps2": 0.03}
    log = drive(track, service(0, 2500, 100, [1200]), 8, channels=channels, **options)
    (whole, fixes), (by_frame, _) = odometry_of(log), odometry_of(log, 1)
    assert fixes.calibration.creep_per_mps2[-1] or fixes.calibration.lead_s[-1]
    np.testing.assert_allclose(by_frame.end_m, whole.end_m, atol=1e-6)


def test_without_an_odometer_the_error_covers_hard_braking_in_a_tunnel():
    timetable = Timetable(0, [Move(1900, 160, 60), Move(3000, 160)], wait_s=None, acceleration_mps2=1.1)
    log = drive(line(3000, 61, tunnels=[(1000, 2900)]), timetable, channels=WITH_SPEED[1:])
    motion, _ = odometry_of(log)
    assert np.all(np.abs(motion.end_m - log.chainage_at(motion.end_s)) < 2 * motion.distance_error_m + 100)


@pytest.mark.parametrize("after_stop_s", [-3, -2, -1, 0, 8])
@pytest.mark.parametrize("leap_m", [(18, 0), (0, 18), (-18, 0), (0, 24)])
def test_a_receiver_that_leaps_as_the_train_stops_does_not_move_it(track, after_stop_s, leap_m):
    timetable = service(0, 1000, 80, [500])
    time_s = np.arange(10, timetable.duration_s, 0.1)
    stop_s = time_s[np.argmax(timetable.motion(time_s)[1] < 0.01)]
    leap = Leap(stop_s + after_stop_s, *leap_m)
    log = drive(track, timetable, gnss=Gnss(delay_s=0.9, leaps=[leap]))
    motion, _ = odometry_of(log)
    since_stop_s = motion.end_s - log.start_s - stop_s
    assert not motion.end_mps[(since_stop_s > 0.5) & (since_stop_s < 19)].any()
