import numpy as np
import pytest

from permway.config.logs import TextOptions
from permway.recording_car.alignment import NoMatchError, align
from permway.recording_car.comparison import agreement, compare, gain_by_wavelength, paired
from permway.recording_car.runs import RunOptions, read_run
from tests.recording_car.making import run

PLACES_M = np.arange(200, 2800, 100.0)


def test_recovers_the_offsets_of_two_real_runs(shared_data):
    options = RunOptions(already_d1=True, reading=TextOptions(encoding="gbk"))
    base, later = (read_run(path, options) for path in sorted((shared_data / "recording-car").glob("*.txt")))
    found = align(later, base)
    assert found.offset_at([98_000, 99_900]) == pytest.approx([5.35, 5.8], abs=0.25)
    assert agreement(*paired(later, base, "d1_left_mm")).correlation < 0
    assert agreement(*paired(found.run, base, "d1_left_mm")).correlation > 0.84


@pytest.mark.parametrize(("offset_m", "drift"), [(0, 0), (37.1, 0), (-60, 0.002), (5, 0.01)])
def test_follows_an_offset_that_drifts(offset_m, drift):
    found = align(run(offset_m, drift, noise_mm=0.4), run())
    assert found.offset_at(PLACES_M) == pytest.approx(offset_m + drift * PLACES_M, abs=0.15)


def test_bridges_a_tamped_stretch_and_a_gap():
    later, other = run(12.0, 0.001), run(seed=2)
    for name, values in later.channels.items():
        values[4000:6000], values[8000:8600] = other.channels[name][4000:6000], np.nan
    found = align(later, run())
    assert found.offset_at(PLACES_M) == pytest.approx(12 + 0.001 * PLACES_M, abs=0.25)
    assert np.isnan(found.run.cells("d1_left_mm", 8200, 1))


def test_curvature_aligns_runs_whose_level_has_changed_and_level_refines_it():
    base = run(curved=True)
    tamped = align(run(42.0, 0.003, seed=2, curved=True), base)
    assert tamped.basis == "curvature"
    assert tamped.offset_at(PLACES_M[4:22]) == pytest.approx(42 + 0.003 * PLACES_M[4:22], abs=0.6)
    untouched = align(run(42.0, 0.003, curved=True), base)
    assert untouched.basis == "level"
    assert untouched.offset_at(PLACES_M) == pytest.approx(42 + 0.003 * PLACES_M, abs=0.1)


@pytest.mark.parametrize(
    "other", [{"seed": 3}, {"gain": 0.0}, {"offset_m": 160.0}, {"seed": 4, "length_m": 300}]
)
def test_runs_that_do_not_match_are_not_forced_together(other):
    with pytest.raises(NoMatchError, match="match nowhere within 100 m"):
        align(run(**other), run())


def test_a_comparison_measures_the_error_correlation_and_gain_that_were_put_in():
    car = run()
    found = compare(run(3.3, noise_mm=0.2, gain=0.9), car)
    left = found.channels["d1_left_mm"]
    assert left.gain == pytest.approx(0.9, abs=0.01)
    assert left.rms_error_mm == pytest.approx(np.hypot(0.2, 0.1), abs=0.02)
    assert left.correlation == pytest.approx(0.9 / np.hypot(0.9, 0.2), abs=0.01)
    assert (found.segments["sd_mm"] / found.segments["car_sd_mm"]).mean() == pytest.approx(0.92, abs=0.02)
    wavelengths_m, gains = gain_by_wavelength(*paired(found.run, car, "d1_left_mm"))
    assert gains[(wavelengths_m > 4) & (wavelengths_m < 20)] == pytest.approx(0.9, abs=0.05)
