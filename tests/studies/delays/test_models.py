import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

from permway.errors import InputError
from permway.studies.delays.fitting import CHANGE_TEST, HELD_OUT_TEST, PAPER_TEST
from permway.studies.delays.model import DelayModel
from permway.studies.delays.transitions import moves, transition
from permway_sim.trips import Winter, simulate_trips
from tests.support.studies import fit_in_r

SHORT = Winter(trips=150, spots=20)
TABLE = pd.DataFrame(simulate_trips(1, SHORT))
BOUNDS = ["hazard_ratio", "low", "high"]


def ratios(found):
    return found.fit.hazard_ratios.set_index(["model", "term"])


def within_errors(found, model, truth, errors=3):
    rows = np.log(ratios(found).loc[model][BOUNDS])
    return (abs(rows["hazard_ratio"] - np.log(truth)) < errors * (rows["high"] - rows["low"]) / 3.92).all()


def test_the_reference_records_give_the_hazard_ratios_of_r(permway, shared_data, tmp_path):
    folder = shared_data / "running-records"
    options = ("--covariates", "temperature,humidity", "--change-km", 330)
    permway("study", "delays", folder / "runs.csv", "--out", tmp_path, *options)
    ours, theirs = (pd.read_csv(each / "hazard_ratios.csv", index_col=[0, 1]) for each in (tmp_path, folder))
    np.testing.assert_allclose(ours.loc[theirs.index, "hazard_ratio"], theirs["hazard_ratio"], rtol=1e-4)


@pytest.mark.parametrize("late_min", [(5,), (5, 15)])
def test_ratios_bounds_and_survival_match_r(study, program, tmp_path, late_min):
    table = simulate_trips(2, replace(SHORT, late_min=late_min, rates_per_km=(0.004, 0.008)))
    found = study(table, given={"temperature": -10, "humidity": 90}, late_min=late_min)
    theirs = fit_in_r(program("Rscript"), tmp_path / "runs.csv", " ".join(map(str, late_min)))
    np.testing.assert_allclose(ratios(found)[BOUNDS], theirs.loc[ratios(found).index], rtol=2e-3)
    first = found.survival.query("event_number == 1")["survival"].iloc[-1]
    assert first == pytest.approx(theirs.loc[("check", "survival"), "hazard_ratio"], rel=1e-4)


@pytest.mark.parametrize("states", [2, 4])
def test_transitions_are_the_matrix_exponential_and_its_derivative(states):
    def exact(rates):
        q = np.zeros((states, states))
        q[tuple(zip(*moves(states), strict=True))] = rates
        return expm((q - np.diag(q.sum(axis=1))) * 30)

    rates = np.random.default_rng(states).lognormal(-4, 1.5, 2 * states - 2)
    matrix, derivative = transition(rates[:, None], np.array([30.0]))
    np.testing.assert_allclose(matrix[..., 0], exact(rates), atol=1e-12)
    nudged = [(exact(rates * np.exp(each)) - exact(rates)) / 1e-6 for each in 1e-6 * np.eye(len(rates))]
    np.testing.assert_allclose(derivative[..., 0], nudged, atol=1e-6)


def test_cox_recovers_the_known_ratios_and_held_out_trips_judge_the_strata(study):
    winter = Winter(law="cox", trips=500, spots=30, repeat_ratio=3)
    found, alike = (study(simulate_trips(3, each)) for each in (winter, replace(winter, repeat_ratio=1)))
    assert within_errors(found, "primary_delay", winter.primary_ratios)
    p_values, alike_p_values = (each.fit.tests.set_index("test")["p_value"] for each in (found, alike))
    assert p_values[HELD_OUT_TEST] < 0.001
    assert alike_p_values[HELD_OUT_TEST] > 0.05
    assert alike_p_values[PAPER_TEST] < 0.001


def test_the_search_finds_two_changes_and_the_chain_recovers_its_ratios(study):
    winter = Winter(trips=600, spots=25, changes_km=(200, 500), change_ratios=((4, 0.5), (0.25, 2)))
    table = simulate_trips(4, winter)
    assert study(table, changes_km=(), search=2).model.changes_km == pytest.approx([200, 500], abs=30)
    found = study(table, changes_km=winter.changes_km)
    assert within_errors(found, "punctual_to_delayed", [*winter.ratios[0], 4, 0.25])
    assert within_errors(found, "delayed_to_punctual", [*winter.ratios[1], 0.5, 2])
    assert found.fit.tests.set_index("test").loc[CHANGE_TEST, "p_value"] < 1e-6
    punctual = found.fit.sections["state"].eq(0).groupby(found.fit.sections["to_km"]).mean()
    np.testing.assert_allclose(found.predictions.groupby("to_km")["punctual"].mean(), punctual, atol=0.05)


def test_a_change_found_by_chance_is_called_insignificant(study):
    found = study(simulate_trips(5, replace(SHORT, change_ratios=((1, 1),))), changes_km=())
    assert any("not significant" in note for note in found.notes)


def test_a_saved_model_predicts_from_weather_alone(permway, tmp_path):
    TABLE.to_csv(tmp_path / "runs.csv", index=False)
    TABLE.filter(regex="trip|km|temp|humid").to_csv(tmp_path / "coming.csv", index=False)
    permway("study", "delays", tmp_path / "runs.csv", "--out", tmp_path / "fit")
    options = ("--model", tmp_path / "fit" / "model.json", "--given", "Temperature=-40")
    done = permway("study", "delays", tmp_path / "coming.csv", "--out", tmp_path / "cold", *options)
    assert "'temperature' outside the fitted" in done.stdout

    def read(name):
        return [pd.read_csv(tmp_path / folder / name) for folder in ("fit", "cold")]

    pd.testing.assert_frame_equal(*read("predictions.csv"))
    usual, cold = (each["punctual"] for each in read("punctuality.csv"))
    assert usual[0] == cold[0] == 1
    assert (cold[1:] < usual[1:]).all()
    spoilt = json.loads((tmp_path / "fit" / "model.json").read_text()) | {"cox": [0.1]}
    (tmp_path / "spoilt.json").write_text(json.dumps(spoilt))
    with pytest.raises(InputError, match="do not fit one another"):
        DelayModel.load(tmp_path / "spoilt.json")


def test_constant_and_collinear_columns_are_named_and_left_out(study):
    found = study(TABLE.assign(snow=0, fahrenheit=TABLE["temperature"] * 1.8 + 32))
    assert "'snow' is constant" in found.notes[0]
    assert "'fahrenheit' follows exactly from temperature" in found.notes[1]
    pd.testing.assert_frame_equal(ratios(found), ratios(study(TABLE)))


LOST = (TABLE["actual_arrival"] - TABLE["planned_arrival"]) - (
    TABLE["actual_departure"] - TABLE["planned_departure"]
)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE[:8], {}, "too few rows: 8"),
        (TABLE, {"primary_min": 30}, "too few events: 0 primary delays"),
        (TABLE, {"late_min": (5, 60)}, "too few events: 0 moves delayed_to_over_60_min"),
        (
            TABLE.assign(fault=pd.Timedelta(minutes=2) < LOST),
            {},
            "does not converge for 'fault' in primary_delay",
        ),
        (TABLE.assign(temperature=["1.5", *["(2.5)"] * (len(TABLE) - 1)]), {}, "line 3: .* in 'temperature'"),
        (TABLE, {"changes_km": (900,)}, "change at km 900"),
        (TABLE, {"covariates": ("wind",)}, "no column 'wind'"),
        (TABLE.assign(humidity=["damp", *TABLE["humidity"][1:]]), {}, "line 2: 'damp' in 'humidity'"),
    ],
)
def test_what_cannot_be_fitted_is_named(study, table, options, message):
    with pytest.raises(InputError, match=message):
        study(table, **options)
