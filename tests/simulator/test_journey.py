import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.interpolate import CubicSpline
from scipy.signal import welch

from permway_sim import faults
from permway_sim.defects import Joint
from permway_sim.journey import simulate
from permway_sim.plan import Curve
from permway_sim.sensors import ALL_CHANNELS, Gnss, Odometer, Sensors
from permway_sim.timetable import Move, Timetable, service, steady, wandering
from permway_sim.track import make_track
from permway_sim.vehicle import Vehicle
from permway_sim.waves import in_band

PERFECT = Sensors(channels=ALL_CHANNELS, noise=0, vibration=0, bias=0, gravity=False)
TRACK = make_track(2000, 5)


def band_rms(values, rate_hz, low_hz, high_hz):
    frequency_hz, power = welch(values, rate_hz, nperseg=2 * rate_hz)
    return np.sqrt(power[(frequency_hz >= low_hz) & (frequency_hz < high_hz)].sum() / 2)


@pytest.mark.parametrize(("from_m", "to_m", "rail"), [(0, 2000, "d1_left_mm"), (2000, 0, "d1_right_mm")])
def test_axle_acceleration_integrates_to_the_true_rail_at_varying_speed(from_m, to_m, rail):
    log = simulate(TRACK, wandering(from_m, to_m, 40, 140), PERFECT)
    left, right = (log.columns[f"axle_{side}_z"].astype(float) for side in ("left", "right"))
    at_contact = (left + right) / 2 + (left - right) / 2 * 1.5 / 2.0
    omega = 2 * np.pi * np.fft.rfftfreq(len(left), 1 / log.rate_hz)
    height_mm = 1000 * np.fft.irfft(np.append(0, np.fft.rfft(at_contact)[1:] / -(omega[1:] ** 2)), len(left))
    order = np.argsort(log.chainage_at(log.time_s))
    grid_m = TRACK.truth["chainage_m"]
    level_mm = CubicSpline(log.chainage_at(log.time_s)[order], height_mm[order])(grid_m)
    fade = np.sin(np.pi / 2 * np.clip(np.minimum(grid_m, 2000 - grid_m) / 300, 0, 1)) ** 2
    error_mm = in_band((level_mm * fade)[:8000], "D1") - TRACK.truth[rail][:8000]
    assert np.percentile(np.abs(error_mm[2000:6000]), 95) < 0.005


def test_a_timetable_stops_and_reverses_where_it_says():
    timetable = Timetable(100, [Move(900, 80, 10), Move(1500, 60), Move(400, 40, 5)])
    time_s = np.arange(0, timetable.duration_s, 0.01)
    chainage_m, speed_mps, acceleration = timetable.motion(time_s)
    assert (chainage_m[0], chainage_m.max(), chainage_m[-1]) == pytest.approx((100, 1500, 400), abs=0.1)
    assert speed_mps.max() <= 80 / 3.6 + 1e-6
    assert np.gradient(speed_mps, time_s) == pytest.approx(acceleration, abs=0.01)
    sensors = Sensors(channels=["speed"], odometer=Odometer(scale=1.02, signed=True))
    speed = simulate(TRACK, timetable, sensors).columns["speed"]
    assert speed.sum() / 500 == pytest.approx(1.02 * 300, abs=1)


@pytest.mark.parametrize(("from_m", "to_m", "side"), [(0, 2000, 1), (2000, 0, -1)])
def test_a_canted_curve_is_felt_as_its_unbalanced_acceleration(from_m, to_m, side):
    track = make_track(2000, roughness=0, curves=[Curve(400, 1200, 600, 100)])
    log = simulate(track, steady(from_m, to_m, 108), PERFECT)
    middle = {name: values[len(values) // 2] * side for name, values in log.columns.items()}
    unbalanced = 30**2 / 600 - 9.80665 * 100 / 1500
    assert middle["bogie_y"] == pytest.approx(unbalanced, rel=0.01)
    assert 1.05 < middle["body_y"] / unbalanced < 1.25
    assert middle["yaw_rate"] == pytest.approx(30 / 600, rel=0.01)


def test_spectra_resemble_the_reference_run(shared_data):
    reference = pq.read_table(shared_data / "reference-run" / "pass-1.parquet")
    fast = reference["speed"].to_numpy() > 30
    log = simulate(make_track(4000, 6, roughness=1), steady(0, 4000, 126), Sensors(1000))
    for channel, band in [
        ("axle_left_z", (2, 10)),
        ("axle_left_z", (80, 400)),
        ("bogie_z", (2, 20)),
        ("body_z", (0.5, 10)),
    ]:
        expected = band_rms(reference[channel].to_numpy()[fast], 1000, *band)
        assert band_rms(log.columns[channel], 1000, *band) == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("rate_hz", [50, 20_000])
def test_the_rate_changes_nothing_in_the_band_it_carries(rate_hz):
    def rms(rate):
        sensors = Sensors(rate, ["axle_left_z"])
        return band_rms(simulate(TRACK, steady(0, 1000, 120), sensors).columns["axle_left_z"], rate, 1, 15)

    assert rms(rate_hz) == pytest.approx(rms(500), rel=0.02)


def test_noise_at_rest_has_its_stated_density_on_top_of_gravity():
    timetable = Timetable(0, [Move(10, 20, 1)], wait_s=30)
    values = simulate(TRACK, timetable, Sensors(noise_ug_per_rthz={"body_z": 300})).columns["body_z"][:14_000]
    assert values.std() == pytest.approx(300e-6 * 9.80665 * 250**0.5, rel=0.03)
    assert values.mean() == pytest.approx(9.81, abs=0.25)


def test_a_joint_strikes_its_own_side_and_reaches_the_bogie():
    log = simulate(
        make_track(600, roughness=0, defects=[Joint(300, 200, "left")]), steady(0, 600, 100), PERFECT
    )
    peak = {name: np.abs(values).max() for name, values in log.columns.items()}
    assert peak["axle_left_z"] == pytest.approx(200 * (1 + 2 / 1.5) / 2, rel=0.1)
    assert peak["axle_right_z"] < 50
    assert peak["bogie_z"] > 1.5
    assert log.chainage_at(log.time_s[np.abs(log.columns["axle_left_z"]).argmax()]) == pytest.approx(
        300, abs=0.3
    )


def test_an_out_of_round_wheel_repeats_once_a_turn():
    vehicle = Vehicle(wheel_diameter_m=0.85, out_of_round_mm=0.3)
    log = simulate(make_track(1000, roughness=0), steady(0, 1000, 72), PERFECT, vehicle)
    frequency_hz, power = welch(log.columns["axle_left_z"], 500, nperseg=10_000)
    assert frequency_hz[power[frequency_hz < 10].argmax()] == pytest.approx(20 / (np.pi * 0.85), abs=0.05)


def test_gnss_wanders_and_is_lost_in_a_tunnel():
    track = make_track(20_000, tunnels=[(5000, 7000)])
    log = simulate(track, steady(0, 20_000, 60), Sensors(50, ["lat"], gnss=Gnss(wander_time_s=5)))
    fixed = np.isfinite(log.columns["lat"])
    chainage_m = log.chainage_at(log.time_s[fixed])
    assert np.diff(chainage_m).max() == pytest.approx(2000, abs=35)
    assert ((log.columns["lat"][fixed] - track.pose(chainage_m)[0]) * 111_270).std() == pytest.approx(
        3, rel=0.2
    )


def test_a_channel_does_not_depend_on_the_others():
    whole = simulate(TRACK, service(0, 500), Sensors(channels=ALL_CHANNELS))
    alone = simulate(TRACK, service(0, 500), Sensors(channels=["body_y"]))
    assert np.array_equal(whole.columns["body_y"], alone.columns["body_y"])


@pytest.mark.parametrize(
    "fault", ["clipped", "stuck", "dead", "noisy", "spiking", "bias_step", "nans", "upside_down"]
)
def test_a_fault_changes_only_its_channel_and_time(fault):
    log = simulate(TRACK, steady(0, 1000, 120), Sensors(channels=["axle_left_z", "body_z"]))
    damaged = getattr(faults, fault)(log, "axle_left_z", 10, 20)
    changed_s = log.time_s[damaged.columns["axle_left_z"] != log.columns["axle_left_z"]] - log.start_s
    assert 10 <= changed_s.min() < changed_s.max() < 20
    assert np.array_equal(damaged.columns["body_z"], log.columns["body_z"])
