"""`permway simulate --live`, heard from another process with the configuration that it writes."""

import subprocess
import sys

import pytest

from permway.config.file import load_config
from tests.support.wire import channel, listen


def test_the_simulators_can_and_nmea_traffic_reaches_its_own_configuration(tmp_path):
    options = ["--live", "canfd", "--nmea-tcp", "--length-km", "0.2", "--out", "bench"]
    command = [sys.executable, "-m", "permway", "simulate", *options]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as simulator:
        try:
            assert "permway run --config bench/permway.toml" in simulator.stdout.readline()
            sources = load_config(tmp_path / "bench" / "permway.toml").sources
            blocks, _ = listen(sources, lambda live, _: live.health()[0].counts["samples"] > 1500)
        finally:
            simulator.terminate()
    assert channel(blocks, "axle_left_z")[1].mean() == pytest.approx(9.81, abs=0.2)
    assert channel(blocks, "lat")[1][0] == pytest.approx(52, abs=0.5)


def test_a_bus_that_cannot_be_opened_is_one_message(permway, tmp_path):
    options = ["--live", "can", "--can-bus", "nosuch:0", "--length-km", "0.2"]
    assert "permway: nosuch:0: " in permway("simulate", *options, cwd=tmp_path, check=False).stderr
