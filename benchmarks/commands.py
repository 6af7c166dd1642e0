"""The commands that have no benchmark of their own, as whole processes, on a small and a large input.

python benchmarks/commands.py [GROUP...] [--seed N] [--keep DIR]

All inputs are simulated. The commands of a group use one another's results.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd

from permway_sim.files import write_table
from permway_sim.fleet import simulate_fleet
from permway_sim.histories import LineSpec, simulate_inspections, simulate_line
from permway_sim.plan import curvature_and_cant, random_curves
from permway_sim.trips import Winter, simulate_trips
from permway_sim.waves import STEP_M, profile_size, random_irregularity
from tests.support.timing import timed

CAR_CHANNELS = ("level_left_mm", "level_right_mm", "alignment_left_mm", "alignment_right_mm")
CAR_CHANNELS += ("gauge_mm", "cross_level_mm", "twist_mm")


# Each group writes its inputs, and yields a name, the input in words and the arguments of each command.
def start(_folder, _seed, large):
    if not large:
        yield "--help", "", ""


def logs(folder, seed, large):
    km = 100 if large else 5
    (folder / "agent.toml").write_text('vehicle_id = "unit-7"\nroute = "line/route.geojson"\n')
    log, run = "line/pass-1.parquet", f"{km} km at 500 Hz"
    yield "simulate", run, f"--out line --seed {seed} --length-km {km} --stops {km // 10 + 1}"
    yield "inspect", run, log
    yield "route", run, f"{log} --out surveyed.geojson"
    yield "check", f"a trial of {run}", f"--config agent.toml --trial {log}"
    yield "replay", f"{run}, with a route", f"{log} --route line/route.geojson --state state --out replayed"
    yield "references export", f"{km} km", "line.references --state state"
    yield "references import", f"{km} km", "line.references --state other"
    yield "recording-car compare", f"{km} km", "replayed line/truth/level-1.parquet --out compared"


def car(folder, seed, large):
    length_m, rng = 200_000 if large else 5000, np.random.default_rng(seed)
    true_m = np.arange(0, length_m, STEP_M)
    waves_m = np.vstack([random_irregularity(profile_size(length_m), rng) for _ in range(3)])
    shape = {name: 1000 * waves_m[at, : len(true_m)] for at, name in enumerate(CAR_CHANNELS)}
    shape["curvature"] = 1000 * curvature_and_cant(random_curves(0, length_m, 160, seed), true_m)[0]
    for name, offset_m in (("20260110.csv", 0), ("20260713.csv", 17 + 2e-4 * true_m)):
        read = {channel: (each + rng.normal(0, 0.02, len(each))).round(3) for channel, each in shape.items()}
        write_table({"chainage_m": (true_m + offset_m).round(3), **read}, folder / name)
    yield "recording-car import", f"2 runs of {length_m // 1000} km", "20260110.csv 20260713.csv --out car"


def forecast(folder, seed, large):
    segments = 5000 if large else 50
    passes = pd.DataFrame(simulate_line(LineSpec(segments=segments), seed).columns())
    passes["date"] = pd.to_datetime(passes.pop("time_s").round(), unit="s")
    passes.round({"sd_mm": 3}).to_csv(folder / "passes.csv", index=False)
    at = passes["date"].max() + pd.Timedelta(days=120)
    yield "forecast", f"{segments:,} segments, 60 passes", f"passes.csv --at {at:%Y-%m-%d} --out plan"


def condition(folder, seed, large):
    segments = 10_000 if large else 257
    pd.DataFrame(simulate_inspections(seed, segments)).to_csv(folder / "inspections.csv", index=False)
    yield "study condition", f"{segments:,} segments, 14 inspections", "inspections.csv --out condition"


def ride(folder, seed, large):
    vehicles, sections = (15, 4000) if large else (3, 400)
    table = pd.DataFrame(simulate_fleet(seed, vehicles, sections)).drop(columns="outwards_mps2")
    table.to_csv(folder / "sections.csv", index=False)
    yield "study ride", f"{vehicles} vehicles, {sections:,} sections", "sections.csv --out ride"


def delays(folder, seed, large):
    trips = 2000 if large else 100
    pd.DataFrame(simulate_trips(seed, Winter(trips=trips))).to_csv(folder / "runs.csv", index=False)
    yield "study delays", f"{trips:,} trips, 115 sections", "runs.csv --out delays"


def main():
    groups = {group.__name__: group for group in (start, logs, car, forecast, condition, ride, delays)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", default=list(groups), metavar="|".join(groups))
    parser.add_argument("--seed", type=int, default=8100)
    parser.add_argument("--keep", type=Path, help="leave the inputs and results in this new folder")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(groups):
        parser.error(f"no group {unknown.pop()}")
    print("| Command | Input | Wall, s | CPU, s | Peak, MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="permway-benchmark-") as scratch:
        for group in options.groups:
            for size in ("small", "large"):
                folder = (options.keep or Path(scratch)) / f"{group}-{size}"
                folder.mkdir(parents=True)
                for name, given, arguments in groups[group](folder, options.seed, size == "large"):
                    cost = timed("-m", "permway", *name.split(), *arguments.split(), cwd=folder)
                    figures = f"{cost.wall_s:.2f} | {cost.cpu_s:.2f} | {cost.peak_mb:.0f}"
                    print(f"| `{name}` | {given} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
