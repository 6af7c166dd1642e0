"""Bursts, jitter and drift must not distort the level."""

import pytest

from permway_sim.timetable import steady, wandering
from permway_sim.wire import Delivery
from tests.support.running import measured_share, p95
from tests.support.wire import Bench
from tests.support.wire_level import axle_log, errors_above_60_kmh_mm, through_cables, traffic_of

ACCURACY_MM = 0.06


@pytest.mark.parametrize("encoding", ["binary", "text without counter", "can fd"])
def test_the_level_holds_through_long_bursts_and_a_poor_crystal(encoding, tmp_path):
    log = axle_log(wandering(0, 800, 70, 150, seed=1), 800, seed=1, rate_hz=500)
    delivery = Delivery(drift_ppm=-2000, burst_s=0.1, jitter_s=0.02)
    traffic = traffic_of(encoding, {"time": log.time_s} | log.columns, delivery, tmp_path)
    errors = errors_above_60_kmh_mm(list(Bench(traffic).run(traffic.due_s[-1] + 1.4)), log)
    assert measured_share(errors) > 0.85
    assert p95(errors) < ACCURACY_MM


def test_the_level_holds_through_a_pseudo_terminal_and_a_can_bus(tmp_path):
    log = axle_log(steady(0, 350, 200), 350, seed=2, rate_hz=500)
    delivery = Delivery(drift_ppm=100, burst_s=0.016, jitter_s=0.003)
    for blocks in through_cables(["binary", "can"], log, delivery, tmp_path).values():
        errors = errors_above_60_kmh_mm(blocks, log)
        assert measured_share(errors) > 0.6
        assert p95(errors) < ACCURACY_MM
