import numpy as np
import pyarrow.parquet as pq
import pytest
from pyproj import Geod

from permway_sim.defects import CyclicTop, Dip, Kink, Twist
from permway_sim.network import Itinerary, Way, branch, parallel, route_geojson
from permway_sim.plan import Curve
from permway_sim.track import make_track
from permway_sim.waves import in_band

GEOD = Geod(ellps="WGS84")
CURVES = [Curve(500, 600, 800, 100), Curve(1500, 500, -400, 120)]


def test_good_track_has_the_published_deviation_and_the_seed_decides_it():
    track = make_track(20_000, 1, roughness=1.0)
    assert track.truth["d1_left_mm"].std() == pytest.approx(1.0, abs=0.08)
    assert 0.3 < np.corrcoef(track.truth["d1_left_mm"], track.truth["d1_right_mm"])[0, 1] < 0.9
    assert np.array_equal(make_track(500, 1).shape, make_track(500, 1).shape)
    assert not np.array_equal(make_track(500, 1).shape, make_track(500, 2).shape)


@pytest.mark.parametrize("band", ["D1", "D2"])
def test_the_bands_agree_with_the_reference_run(shared_data, band):
    truth = pq.read_table(shared_data / "reference-run" / "true-level.parquet")
    error_mm = in_band(truth["left_mm"].to_numpy(), band) - truth[f"{band.lower()}_left_mm"].to_numpy()
    assert np.abs(error_mm[2000:-2000]).max() < 0.001


@pytest.mark.parametrize(
    ("defect", "column", "peak"),
    [
        (Dip(700, 11, "left"), "d1_left_mm", 11),
        (Dip(700, 15, length_m=40, band="D2"), "d2_right_mm", 15),
        (CyclicTop(700, 7), "d1_right_mm", 7),
        (Twist(700, 5), "twist_mm_per_m", 5),
        (Kink(700, 8), "alignment_mm", 8),
    ],
)
def test_a_defect_has_the_peak_that_was_asked_for(defect, column, peak):
    truth = make_track(1500, 3, defects=[defect]).truth
    assert np.abs(truth[column]).max() == pytest.approx(peak, rel=0.005)
    assert truth["chainage_m"][np.abs(truth[column]).argmax()] == pytest.approx(700, abs=25)


def test_ageing_grows_each_segment_and_tamping_renews_only_its_stretch():
    track = make_track(1000, 4, defects=[Dip(650, 12)])
    aged = track.aged(2, np.array([0, 0.5, 0]))
    assert aged.true_sd_mm(110, 190) / track.true_sd_mm(110, 190) == pytest.approx(2, rel=0.03)
    assert aged.true_sd_mm(300, 400) == pytest.approx(track.true_sd_mm(300, 400), rel=0.01)
    tamped = aged.tamped(500, 800, roughness=0.3)
    assert tamped.true_sd_mm(520, 780) < 0.4
    assert tamped.true_sd_mm(110, 190) == pytest.approx(aged.true_sd_mm(110, 190), rel=0.01)


def test_the_route_has_the_true_length_and_double_track_keeps_its_spacing():
    track = make_track(3000, curves=CURVES)
    other = parallel(track, "down", 1)
    for one, feature in zip((track, other), route_geojson(track, other)["features"], strict=True):
        assert GEOD.line_length(*zip(*feature["geometry"]["coordinates"], strict=True)) == pytest.approx(
            one.length_m, abs=0.03
        )
    lat, lon, _ = other.pose(np.arange(0, other.end_m, 0.1))
    for here_lat, here_lon, _ in track.pose(np.array([100.0, 800, 1750, 2900])).T:
        apart_m = GEOD.inv(lon, lat, np.full_like(lon, here_lon), np.full_like(lat, here_lat))[2]
        assert apart_m.min() == pytest.approx(4, abs=0.1)


def test_an_itinerary_is_continuous_over_a_junction():
    main = make_track(3000, curves=CURVES)
    siding = branch(main, 1200, "siding", 800, 2)
    itinerary = Itinerary(Way(siding, 800, 0), Way(main, 1200, 0))
    lat, lon, _ = itinerary.pose(np.arange(0.0, 2000))
    assert GEOD.line_lengths(lon, lat) == pytest.approx(np.ones(1999), abs=0.01)
    assert itinerary.shape[0, 4 * 1500] == pytest.approx(main.shape[1, 4 * 500])
