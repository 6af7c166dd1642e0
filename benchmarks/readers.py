"""Times each log reader, and the table reader, in a process of its own, with its peak memory.

    python benchmarks/readers.py [--scale S]

Each log is read at two lengths. The time runs from opening the log to its last block, imports included.
The two-hour Parquet log is that of benchmarks/replay.py.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

# The longer length of each format's log, in seconds of three channels at 500 Hz.
SECONDS = {"log.csv": 1800, "log.csv.gz": 600, "log.parquet": 7200, "log.mf4": 7200, "log.tdms": 7200}
CAN_SECONDS = 200
TABLE_ROWS = 2_000_000

READ = """
import pathlib, resource, sys, time
started = time.perf_counter()
path = pathlib.Path(sys.argv[1])
if path.stem == "table":
    from permway.tables import read_table
    rows = len(read_table(path, texts=["track"], numbers=["start_m", "sd_mm"], dates=["date"]))
else:
    from permway.config.logs import LogOptions
    from permway.sources.logs import open_log
    log = open_log([path], LogOptions(dbc=list(path.parent.glob("*.dbc")) if path.stem == "can" else []))
    rows = sum(max(len(series.time_s) for series in block.series) for block in log.blocks())
usage = resource.getrusage(resource.RUSAGE_SELF)
print(rows, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""


def write_log(path, seconds):
    from tests.support.log_files import WRITERS, journey

    WRITERS[path.name](path, journey(seconds))


def write_table(path, rows):
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    row = np.arange(rows)
    table = pa.table(
        {
            "track": pa.array(["up", "down"]).take(row % 2),
            "start_m": row // 200 * 100,
            "date": np.datetime64("2020-01-01") + row % 200 * 7,
            "sd_mm": np.random.default_rng(0).uniform(0.4, 2, rows).round(3),
        }
    )
    (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(table, path)


def elsewhere(function, *arguments):
    """A child's peak memory starts from its parent's, so the parent must stay small."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"could not write {arguments[0]}")


def report(path):
    printed = subprocess.run([sys.executable, "-c", READ, path], stdout=subprocess.PIPE, check=True).stdout
    rows, wall_s, cpu_s, peak_mb = map(float, printed.split())
    size_mb = path.stat().st_size / 1e6
    print(f"{path.name:<16}{size_mb:8.1f}{rows:12,.0f}{wall_s:8.2f}{cpu_s:8.2f}{peak_mb:9.0f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of every length")
    scale = parser.parse_args().scale
    from replay import cached_log

    print(f"{'file':<16}{'MB':>8}{'rows':>12}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    report(cached_log(f"{2 * scale:g}h.parquet", 2 * scale))
    lengths = SECONDS | {f"can.{suffix}": CAN_SECONDS for suffix in ("log", "asc", "blf")}
    jobs = [(write_log, name, seconds) for name, seconds in lengths.items()]
    jobs += [(write_table, f"table.{suffix}", TABLE_ROWS) for suffix in ("csv", "parquet")]
    for write, name, length in jobs:
        for share in (0.02, 1):
            with tempfile.TemporaryDirectory() as folder:
                elsewhere(write, Path(folder) / name, max(round(length * share * scale), 1))
                report(Path(folder) / name)


if __name__ == "__main__":
    main()
