import pytest

from permway.locate.travel.leaps import LeapFollower

SPEED_MPS = 18.0


def offset_m(follower):
    return sum(leap.move_m for leap in follower.leaps)


def offset_after(errors_m, rolled_m=None):
    """A fix each second on a straight line to the east, each off by its error. None is no fix."""
    follower, last = LeapFollower(), None
    for time_s, error_m in enumerate(errors_m):
        if error_m is not None:
            place_m = SPEED_MPS * time_s + error_m
            if last:
                waited_s = time_s - last[0]
                rolled = (rolled_m or {}).get(time_s, SPEED_MPS * waited_s)
                follower.follow(time_s, waited_s, place_m - last[1], rolled, jitter_m=0.3)
            last = time_s, place_m
    return offset_m(follower)


@pytest.mark.parametrize("spike_at", [8, 9, 10, 11, 12])
@pytest.mark.parametrize("spike_m", [60 - 30j, -90j, -70])
def test_a_spike_beside_a_leap_does_not_hide_it(spike_at, spike_m):
    errors_m = [0j] * 10 + [33 + 7j] * 10
    errors_m[spike_at] += spike_m
    assert offset_after(errors_m) == pytest.approx(33 + 7j, abs=1)


@pytest.mark.parametrize("spike_at", [20, 21, 22])
def test_a_spike_among_the_first_fixes_after_a_tunnel_leaves_no_offset(spike_at):
    errors_m = [0j] * 10 + [None] * 10 + [0j] * 10
    errors_m[spike_at] = -15 + 10j
    assert offset_after(errors_m) == 0


@pytest.mark.parametrize("rolled_m", [{10: 23, 11: 30}, {10: 10, 11: 10, 12: 10, 13: 10, 14: 12}])
def test_a_slipping_wheel_is_no_leap(rolled_m):
    assert offset_after([0j] * 20, rolled_m) == 0


def test_a_spike_at_walking_pace_leaves_no_offset():
    """There the course is unknown, so the spike's two leaps differ by the train's own travel."""
    follower = LeapFollower()
    moves_m = [18] * 5 + [0] * 30 + [4.5 + 200j, 4.5 - 200j, 4.5]
    for time_s, moved_m in enumerate(moves_m):
        follower.follow(time_s, 1, moved_m, moved_m.real, jitter_m=0.3)
    assert offset_m(follower) == 0
