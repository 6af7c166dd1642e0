"""Each quick way gives what the plain way does."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

from permway.errors import InputError
from permway.forecast.auto import model as auto
from permway.forecast.auto.blocks import cut_blocks
from permway.forecast.auto.screening import _running_median
from permway.forecast.auto.season_evidence import SMOOTH_SHAPES, SeasonPrior, SeasonSums, likeliest_season
from permway.forecast.auto.smoother import shocks
from permway.forecast.table import forecast_table
from permway.forecast.two_cores import on_two_cores
from permway_sim.histories import LineSpec, simulate_line
from tests.forecast.making import histories

LINE = simulate_line(LineSpec(segments=60, seasonal_share=0.5), 7)


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)


def test_two_processes_forecast_as_one_does(monkeypatch, two_cores):
    monkeypatch.setattr(auto, "PRIOR_SEGMENTS", 20)
    monkeypatch.setattr(auto, "PIECE_SEGMENTS", 20)
    known = histories(pd.DataFrame(LINE.columns()))
    one, two = (
        forecast_table(known, auto.fit_auto(known, each_piece=each), LINE.future_s, each)
        for each in (map, on_two_cores)
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_the_death_of_the_second_process_is_one_line(two_cores):
    own = os.getpid()
    with pytest.raises(InputError, match="lack of memory"):
        list(on_two_cores(lambda _: os.getpid() == own or os._exit(1), range(2)))


def test_a_segment_is_smoothed_alone_as_among_many():
    (block,) = cut_blocks(histories(pd.DataFrame(LINE.columns())), np.ones(1), np.full(1, 0.004))
    steps, rate, few = 0.25 * (block.sd_mm > 1.5), np.linspace(0.1, 0.5, 60), np.array([3, 40])
    together = np.array(shocks(block, block.variance, steps, rate))
    alone = shocks(block.columns(few), block.variance[:, few], steps[:, few], rate[few])
    np.testing.assert_array_equal(alone, together[..., few])


@pytest.mark.parametrize("passes", [1, 2, 4, 50])
def test_the_running_median_is_scipys(passes):
    values = np.random.default_rng(passes).integers(0, 9, (passes, 30)).astype(float)
    np.testing.assert_array_equal(
        _running_median(values), ndimage.median_filter(values, (5, 1), mode="nearest")
    )


def test_the_odds_of_a_season_are_the_ratio_of_two_normal_densities():
    rng = np.random.default_rng(3)
    terms, values, mean = rng.normal(size=(40, 26)), rng.normal(size=40), rng.normal(size=26)
    sums = SeasonSums((terms.T @ terms)[None], (terms.T @ values)[None], np.zeros(1))
    priors = [SeasonPrior.of(np.full(1, odds), mean, SMOOTH_SHAPES) for odds in (-np.inf, 0.0)]
    log_odds, found, _ = likeliest_season(sums, priors)
    spread = np.eye(40) + terms @ SMOOTH_SHAPES @ terms.T
    expected = (
        stats.multivariate_normal(terms @ mean, spread).logpdf(values) - stats.norm.logpdf(values).sum()
    )
    assert log_odds == pytest.approx([expected])
    assert found[0] == pytest.approx(
        mean + SMOOTH_SHAPES @ terms.T @ np.linalg.solve(spread, values - terms @ mean)
    )
