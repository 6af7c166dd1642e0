"""What every adapter promises, over real pseudo-terminals, sockets and python-can buses."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from permway_sim import wire
from tests.support.wire import assert_promises_kept, channel, listen, ramp

BURSTY = wire.Delivery(drift_ppm=200, burst_s=0.016, jitter_s=0.003)
SAMPLES = ramp(60)
# Latitude says when each fix was taken, as axle_left_z does for a sample.
FIXES = {"time": SAMPLES["time"][::20], "lat": SAMPLES["axle_left_z"][::20], "lon": np.full(600, 5.0)}
ADAPTERS = {
    "binary": lambda path: (wire.binary_traffic(SAMPLES, BURSTY), wire.Pty(path)),
    "text": lambda path: (wire.text_traffic(SAMPLES, BURSTY), wire.Pty(path)),
    "can": lambda path: (wire.can_traffic(SAMPLES, path, BURSTY), wire.PythonCanBus("virtual", str(path))),
    "can fd": lambda path: (wire.can_traffic(SAMPLES, path, BURSTY, fd=True), wire.CanGateway()),
    "nmea serial": lambda path: (wire.nmea_traffic(FIXES, BURSTY), wire.Pty(path)),
    "nmea tcp": lambda path: (wire.nmea_traffic(FIXES, BURSTY), wire.TcpServer()),
}


def unplug_and_replug(traffic, outlet):
    """Take samples, pull the cable until that is noticed, and take more."""
    pulled, stages = {}, []

    def step(live, blocks):
        health = live.health()[0]
        samples = health.counts["samples"]
        with sender.lock:
            if not stages and samples >= 30:
                outlet.unplug()
                stages.append(health)
            elif len(stages) == 1 and health.state != "up":
                pulled.setdefault("until_s", blocks[-1].until_s)
                if blocks[-1].until_s > pulled["until_s"] + 0.3:
                    outlet.plug()
                    stages.append(health)
        return len(stages) == 2 and samples >= stages[1].counts["samples"] + 10 and health.state == "up"

    with wire.Sender([(traffic, outlet)]) as sender:
        blocks, (last,) = listen([sender.sources[0] | {"silence_s": 0.6}], step)
    time_s, taken_s = channel(blocks, "lat" if last.kind == "nmea" else "axle_left_z")
    return SimpleNamespace(blocks=blocks, health=[*stages, last], time_s=time_s, taken_s=taken_s)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cables")
    with ThreadPoolExecutor(len(ADAPTERS)) as pool:
        return {name: pool.submit(unplug_and_replug, *make(folder / name)) for name, make in ADAPTERS.items()}


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_keeps_the_contract_through_an_unplug(runs, name):
    run = runs[name].result()
    assert_promises_kept(run.blocks)
    before, unplugged, after = run.health
    assert (before.state, after.state) == ("up", "up")
    assert unplugged.state in ("down", "silent") and unplugged.detail
    assert after.counts["samples"] == len(run.time_s)
    assert all(after.counts[key] >= count for key, count in before.counts.items())
    # The gap is as long as it was, and no sample has moved across it.
    assert np.diff(run.taken_s).max() > 0.25
    assert np.ptp(run.time_s - run.taken_s) < 0.2
    assert np.all(np.diff(run.taken_s) > 0)


def test_an_absent_device_is_named_and_leaves_no_thread_behind(tmp_path):
    table = {"kind": "serial", "port": tmp_path / "absent", "rate_hz": 200, "fields": ["body_z"]}
    blocks, (health,) = listen([table], lambda live, blocks: blocks[-1].until_s > 0.1)
    assert (health.state, health.detail) == ("down", f"{tmp_path / 'absent'}: No such file or directory")
    assert not any(block.series for block in blocks)
    assert "permway-serial" not in [thread.name for thread in threading.enumerate()]


def test_a_train_faster_than_real_time_loses_nothing_and_keeps_its_own_times():
    columns = ramp(60, rate_hz=1000)
    with wire.SerialTrain(columns, speedup=1000) as train:
        blocks, _ = listen([train.source], lambda live, _: live.health()[0].counts["samples"] == 60_000)
    time_s, taken_s = channel(blocks, "axle_left_z")
    assert_promises_kept(blocks)
    assert np.ptp(time_s - taken_s) < 1e-5
