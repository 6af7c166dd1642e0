import subprocess
import sys

import numpy as np
from filterpy import kalman

from permway.assess import filterpy_alone


def test_it_is_filterpys_update_with_its_likelihood_too():
    given = np.array([1.0, 0.1]), np.array([[0.04, 0.01], [0.01, 2.0]]), 1.2, 0.01, np.array([[1.0, 0.0]])
    update = filterpy_alone.kalman_update()
    assert update is not kalman.update
    np.testing.assert_equal(update(*given, return_all=True), kalman.update(*given, return_all=True))


def test_a_segments_update_does_not_load_scipy():
    program = (
        "import sys; from permway.assess.kalman import Pass, fold;"
        "state = fold([Pass(0, 1.0, 0.1), Pass(1, 1.2, 0.1)]);"
        "print(round(state.sd_mm, 3), 'scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["1.1", "False"]


def test_a_filterpy_with_other_files_is_imported_as_usual(monkeypatch, tmp_path):
    moved = filterpy_alone.spec_from_file_location("filterpy", tmp_path / "__init__.py")
    monkeypatch.setattr(filterpy_alone, "find_spec", lambda _: moved)
    assert filterpy_alone.kalman_update.__wrapped__() is kalman.update
