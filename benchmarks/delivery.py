"""Nothing committed is lost: the long form of tests/onboard/test_delivery.py. It needs Mosquitto.

A kill is not a power cut: it leaves the operating system's cache, and the storage device, intact.
"""

import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import delivery
from tests.support.mosquitto import Mosquitto

ORDEALS = {
    "kills": (delivery.kills, {"count": 200, "journeys": 10}),
    "broker-restarts": (delivery.broker_restarts, {"count": 6}),
    "cuts": (delivery.cuts, {"count": 6}),
    "half-open": (delivery.half_open, {"hours": 4}),
    "acl-5": (delivery.acl_refusal, {"protocol": "5"}),
    "acl-3.1.1": (delivery.acl_refusal, {"protocol": "3.1.1"}),
    "backlog": (delivery.backlog, {"hours": 72}),
}


def main(names):
    program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    for name in names or ORDEALS:
        ordeal, size = ORDEALS[name]
        with TemporaryDirectory() as folder, Mosquitto(program, Path(folder) / "broker") as broker:
            began_s = time.monotonic()
            figures = ordeal(broker, Path(folder), **size)
        listed = ", ".join(f"{label} {value}" for label, value in figures.items())
        print(f"{name}: {listed} ({time.monotonic() - began_s:.0f} s)", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
