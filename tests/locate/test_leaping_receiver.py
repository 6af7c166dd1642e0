"""A receiver whose position leaps and stays out for a while, placed on a route."""

import numpy as np
import pytest

from permway.model.earth import offsets_m
from permway_sim.plan import Curve
from permway_sim.sensors import Gnss, Leap, Slip
from permway_sim.timetable import Move, Timetable, service
from tests.support.placing import POSITION_CHANNELS, drive, line, misses_and_errors_m, place, route_of

WITH_SPEED = (*POSITION_CHANNELS, "gnss_speed")


def leap(track, at_m, along_m, beside_m, start_s, end_s):
    """Its direction is that of the track at a chainage."""
    lat, lon, _ = track.pose(np.array([at_m - 1.0, at_m]))
    leap_m = complex(*offsets_m(lon[0], lat[0], lon[1], lat[1])) * complex(along_m, beside_m)
    return Leap(start_s, leap_m.imag, leap_m.real, end_s)


def placed_with(track, timetable, leaps, seed=13, channels=POSITION_CHANNELS, **odometer):
    """A good receiver, so that its wander hides nothing."""
    log = drive(track, timetable, seed, channels=channels, gnss=Gnss(wander_m=1.0, leaps=leaps), **odometer)
    return place(log, route_of(track))


@pytest.fixture(scope="module")
def straight():
    return line(6000, 72, curves=())


@pytest.mark.parametrize("leap_m", [-40, -12, 12, 40])
def test_a_leap_along_the_track_neither_moves_the_train_nor_turns_it(straight, leap_m):
    leaps = [leap(straight, 1, leap_m, 0, 60, 110), leap(straight, 1, leap_m, 0, 170, 230)]
    placed = placed_with(straight, Timetable(0, [Move(3000, 100, 20), Move(6000, 100)]), leaps)
    assert placed.passes == 1
    assert placed.assigned.all()
    assert np.abs(placed.miss_m).max() < 5


@pytest.mark.parametrize(
    "errors",
    [
        pytest.param([(30, 0, 3, 60)], id="as the train sets off"),
        pytest.param([(-20, 25, 5, 90)], id="beside the track as it sets off"),
        pytest.param([(25, 20, 40, 101), (-10, 40, 100, 150)], id="one begins as another ends"),
        pytest.param([(30, 15, -1, 45)], id="from the first fix"),
    ],
)
def test_the_train_stays_on_its_track_and_in_its_place(straight, errors):
    placed = placed_with(straight, service(0, 6000, 100), [leap(straight, 1, *each) for each in errors])
    later = placed.between(1200, 6000)
    assert placed.assigned[later].all()
    assert np.abs(placed.miss_m[later]).max() < 8


def test_a_receiver_that_starts_a_little_beside_the_track_is_followed_once_it_leaps_onto_it(straight):
    placed = placed_with(straight, service(0, 6000, 100), [leap(straight, 1, 30, 11.5, -1, 45)])
    assert np.abs(placed.miss_m[placed.between(1200, 6000)]).max() < 8


def leaving_a_tunnel(along_m, beside_m, lasts_s, curves=(), start_s=125):
    """At 144 km/h, with a receiver that leaps unseen. The train is out of the tunnel at 136 s."""
    track = line(12_000, 73, curves=curves, tunnels=[(3000, 4000)])
    leaps = [leap(track, 4000, along_m, beside_m, start_s, 136 + lasts_s)]
    return placed_with(track, service(0, 12_000, 144), leaps, 14, WITH_SPEED)


def test_a_receiver_that_comes_out_of_a_tunnel_beside_the_track_does_not_move_the_train():
    # Beyond the curve, the same offset lies along the track.
    placed = leaving_a_tunnel(0, 40, 100, [Curve(4300, 1500, 1000, transition_m=100)])
    assert set(placed.track) == {"main"}
    assert np.abs(placed.miss_m).max() < 10


@pytest.mark.parametrize("along_m", [-35, 25])
def test_one_that_comes_out_along_the_track_widens_the_error_and_is_followed_back(along_m):
    placed = leaving_a_tunnel(along_m, 0, 60)
    assert np.mean(np.abs(placed.miss_m) < 3 * placed.error_m) > 0.97
    after = placed.between(10_500, 12_000)
    assert np.abs(placed.miss_m[after]).max() < 10
    assert placed.error_m[after].max() < 6


@pytest.mark.parametrize("start_s", [125, 133.5, 134.5, 135.5, 136.5, 137.5, 138.5])
def test_one_that_is_out_both_ways_around_the_portal_does_not_move_the_train(start_s):
    placed = leaving_a_tunnel(25, 10, 60, start_s=start_s)
    assert set(placed.track) == {"main"}
    assert np.abs(placed.miss_m).max() < 10


@pytest.mark.parametrize("late_s", [0.0, 0.5, 1.0])
def test_a_wheel_that_slips_at_the_portal_keeps_its_scale_through_the_tunnel(late_s):
    """The last fix comes while the speed is the receiver's."""
    track = line(9000, 73, curves=(), tunnels=[(5000, 7000)])
    timetable = service(0, 9000, 144)
    portal_s = drive(track, timetable, channels=("speed",)).elapsed_at(5000)
    slips = [Slip(portal_s + late_s - 4.5, portal_s + late_s, 0.2)]
    log = drive(track, timetable, 14, channels=WITH_SPEED, gnss=Gnss(wander_m=1.0), scale=0.975, slips=slips)
    assert misses_and_errors_m(log, route_of(track))[0].max() < 8
