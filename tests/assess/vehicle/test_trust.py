"""A wrong model is not trusted, and what is unsure is stated."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import pytest

from permway.assess.vehicle import learner
from permway.assess.vehicle.checking import check
from permway.assess.vehicle.knowledge import stored_knowledge
from permway.assess.vehicle.sites import Site
from permway.config.settings import Settings
from permway.model.records import Status
from permway.uplink.messages import Batch
from permway_sim import faults
from permway_sim.defects import Dip
from permway_sim.journey import simulate
from permway_sim.rolling_stock import CARS, Car
from permway_sim.sensors import Sensors
from permway_sim.timetable import steady
from permway_sim.track import make_track
from tests.support.cab_runs import Shuttle, sd_errors, with_reference
from tests.support.running import level_errors_mm, run

TRACK = make_track(3000, 72, roughness=0.9)


def known(shuttle):
    (knowledge,) = stored_knowledge(shuttle.memory).values()
    return knowledge


def sites_of(shuttle):
    return [Site.decode(shuttle.memory.get("learnt", key)) for key in known(shuttle).site_keys]


@pytest.fixture(scope="module")
def flexible():
    shuttle = Shuttle(TRACK, CARS["flexible"].far_off(700101))
    shuttle.memory = with_reference(TRACK)
    return shuttle, shuttle.run(100)


def test_one_pass_over_a_reference_finds_the_pivots_of_a_flexible_coach(flexible):
    shuttle = flexible[0].fork()
    assert known(shuttle).confirmed
    assert known(shuttle).model["pivot_spacing_m"] == pytest.approx(19, abs=0.3)
    assert np.median(sd_errors(shuttle.run(125), TRACK)) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(("gain", "passes"), [(1.0, True), (0.85, False), (1.15, False)])
def test_the_check_holds_the_deviation_against_the_reference(flexible, gain, passes):
    shuttle, knowledge = flexible[0], known(flexible[0])
    result = check(sites_of(shuttle), "body", knowledge.model, knowledge.wear_at, gain * knowledge.gain)
    assert result.passed == passes
    assert gain * result.correction == pytest.approx(1, abs=0.05)


def test_an_estimate_states_the_error_of_an_unknown_vehicle(flexible):
    measured = [each for each in flexible[1].segments if each.sd_mm]
    assert min(each.sd_error_mm / each.sd_mm for each in measured) > 0.4


def test_models_that_fit_alike_withhold_trust_until_the_sensors_place_is_stated(monkeypatch):
    monkeypatch.setattr(learner, "_WORST_SPREAD", 0.08)
    placed = Settings(
        vehicle={"suspension": {"wheelbase_m": 1.8, "pivot_spacing_m": 8.5}},
        channels={"body_z": {"position_m": 0.6}},
    )
    unknown, stated = (Shuttle(TRACK, CARS["tram"], settings=each) for each in (None, placed))
    for speed_kmh in (35, 58, 45):
        unknown.run(speed_kmh), stated.run(speed_kmh)
    assert (known(unknown).confirmed, known(unknown).brief) == (False, "estimated: several models fit")
    assert (known(stated).confirmed, known(stated).spread) == (True, 0)
    assert np.median(np.abs(sd_errors(stated.run(50), TRACK))) < 0.08


@dataclass(frozen=True)
class Tram(Car):
    bodies: int = 3

    @property
    def axles_behind_m(self):
        pivots_m = self.pivot_spacing_m * np.arange(self.bodies + 1)
        return tuple(pivot_m + base_m for pivot_m in pivots_m for base_m in (0.0, self.wheelbase_m))


@pytest.mark.parametrize("bodies", [2, 3, 5])
def test_further_bodies_are_not_taken_for_another_place_of_the_sensor(bodies):
    shuttle = Shuttle(TRACK, Tram(**asdict(CARS["tram"]), bodies=bodies))
    for speed_kmh in (35, 58, 45):
        shuttle.run(speed_kmh)
    assert known(shuttle).confirmed
    assert np.median(sd_errors(shuttle.run(50), TRACK)) == pytest.approx(0, abs=0.06)


def test_a_bogie_under_a_lightly_damped_body_is_learnt():
    shuttle = Shuttle(TRACK, CARS["flexible"].far_off(820810), "bogie")
    for speed_kmh in (75, 130, 100):
        shuttle.run(speed_kmh)
    assert known(shuttle).confirmed
    assert known(shuttle).model["wheelbase_m"] == pytest.approx(2.56, abs=0.1)


def test_the_check_finds_the_error_of_shape_that_the_level_has_beside_a_sharp_resonance():
    stated = {"secondary_stiffness_n_per_m": 6.4e5, "secondary_damping_ns_per_m": 8e3}
    settings = Settings(vehicle={"suspension": stated})
    shuttle = Shuttle(TRACK, Car(**stated), "bogie", settings=settings)
    shuttle.run(75)
    outcome = run(log := shuttle.log(130), settings, shuttle.route, shuttle.memory)
    true_error = np.nanstd(level_errors_mm(outcome, log, "d1_mm")) / np.nanstd(outcome.profile["d1_mm"])
    result = check(sites_of(shuttle), "bogie", known(shuttle).model, known(shuttle).wear_at)
    assert result.shape_error == pytest.approx(true_error, abs=0.08)


def test_a_line_with_weak_long_waves_is_not_taken_for_a_light_load():
    shuttle = Shuttle(track := make_track(5000, 820001), CARS["coach"].far_off(820001))
    for speed_kmh in (75, 130, 100):
        shuttle.run(speed_kmh)
    assert np.median(sd_errors(shuttle.run(110), track)) == pytest.approx(0, abs=0.12)


def test_a_dip_under_a_short_stand_in_does_not_turn_the_vehicle_round():
    places_m = range(1500, 2900, 300)
    track = TRACK.with_defects(*(Dip(at_m, 11.5, "left", 10.5) for at_m in places_m))
    sensors = Sensors(250, ("speed", "axle_left_z", "axle_right_z", "bogie_z"))
    log = simulate(track, steady(0, 3000, 63), sensors)
    for at_m in places_m:
        log = faults.nans(log, "axle_left_z", at_m / 17.5 - 3, at_m / 17.5 + 3)
    found = run(log, Settings(vehicle={"suspension": {}})).findings("level_d1_peak")
    assert [each.place.chainage_m for each in found] == pytest.approx(list(places_m), abs=10)


def test_the_earlier_words_for_a_withheld_estimate_are_still_read(flexible):
    segment = replace(flexible[1].segments[0], status=Status.IMPLAUSIBLE)
    message = Batch(vehicle="unit", segments=[segment]).model_dump()
    message["segments"][0]["status"] = "not measured: the vehicle is unlike the default coach"
    assert Batch.model_validate(message).segments[0].status is Status.IMPLAUSIBLE
