"""How late an alert is, in metres and in milliseconds. Simulated; it needs Mosquitto.

Usage: latency.py [travel] [time]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np

from tests.support.latency import alert_latencies_s, travel_to_alert
from tests.support.mosquitto import Mosquitto
from tests.support.programs import program


def travel(_broker, folder):
    for speed_kmh in (40, 80, 160, 250):
        metres = [travel_to_alert(folder, speed_kmh, seed=seed)[0] for seed in (21, 22)]
        print(f"{speed_kmh} km/h: the alert comes at most {max(metres):.0f} m after a D1 dip")
    for past_m in (10, 20, 30, 50, 100):
        try:
            outcome = f"the alert comes {travel_to_alert(folder, 80, past_m, seed=23)[1]:.0f} s after the dip"
        except AssertionError as error:
            outcome = str(error)
        print(f"stopping {past_m} m past it: {outcome}")


def time(broker, folder):
    latencies_ms = 1000 * alert_latencies_s(broker, folder, dips=60)
    median, p99, worst = np.percentile(latencies_ms, [50, 99, 100])
    print(
        f"{len(latencies_ms)} alert events, last sample to subscriber: "
        f"median {median:.0f} ms, 99th percentile {p99:.0f} ms, worst {worst:.0f} ms"
    )


def main(names):
    for part in (travel, time):
        if not names or part.__name__ in names:
            with (
                TemporaryDirectory() as folder,
                Mosquitto(program("mosquitto"), Path(folder) / "broker") as broker,
            ):
                part(broker, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
