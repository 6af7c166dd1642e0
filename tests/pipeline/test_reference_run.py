"""A run that was simulated independently of this project's simulator."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from permway.memory import Draft
from permway.sources.route_file import load_route
from tests.support.running import level_errors_mm, measured_share, p95, run


def read(folder, number):
    table = pd.read_parquet(folder / f"pass-{number}.parquet")
    motion = pd.read_parquet(folder / f"pass-{number}-true-motion.parquet")
    return SimpleNamespace(
        time_s=table.pop("time").to_numpy(),
        columns={name: values.to_numpy() for name, values in table.items()},
        rate_hz=500,
        line=SimpleNamespace(truth=pd.read_parquet(folder / "true-level.parquet")),
        chainage_at=lambda time_s: np.interp(time_s, motion["time"], motion["chainage_m"]),
    )


def test_both_passes_are_accurate_and_give_one_alert_for_each_defect(shared_data):
    folder, memory = shared_data / "reference-run", Draft()
    logs = [read(folder, number) for number in (1, 2)]
    first, second = (run(log, None, load_route(folder / "route.geojson"), memory) for log in logs)
    for column in ("d1_left_mm", "d1_right_mm"):
        assert p95(level_errors_mm(first, logs[0], column, 60)) < 0.06
        assert p95(level_errors_mm(first, logs[0], column, 30, 60)) < 0.2
        assert measured_share(first.profile[column]) > 0.95
        assert p95(level_errors_mm(second, logs[1], column, 60)) < 0.1
    dips = first.findings("level_d1_peak")
    assert [dip.value for dip in dips] == pytest.approx([11, 22.5], abs=0.3)
    assert [dip.place.chainage_m for dip in dips] == pytest.approx([1850, 4420], abs=10)
    assert not first.faults
    assert not second.findings("level_d1_peak")
    assert {kind for kind, _ in second.faults} == {"wheel_out_of_round"}
    assert max(state.passes for state in second.states) == 2
