"""Times `permway replay` as a whole process, with its peak memory.

    python benchmarks/replay.py [parquet|csv|scaling|archive] [--hours H] [--runs N]

parquet, csv: beside the whole-file SciPy script, turn about, on 7 channels at 2 kHz.
scaling: that log against one ten times as long (6 GB), and how long the longer one's report takes to open.
archive: eight journeys on one core and on all.

The logs repeat one simulated run from stop to stop. They are kept in the temporary folder for the next time.
"""

import argparse
import csv
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.timing import timed

CACHE = Path(tempfile.gettempdir()) / "permway-replay-benchmark"
BASELINE = Path(__file__).with_name("baseline_script.py")
RATE_HZ = 2000
RUN_S = 720
CHANNELS = ("speed", "axle_left_z", "axle_right_z", "axle_y", "bogie_z", "bogie_y", "body_z", "body_y")


def write_log(path, hours, day):
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    from permway_sim.defects import Dip
    from permway_sim.journey import simulate
    from permway_sim.sensors import Sensors
    from permway_sim.timetable import service
    from permway_sim.track import make_track

    rows = RUN_S * RATE_HZ
    track = make_track(22_000, seed=11, defects=[Dip(6_000, 11), Dip(15_000, 9, "left")])
    log = simulate(track, service(0, 22_000, 130), Sensors(rate_hz=RATE_HZ, channels=CHANNELS), seed=11)
    assert len(log.time_s) <= rows
    # The rest of the twelve minutes repeats the last second, in which the train stands.
    standing = len(log.time_s) - RATE_HZ + np.arange(rows - len(log.time_s)) % RATE_HZ
    columns = {name: np.r_[values, values[standing]].astype("f4") for name, values in log.columns.items()}
    schema = pa.schema([("time", pa.float64()), *((name, pa.float32()) for name in columns)])
    draft = path.with_suffix(".draft")
    with (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(draft, schema) as writer:
        for run in range(round(hours * 3600 / RUN_S)):
            time_s = log.start_s + day * 86_400 + run * RUN_S + np.arange(rows) / RATE_HZ
            writer.write_table(pa.table({"time": time_s, **columns}))
    draft.replace(path)


def cached_log(name, hours, day=0):
    path = CACHE / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_log(path, hours, day)
    with path.open("rb") as file:  # Everyone reads from the page cache.
        while file.read(1 << 22):
            pass
    return path


def side_by_side(commands, runs):
    """Prints each command's medians, and returns its wall time."""
    taken = [[timed(*command) for command in commands.values()] for _ in range(runs)]
    print(f"{'median of ' + str(runs):<32}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    walls = []
    for name, results in zip(commands, zip(*taken, strict=True), strict=True):
        wall_s, cpu_s, peak_mb = map(statistics.median, zip(*results, strict=True))
        print(f"{name:<32}{wall_s:8.2f}{cpu_s:8.2f}{peak_mb:9.0f}")
        walls.append(wall_s)
    return walls


def replay(log, out, *options):
    return ["-m", "permway", "replay", log, "--out", out, *options]


def median_sd_mm(out):
    with (out / "segments.csv").open() as file:
        return statistics.median(
            float(row["sd_left_mm"]) for row in csv.DictReader(file) if row["sd_left_mm"]
        )


def against_script(form, hours, runs, out):
    log = cached_log(f"{hours:g}h.{form}", hours)
    print(f"{hours:g} h of 7 channels at 2 kHz, {form}, {log.stat().st_size / 1e6:.0f} MB")
    commands = {
        "permway replay": replay(log, out / "replay"),
        "SciPy script": [BASELINE, log, out / "script"],
        "SciPy script, decimating first": [BASELINE, log, out / "decimating", "--decimate"],
    }
    ours_s, script_s, decimating_s = side_by_side(commands, runs)
    print(f"speed-up: {script_s / ours_s:.2f}, and {decimating_s / ours_s:.2f} if the script decimates")
    deviations = (f"{name} {median_sd_mm(out / name):.3f}" for name in ("replay", "script", "decimating"))
    print("median segment SD in mm, to show the same job was done:", ", ".join(deviations))


def scaling(hours, runs, out):
    logs = {f"{each:g} h": cached_log(f"{each:g}h.parquet", each) for each in (hours, 10 * hours)}
    short_s, long_s = side_by_side({name: replay(log, out) for name, log in logs.items()}, runs)
    print(f"ten times the log takes {long_s / short_s:.1f} times as long")
    from tests.support.browser import chromium

    with (out / "journeys.csv").open() as file:
        distance_km = sum(float(row["distance_m"]) for row in csv.DictReader(file)) / 1000
    with chromium(shutil.which("chromium")) as browser:
        page, report = browser.new_page(), out / "report.html"
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-drawn]")
        opened_s = time.perf_counter() - started
    print(f"report of {distance_km:,.0f} km: {report.stat().st_size / 1e6:.1f} MB, drawn in {opened_s:.1f} s")


def archive(hours, runs, out):
    logs = [cached_log(f"archive-{hours:g}h/day-{day}.parquet", hours / 2, day) for day in range(8)]
    print(f"8 journeys of {hours / 2:g} h; memory is the largest process's")
    commands = {
        "--jobs 1": replay(logs[0].parent, out, "--jobs", 1),
        "all cores": replay(logs[0].parent, out),
    }
    one_s, all_s = side_by_side(commands, runs)
    print(f"{os.cpu_count()} cores are {one_s / all_s:.2f} times as fast as one job")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "case", nargs="?", default="parquet", choices=["parquet", "csv", "scaling", "archive"]
    )
    parser.add_argument("--hours", type=float, default=2.0, help="a multiple of 0.4")
    parser.add_argument("--runs", type=int)
    options = parser.parse_args()
    runs = options.runs or (3 if options.case == "parquet" else 1)
    with tempfile.TemporaryDirectory() as folder:
        if options.case in ("parquet", "csv"):
            against_script(options.case, options.hours, runs, Path(folder))
        else:
            {"scaling": scaling, "archive": archive}[options.case](options.hours, runs, Path(folder))


if __name__ == "__main__":
    main()
