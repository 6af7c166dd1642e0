import numpy as np
import pandas as pd
import pytest

from permway.studies.ride.clustering import cluster
from permway.studies.ride.fitting import FitOptions, fit_rows, vaf
from permway.studies.ride.model import LINEAR_ESTIMATE, Premise, Regression, Rule
from permway_sim.fleet import Suspension
from tests.support.studies import friedman, linear_table, uniform_inputs


def held_out(table, **options):
    fitted, rest = table[: len(table) * 3 // 4], table[len(table) * 3 // 4 :]
    fit = fit_rows(fitted.drop(columns="y"), fitted["y"], np.arange(len(fitted)), FitOptions(**options))
    return fit.fitted, *(vaf(rest["y"].to_numpy(), each) for each in fit.fitted.predict(rest))


def test_gustafson_kessel_parts_flat_crossing_clusters_which_c_means_cannot():
    rng = np.random.default_rng(1)
    along, side = rng.uniform(-1.7, 1.7, 400), np.arange(400) % 2
    points = np.column_stack([along, along * (2 * side - 1), np.zeros(400)])

    def agreement(method):
        memberships, settled = cluster(points, 2, method, 2, 1e-4, rng)
        assert settled
        np.testing.assert_allclose(memberships.sum(axis=0), 1)
        return abs(2 * np.mean(memberships.argmax(axis=0) == side) - 1)

    # Either method ends in a local optimum, so each has several starts.
    assert max(agreement("gk") for _ in range(5)) > 0.95
    assert max(agreement("fcm") for _ in range(5)) < 0.6


def test_untuned_rules_find_the_slopes_on_each_side_of_a_kink():
    x = uniform_inputs(np.random.default_rng(2), 400, 1)
    fitted, fuzzy, _ = held_out(x.assign(y=3 * abs(x["x1"] - 0.5)), clusters=2, tuned=False)
    assert sorted(rule.premises["x1"].slope for rule in fitted.fuzzy.rules) == pytest.approx([-3, 3], abs=0.1)
    assert fuzzy > 97


def test_friedmans_function_is_learnt_from_the_inputs_that_bend_it():
    fitted, fuzzy, linear = held_out(friedman(3))
    assert sorted(fitted.fuzzy.premises) == ["x1", "x2", "x3"]
    assert fuzzy > 93 > 80 > linear


def test_a_response_that_saturates_with_a_sum_of_inputs_is_learnt():
    rng = np.random.default_rng(4)
    x = uniform_inputs(rng, 800, 12)
    fitted, fuzzy, linear = held_out(x.assign(y=np.tanh(2 * x.sum(axis=1) - 12) + rng.normal(0, 0.03, 800)))
    assert LINEAR_ESTIMATE in fitted.fuzzy.premises
    assert 100 - fuzzy < (100 - linear) / 4


@pytest.mark.parametrize("seed", range(5))
def test_linear_data_cost_under_a_point(seed):
    table = linear_table(seed)
    fitted, fuzzy, linear = held_out(table)
    assert fuzzy > linear - 1
    design = np.column_stack([table[:225].drop(columns="y"), np.ones(225)])
    expected = np.linalg.lstsq(design, table["y"][:225])[0][:-1]
    np.testing.assert_allclose(list(fitted.linear.common.values()), expected, atol=1e-4)


def test_the_simulated_body_leans_as_its_springs_say_and_stiffens_on_its_stops():
    body = Suspension()
    gentle, hard = body.lean_rad(np.array([0.1, 1.5])) / [0.1, 1.5]
    per_mps2 = body.empty_kg * (body.centre_above_roll_axis_m + body.empty_kg * 9.81 / body.lateral_n_per_m)
    assert gentle == pytest.approx(per_mps2 / (body.roll_nm_per_rad - per_mps2 * 9.81), rel=1e-3)
    assert hard < 0.7 * gentle


def test_a_ripple_over_two_inputs_is_learnt():
    rng = np.random.default_rng(5)
    x = uniform_inputs(rng, 600, 5)
    _, fuzzy, linear = held_out(x.assign(y=np.sin(8 * x.x1) * np.cos(8 * x.x2) + rng.normal(0, 0.05, 600)))
    assert fuzzy > 90 > 10 > linear


def test_beyond_the_fitted_range_the_rule_at_the_edge_carries_on():
    narrow, wide = (
        Rule(share=0.5, constant=0, premises={"x": Premise(centre=centre, width=width, slope=centre)})
        for centre, width in ((-1, 0.2), (1, 0.5))
    )
    model = Regression(rules=[narrow, wide], common={}, spans={"x": (-1.2, 2)})
    assert model.predict(pd.DataFrame({"x": [-1, -5, 5]})) == pytest.approx([1, 5, 5], rel=0.01)
