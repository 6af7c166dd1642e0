import pandas as pd
import pytest

from permway.config.logs import TextOptions
from permway.studies.delays.fitting import FitOptions
from permway.studies.delays.study import run_study


@pytest.fixture
def study(tmp_path):
    def run(table, weather=None, given=None, **options):
        pd.DataFrame(table).to_csv(tmp_path / "runs.csv", index=False)
        how = FitOptions(**{"changes_km": (330.0,), **options})
        return run_study(tmp_path / "runs.csv", TextOptions(), how, weather, given)

    return run
