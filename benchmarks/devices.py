"""The live sources: CPU and memory of the whole agent, a day's memory, level accuracy, and fuzzing.

python benchmarks/devices.py [load] [accuracy] [cables] [fuzz] [day]  (`load` if none is named)
"""

import logging
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from permway.config.file import load_config
from permway.model.measurement import FRAME_S
from permway.onboard.journey import KEPT_PASSES
from permway.pipeline import Pipeline
from permway.sources.recorder import RawRecorder
from permway.sources.route_file import load_route
from permway.store import Store
from permway_sim import wire
from permway_sim.files import write_route
from permway_sim.journey import simulate
from permway_sim.sensors import Odometer, Sensors
from permway_sim.timetable import Move, Timetable, steady, wandering
from permway_sim.track import make_track
from permway_sim.wire.configuration import write_config
from tests.support import fuzzing
from tests.support.mosquitto import Mosquitto
from tests.support.programs import program
from tests.support.running import measured_share, p95, run
from tests.support.wire import LINKS, Bench
from tests.support.wire_level import (
    ENCODINGS,
    axle_log,
    both_rails_mm,
    errors_above_60_kmh_mm,
    through_cables,
    traffic_of,
)

ACCELERATIONS = ("axle_left_z", "axle_right_z", "axle_y", "bogie_z", "bogie_y", "body_x", "body_y", "body_z")
TWELVE = (*ACCELERATIONS, "yaw_rate", "force_left_y", "force_right_y", "speed")
WARM_UP_S, MEASURED_S = 7.0, 15.0
# Eight data bytes and a standard identifier, with no stuff bits: no bus of such frames is busier.
SATURATED_FRAMES_PER_S = 1e6 / 111


def split(log):
    columns = {"time": log.time_s} | log.columns
    return {name: columns[name] for name in columns if name not in ("lat", "lon")}, columns


def agent_load(folder, broker, track, wires):
    """`permway run` with a route, GNSS, the recorder and a broker."""
    with wire.Sender(wires) as sender:
        more = {"route": str(write_route(folder / "route.geojson", track)), "mqtt": {"port": broker.port}}
        config = write_config(folder / "agent.toml", sender.sources, more | {"metrics": {"port": 0}})
        command = [sys.executable, "-m", "permway", "run", "--config", config]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as agent:
            try:
                while sender.started_s is None:
                    assert agent.poll() is None, agent.stderr.read().decode()
                    time.sleep(0.1)
                time.sleep(WARM_UP_S)
                process = psutil.Process(agent.pid)
                before_s, started_s = sum(process.cpu_times()[:2]), time.monotonic()
                time.sleep(MEASURED_S)
                share = (sum(process.cpu_times()[:2]) - before_s) / (time.monotonic() - started_s)
                memory_mb = process.memory_info().rss / 1e6
            finally:
                agent.terminate()
    with Store(folder / "state", read_only=True) as store:
        segments = len(list(store.items("segments")))
    return f"{share:.2%} of a core, {memory_mb:.0f} MB, {segments} segments measured"


def load(root):
    track = make_track(2000, seed=41)
    fast, everything = split(simulate(track, steady(0, 1150, 160), Sensors(2000, (*TWELVE, "lat", "lon"))))
    nine = Sensors(3000, (*TWELVE[:9], "speed", "lat", "lon"))
    on_can, _ = split(simulate(track, steady(0, 1150, 160), nine))
    with Mosquitto(program("mosquitto"), root / "broker") as broker:
        for number, title in enumerate(("serial", "CAN")):
            (folder := root / str(number)).mkdir()
            if title == "serial":
                title = "12 channels at 2 kHz over serial, 10 rows a frame"
                sensors = wire.binary_traffic(fast), wire.Pty(folder / "sensors")
            else:
                sensors = wire.can_traffic(on_can, folder / "bus.dbc"), wire.CanGateway()
                rate = len(sensors[0].due_s) / sensors[0].due_s[-1]
                assert rate >= SATURATED_FRAMES_PER_S
                title = f"CAN, {rate:,.0f} frames/s through socketcand, all of them mapped"
            wires = [sensors, (wire.nmea_traffic(everything), wire.Pty(folder / "gnss"))]
            print(f"{title}: {agent_load(folder, broker, track, wires)}", flush=True)


def accuracy(folder):
    deliveries = {
        "16 ms bursts, 3 ms jitter, +100 ppm": wire.Delivery(100, 0.016, 0.003, seed=7),
        "100 ms bursts, 20 ms jitter, -2000 ppm": wire.Delivery(-2000, 0.1, 0.02, seed=8),
    }
    log = axle_log(wandering(0, 3000, 65, 160, seed=51), 3000, seed=51)
    print(f"D1 error above 60 km/h, 95th percentile. Direct: {p95(both_rails_mm(run(log), log)):.3f} mm")
    for title, delivery in deliveries.items():
        for encoding in ENCODINGS:
            traffic = traffic_of(encoding, {"time": log.time_s} | log.columns, delivery, folder)
            errors = errors_above_60_kmh_mm(list(Bench(traffic).run(traffic.due_s[-1] + 1.4)), log)
            print(f"  {encoding}, {title}: {p95(errors):.3f} mm, {measured_share(errors):.0%} measured")


def cables(folder):
    log = axle_log(wandering(0, 1200, 90, 160, seed=52), 1200, seed=52)
    print(
        f"Real time, 32 ms bursts, 5 ms jitter, +300 ppm. Direct: {p95(both_rails_mm(run(log), log)):.3f} mm"
    )
    for encoding, blocks in through_cables(
        ENCODINGS, log, wire.Delivery(300, 0.032, 0.005, 9), folder
    ).items():
        errors = errors_above_60_kmh_mm(blocks, log)
        print(f"  {encoding}: {p95(errors):.3f} mm, {measured_share(errors):.0%} measured")


def fuzz(folder, seconds=15.0):
    for encoding in fuzzing.TARGETS:
        cases, deadline_s = 0, time.process_time() + seconds
        while time.process_time() < deadline_s:
            fuzzing.survive(encoding, random.Random(1000 + cases))
            cases += 1
        print(f"fuzzing {encoding}: {cases} damaged streams, no exception and no broken promise")


def endure(folder, hours, rate_hz, **pace):
    """Bytes, parser, clock, pipeline, store and recorder, on a pretended clock: to and fro on one line."""
    track = make_track(6000, seed=43)
    timetable = Timetable(200, [Move(5800, 140, 20), Move(200, 140, 25)])
    log = simulate(
        track, timetable, Sensors(rate_hz, (*TWELVE, "lat", "lon"), odometer=Odometer(signed=True))
    )
    count = len(log.time_s) // (5 * rate_hz) * 5 * rate_hz
    columns = {name: values[:count] for name, values in split(log)[1].items()}
    traffic = wire.binary_traffic(columns, rows_per_frame=50)
    route = write_route(folder / "route.geojson", track)
    config = load_config(write_config(folder / "agent.toml", [traffic.source | LINKS["serial"]], {}))
    packets = len(traffic.due_s)
    payloads = [traffic.encode(n, n + 1)[9:-4] for n in range(packets)]

    def encode(first, end):
        return b"".join(wire.frame(50 * n, 50, payloads[n % packets]) for n in range(first, end))

    traffic = replace(traffic, due_s=np.arange(1, hours * 3600 * rate_hz // 50) * 50 / rate_hz, encode=encode)
    bench, process, memory_mb, tally = Bench(traffic, **pace), psutil.Process(), {}, Counter()
    small_ring = config.recorder.model_copy(update={"max_mb": 100})
    with Store(folder / "state") as store, RawRecorder(folder / "raw", small_ring, columns) as recorder:
        pipeline = Pipeline(config, bench.live.channels, load_route(route), store, KEPT_PASSES)
        for block in bench.run(hours * 3600):
            results = pipeline.feed(block)
            recorder.write(block)
            tally["segments"] += len(results.segments)
            if results.changes:
                with store.transaction():
                    store.apply(results.changes)
            if (part := int(24 * bench.now_s / (hours * 3600))) not in memory_mb:
                memory_mb[part] = round(process.memory_info().rss / 1e6, 1)
    settled_mb = list(memory_mb.values())[len(memory_mb) // 6 :]
    print(f"{hours} h at {rate_hz} Hz in blocks of {pace['tick_s']} s: {dict(tally)}, {bench.counts()}")
    print(f"  MB at each 24th of it, with the simulator's log: {list(memory_mb.values())}")
    print(f"  greatest rise after the first sixth: {max(settled_mb) - settled_mb[0]:.1f} MB")


def day(folder):
    """At the real size and pace of reads and blocks, which takes about an hour."""
    endure(folder, 24, 2000, tick_s=FRAME_S)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (load, accuracy, cables, fuzz, day)}
    for name in sys.argv[1:] or ("load",):
        with tempfile.TemporaryDirectory(prefix="permway-") as scratch:
            parts[name](Path(scratch))
