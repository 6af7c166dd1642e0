"""Four trains and the control centre, on a small network with half a year of made-up history."""

import asyncio
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import aiomqtt
import numpy as np
from rich.console import Console

from permway.config.file import Config
from permway.config.limits import Limits
from permway.demo import cab
from permway.demo.broker import HOST, embedded_broker
from permway.demo.train import run_train, train_config
from permway.demo.watching import watch_alerts
from permway.errors import require_extra
from permway.model.records import Results, SegmentResult, Status
from permway.model.sensors import SENSORS
from permway.model.units import SECONDS_PER_DAY, SECONDS_PER_YEAR
from permway.replay.destination import REPORT
from permway.replay.output import write_results
from permway.uplink.messages import Alert, Batch
from permway_sim import faults
from permway_sim.defects import Dip
from permway_sim.files import write_route
from permway_sim.journey import Log, simulate
from permway_sim.network import branch
from permway_sim.plan import Curve, Pose
from permway_sim.timetable import Timetable, service
from permway_sim.track import Track, make_track

SPEEDUP = 20.0
HISTORY_DAYS = 182
_LIMITS = Limits()
# Tamped this long ago, and nobody wrote it down.
TAMPED_M, TAMPED_DAYS = (14_200, 14_900), 70
# Closed for works, so not measured.
CLOSED_M, CLOSED_DAYS = (16_400, 18_000), range(110, 135)


class Train(NamedTuple):
    """One simulated run. `gain` is the error of its axle-box sensors' scale."""

    name: str
    # How high its axle-box sensors read, for the centre to find out.
    gain: float
    track: Track
    timetable: Timetable

    def log(self, seed: int) -> Log:
        """Simulate the run."""
        log = simulate(self.track, self.timetable, seed=seed)
        on_axle = [name for name in log.columns if name in SENSORS and SENSORS[name].mount == "axle"]
        scaled = {name: self.gain * log.columns[name] for name in on_axle}
        return replace(log, columns=log.columns | scaled)


def run_fleet_demo(out: Path, port: int | None = None, stay_s: float | None = None) -> None:
    """It ends `stay_s` after the trains arrive, or else at Ctrl-C."""
    require_extra("centre", "alembic", "fastapi", "pandas", "sqlalchemy", "uvicorn", "xstatic")
    console = Console(markup=False, highlight=False, soft_wrap=True)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="permway-demo-") as folder, suppress(asyncio.CancelledError):
        asyncio.run(_run(out, Path(folder), port or 0, stay_s, console))


def _network() -> tuple[Track, Track, Track]:
    dips = (Dip(12_550, 11.5), Dip(13_880, 15.5, rail="left"), Dip(15_940, 25.0), Dip(17_230, 9.0))
    curves = [Curve(13_000, 700, 1200, 80), Curve(15_100, 800, -1100, 90), Curve(16_600, 600, 1500, 60)]
    origin = Pose(heading_deg=100)
    main = make_track(
        6000, seed=1, roughness=0.85, name="coast", start_m=12_000, defects=dips, curves=curves, origin=origin
    )
    valley = branch(
        main, 14_000, "valley", 3000, seed=2, radius_m=-700, defects=[Dip(1750, 12.5, rail="right")]
    )
    return main, valley, branch(main, 16_200, "quarry", 1200, seed=3, radius_m=600)


async def _run(out: Path, folder: Path, port: int, stay_s: float | None, console: Console) -> None:
    from permway.centre.service import running_centre
    from permway.centre.settings import CentreConfig

    this = asyncio.current_task()
    assert this is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, this.cancel)
    console.print(
        f"Four simulated trains run at {SPEEDUP:g} times real time. Their history is simulated too."
    )
    coast, valley, quarry = _network()
    lake = cab.lake_line(coast)
    console.print(cab.INTRODUCTION)
    route = write_route(folder / "route.geojson", coast, valley, quarry, lake)
    trains = [
        Train("unit-101", 1.0, coast, service(12_020, 17_980, 130)),
        Train("unit-102", 1.04, coast, service(17_980, 12_020, 120)),
        Train("unit-103", 0.96, valley, service(2980, 450, 90)),
    ]
    async with embedded_broker() as broker_port, watch_alerts(broker_port, console) as alerts:
        configs = [train_config(train.name, folder, route, broker_port) for train in trains]
        centre = running_centre(
            CentreConfig(port=port, data_dir=folder / "centre", route=route, mqtt=configs[0].mqtt)
        )
        # In a thread, because the centre waits for the broker, which runs on this loop.
        address = await asyncio.to_thread(centre.__enter__)
        try:
            console.print(f"The control centre is at {address}\n")
            logs = await asyncio.to_thread(lambda: [train.log(seed) for seed, train in enumerate(trains)])
            logs[2] = faults.stuck(logs[2], "bogie_y", start_s=60)
            cab_config = train_config(cab.NAME, folder, route, broker_port)
            cab_log = await asyncio.to_thread(cab.prepare, lake, cab_config, time.time())
            results: list[Results] = []
            async with asyncio.TaskGroup() as group:
                group.create_task(run_train(cab_log, cab_config, SPEEDUP))
                group.create_task(run_train(logs[0], configs[0], SPEEDUP, results.append))
                for log, config in zip(logs[1:], configs[1:], strict=True):
                    group.create_task(run_train(log, config, SPEEDUP))
                group.create_task(_publish_history(broker_port, trains, [coast, valley]))
            await asyncio.to_thread(_write_report, out, results, alerts, configs[0])
            console.print(f"\nThe trains have arrived. Report of {trains[0].name}: {out / REPORT}")
            console.print(
                f"The control centre is at {address}" + (" until Ctrl-C." if stay_s is None else "")
            )
            await (asyncio.Event().wait() if stay_s is None else asyncio.sleep(stay_s))
        finally:
            await asyncio.to_thread(centre.__exit__, None, None, None)


def _write_report(out: Path, results: list[Results], alerts: list[bytes], config: Config) -> None:
    own = [payload for payload in alerts if Alert.decode(payload).vehicle == config.vehicle_id]
    write_results(out, f"simulated run of {config.vehicle_id}", results, own, config)


async def _publish_history(port: int, trains: list[Train], tracks: list[Track]) -> None:
    async with aiomqtt.Client(HOST, port) as client:
        for batch in _history(trains, tracks, time.time()):
            await client.publish(batch.topic.of(batch.vehicle), batch.encode(), qos=1)


def _history(trains: list[Train], tracks: list[Track], now_s: float) -> Iterator[Batch]:
    """Each train's pass every six days, over segments that wear towards the state they have today."""
    rng = np.random.default_rng(1)
    segments = [(track, float(m)) for track in tracks for m in np.arange(track.start_m, track.end_m, 100)]
    today_mm = np.array([track.true_sd_mm(start_m, start_m + 100) for track, start_m in segments])
    growth_per_year = 0.4 * rng.lognormal(0, 0.5, len(segments))
    was_tamped = np.array([TAMPED_M[0] <= start_m < TAMPED_M[1] for _, start_m in segments])
    for number, days_ago in enumerate(range(HISTORY_DAYS, 0, -2)):
        train, time_s = trains[number % len(trains)], now_s - days_ago * SECONDS_PER_DAY
        true_mm = today_mm * np.exp(-growth_per_year * (now_s - time_s) / SECONDS_PER_YEAR)
        true_mm += 0.8 * was_tamped * (days_ago > TAMPED_DAYS)
        measured_mm = true_mm * train.gain * rng.normal(1, 0.025, len(segments))
        results = [
            SegmentResult(
                track=track.name,
                start_m=start_m,
                end_m=start_m + 100,
                time_s=time_s + 3 * index,
                speed_kmh=120.0,
                source="axle",
                status=Status.MEASURED,
                sd_mm=float(sd_mm),
                sd_error_mm=0.04 * float(sd_mm),
                sd_limit_mm=_LIMITS.for_speed(track.line_speed_kmh).level_sd_mm[0],
            )
            for index, ((track, start_m), sd_mm) in enumerate(zip(segments, measured_mm, strict=True))
            if not (CLOSED_M[0] <= start_m < CLOSED_M[1] and days_ago in CLOSED_DAYS)
        ]
        yield Batch(vehicle=train.name, stream="history", seq=number // len(trains) + 1, segments=results)
