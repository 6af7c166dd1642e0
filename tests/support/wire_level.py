"""The level measured through the live sources, against the truth."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from permway_sim.journey import simulate
from permway_sim.sensors import AXLE_CHANNELS, Sensors
from permway_sim.track import make_track
from permway_sim.wire import Pty, PythonCanBus, Sender, binary_traffic, can_traffic, text_traffic
from tests.support.running import level_errors_mm, run_blocks
from tests.support.wire import channel, listen

ENCODINGS = ("binary", "text", "text without counter", "can", "can fd")


def axle_log(timetable, length_m, seed, rate_hz=1000):
    sensors = Sensors(rate_hz=rate_hz, channels=("speed", *AXLE_CHANNELS))
    log = simulate(make_track(length_m, seed), timetable, sensors, seed=seed)
    # Whole CAN FD frames.
    count = len(log.time_s) // 10 * 10
    return replace(log, time_s=log.time_s[:count], columns={k: v[:count] for k, v in log.columns.items()})


def traffic_of(encoding, columns, delivery, folder):
    if encoding.startswith("can"):
        return can_traffic(columns, folder / f"{encoding}.dbc", delivery, fd=encoding == "can fd")
    if encoding == "binary":
        return binary_traffic(columns, delivery)
    return text_traffic(columns, delivery, counted=encoding == "text")


def through_cables(encodings, log, delivery, folder):
    """Each encoding's blocks, sent side by side in real time over a pseudo-terminal or a python-can bus."""

    def one(encoding):
        traffic = traffic_of(encoding, {"time": log.time_s} | log.columns, delivery, folder)
        name = folder / encoding
        outlet = PythonCanBus("virtual", str(name), True) if encoding.startswith("can") else Pty(name, True)
        with Sender([(traffic, outlet)]) as sender:
            tables = [table | {"silence_s": 1.5} for table in sender.sources]
            return listen(
                tables, lambda live, _: sender.finished.is_set() and live.health()[0].state != "up"
            )[0]

    with ThreadPoolExecutor(len(encodings)) as pool:
        return dict(zip(encodings, pool.map(one, encodings), strict=True))


def errors_above_60_kmh_mm(blocks, log):
    """Of both rails. A sample's delay moves the place, not the level, so each is taken at its true time."""
    outcome = run_blocks([replace(block, utc_offset_s=0.0) for block in blocks], log.columns)
    # Counted from the end, so run until the clock has given up the last samples that it held.
    given_s = channel(blocks, "axle_left_z")[0]
    outcome.profile["time_s"] = np.interp(outcome.profile["time_s"], given_s, log.time_s[-len(given_s) :])
    return both_rails_mm(outcome, log)


def both_rails_mm(outcome, log):
    return np.concatenate([level_errors_mm(outcome, log, f"d1_{rail}_mm", 60) for rail in ("left", "right")])
