"""One train over a few kilometres with known faults, ending in a report."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from permway.demo.broker import HOST, embedded_broker
from permway.demo.train import run_train, train_config
from permway.demo.watching import watch_alerts
from permway.model.places import format_place
from permway.model.records import Results
from permway.replay.destination import REPORT
from permway.replay.output import write_results
from permway.replay.summary import summary_lines
from permway.uplink.messages import Topic
from permway_sim.defects import Dip
from permway_sim.files import write_route
from permway_sim.in_service import Journey, with_effects
from permway_sim.plan import Curve
from permway_sim.scenario import USUAL_EFFECTS
from permway_sim.sensors import Sensors
from permway_sim.timetable import Move, Timetable
from permway_sim.track import make_track
from permway_sim.vehicle import Vehicle

SPEEDUP = 25.0
DIPS = (Dip(12_650, 9.0), Dip(13_880, 15.5, rail="left"), Dip(15_940, 27.0))


def run_demo(out: Path) -> None:
    """Run the train, the agent and a broker, and write the results to `out`."""
    console = Console(markup=False, highlight=False, soft_wrap=True)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="permway-demo-") as folder:
        asyncio.run(_run(out, Path(folder), console))


async def _run(out: Path, folder: Path, console: Console) -> None:
    track = make_track(5000, seed=1, start_m=12_000, defects=DIPS, curves=[Curve(13_000, 700, 1200, 80)])
    timetable = Timetable(12_020, [Move(14_600, 130, stop_s=15), Move(16_980, 130, stop_s=5)])
    console.print(f"A simulated train runs {track.length_m / 1000:g} km at {SPEEDUP:g} times real time.")
    dips = ", ".join(f"{dip.peak_mm:g} mm at {format_place(dip.chainage_m)}" for dip in DIPS)
    console.print(f"Its track has dips of {dips}.")
    console.print("It also has joints, crossings, noisy sensors and other things that are usual in service.")
    journey = with_effects(Journey(track, timetable, Sensors(), Vehicle(), seed=1), USUAL_EFFECTS)
    results: list[Results] = []
    async with embedded_broker() as port, watch_alerts(port, console) as alerts:
        console.print(f"Serial port -> agent -> broker at {HOST}:{port} -> {Topic.ALERTS.of('+')}:\n")
        config = train_config("demo-1", folder, write_route(folder / "route.geojson", journey.track), port)
        await run_train(journey.log, config, SPEEDUP, results.append)
    digest = write_results(out, "simulated run", results, alerts, config)
    console.print("", *summary_lines(digest), f"Report: {out / REPORT}", sep="\n")
