"""The control centre's figures. All vehicles and track are simulated.

python benchmarks/centre.py                      intake, with 5 million results stored
python benchmarks/centre.py load --postgresql    the same on PostgreSQL; add --collectors 2 to share it
python benchmarks/centre.py pages --postgresql   each page, with 100,000 passes and then with --stored
python benchmarks/centre.py network              each page and view, over 50 km for each 50,000 --stored
python benchmarks/centre.py page                 from an alert's publication to its row in Chromium
python benchmarks/centre.py gains                five vehicles against one
python benchmarks/centre.py kills                centre, broker and agents killed in turn
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from sqlalchemy import func, select

sys.path.insert(0, str(Path(__file__).parents[1]))

from permway.centre import alerts, condition, schema
from permway.centre.calibrating import calibrate
from permway.centre.collector import catch_up
from permway.centre.database import Database, counts, database_url
from permway.centre.forecasting import refresh_forecasts
from permway.centre.intake import Intake
from permway.centre.parsing import Delivery
from permway.centre.segment_updates import waiting_segments
from permway.centre.track_limits import TrackLimits
from tests.support import fleet_load
from tests.support.browser import chromium
from tests.support.centre import CentreProcess, Vehicle, wire
from tests.support.gain_trial import DIPS, gain_trial, rms_error_mm
from tests.support.kill_trial import kill_trial
from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.postgres import Postgres
from tests.support.programs import program

PAGES = (
    "/",
    "/api/status",
    "/api/alerts?list=control",
    "/api/alerts",
    "/api/defects/1",
    "/api/map",
    "/api/heatmap?track=line-1",
    "/api/segments?order=worst&limit=50",
    "/api/segment?track=line-1&chainage_m=750",
    "/api/vehicles",
    "/api/audit",
    "/metrics",
    "/api/alerts?q=line-1+level",
    "/api/alerts/choices",
    "/api/handover",
    "/api/defects/1/history",
    "/api/defects/1/samples",
    "/api/assets",
    "/api/place?track=line-1&chainage_m=750",
    "/api/grinding",
    "/api/plan",
    "/api/plan/jobs",
    "/api/work-orders",
    "/api/plan/monthly_report.html?track=line-1",
)
SECTION_PAGES = ("/api/plan?track=line-1", "/api/plan/jobs?track=line-1", "/api/plan/monthly_report.html")
# Each view, and what shows that it is there.
VIEWS = {
    "control": "#list .row",
    "engineer": "#list .row",
    "track": "#track-map .defect",
    "plan": "#plan-content td",
}


def page_ms(centre, path):
    start_s = time.perf_counter()
    centre.api.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - start_s)


def spread(times_ms):
    return f"median {np.median(times_ms):.0f} ms, worst {max(times_ms):.0f} ms"


def cpu_s(centres):
    stats = [
        Path(f"/proc/{centre.process.pid}/stat").read_text().rpartition(")")[2].split() for centre in centres
    ]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def load(stack, folder, broker, url, options):
    tracks = options.stored // fleet_load.RESULTS_PER_TRACK
    database = stack.enter_context(closing(Database(database_url(folder / "centre-0", url))))
    fleet_load.store_past(database, tracks)
    messages, results = fleet_load.live_messages(tracks, options.results, options.per_message)
    with database.write() as connection:
        stored = connection.scalar(select(func.count()).select_from(schema.passes))
        if url:
            connection.exec_driver_sql("ANALYZE")
            size = connection.scalar(select(func.pg_database_size("postgres")))
        else:
            size = (folder / "centre-0" / "centre.db").stat().st_size
    print(f"{stored:,} results stored over {50 * tracks:,} km, {size / stored:.0f} bytes each")
    flags = [*(["--database", url] if url else []), *(["--share"] if options.collectors > 1 else [])]
    centres = [
        stack.enter_context(CentreProcess(broker.url, folder / f"centre-{n}", *flags))
        for n in range(options.collectors)
    ]

    def is_committed(connection):
        return counts(connection)["segment_results"] == stored + results

    fleet = stack.enter_context(
        Subscriber(broker.port, "unused", prepare=lambda client: client.max_inflight_messages_set(0))
    )
    vehicles = tracks * fleet_load.VEHICLES_PER_TRACK
    print(f"{results:,} more from {vehicles} vehicles through Mosquitto, {options.per_message} a message:")
    start_s, start_cpu_s, listing_ms = time.perf_counter(), cpu_s(centres), []
    for topic, payload in messages:
        fleet.client.publish(topic, payload, qos=1)
    for stage, is_done in (
        ("committed", is_committed),
        ("and in the states", lambda c: not waiting_segments(c)),
    ):
        while True:
            with database.read() as connection:
                if is_done(connection):
                    break
            listing_ms.append(page_ms(centres[0], "/api/alerts?list=control"))
            time.sleep(0.25)
        rate, cpu_rate = results / (time.perf_counter() - start_s), results / (cpu_s(centres) - start_cpu_s)
        print(f"  {stage}: {rate:,.0f} a second, {cpu_rate:,.0f} per second of the centre's CPU")
    print(f"  the controller's list meanwhile: {spread(listing_ms)}")


def settle(database):
    while catch_up(database, TrackLimits(), time.time()) or refresh_forecasts(database):
        pass


def server_cpu_s(database):
    """Of PostgreSQL's processes, which is nothing for SQLite."""
    with database.read() as connection:
        ids = (
            [] if database.is_sqlite else connection.exec_driver_sql("SELECT pid FROM pg_stat_activity").all()
        )
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for (pid,) in ids) / 1e9


def pages(stack, folder, broker, url, options):
    """The same 100 km, with ever more trains a day. The added passes are in the forecasts, not the states."""
    database = stack.enter_context(closing(Database(database_url(folder / "centre", url))))
    fleet_load.store_past(database, 2)
    fleet_load.record_tamping(database, 2)
    settle(database)
    stored = 2 * fleet_load.RESULTS_PER_TRACK
    for copies in (0, options.stored // stored - 1):
        fleet_load.thicken(database, copies)
        settle(database)
        print(f"{stored * (copies + 1):,} passes:")
        with CentreProcess(broker.url, folder / "centre", *(["--database", url] if url else [])) as centre:
            time_pages(centre, database, PAGES)


def time_pages(centre, database, paths):
    for path in paths:
        page_ms(centre, path)
        start_s = cpu_s([centre]) + server_cpu_s(database)
        times_ms = [page_ms(centre, path) for _ in range(5)]
        cpu_ms = 1000 * (cpu_s([centre]) + server_cpu_s(database) - start_s) / len(times_ms)
        print(f"  {path}: {spread(times_ms)}; CPU {cpu_ms:.0f} ms", flush=True)


def network(stack, folder, broker, url, options):
    """Without a route, which is slower: the centre must then draw each track through its segments."""
    tracks = options.stored // fleet_load.RESULTS_PER_TRACK
    database = stack.enter_context(closing(Database(database_url(folder / "centre", url))))
    fleet_load.store_past(database, tracks)
    fleet_load.record_tamping(database, tracks)
    fleet_load.forecast_past(database, tracks)
    print(f"{50 * tracks:,} km, {options.stored:,} passes:")
    centre = stack.enter_context(
        CentreProcess(broker.url, folder / "centre", *(["--database", url] if url else []))
    )
    for site in centre.api.read("plan")["tamping_list"][: 2 * tracks]:
        stretch = {name: site[name] for name in ("track", "start_m", "end_m")}
        centre.api.post("/api/work-orders", json=stretch).raise_for_status()
    time_pages(centre, database, (*PAGES, *SECTION_PAGES))
    browser = stack.enter_context(chromium(program("chromium")))
    for view, drawn in VIEWS.items():
        times_ms = []
        for _ in range(3):
            with closing(browser.new_page(viewport={"width": 1440, "height": 900})) as tab:
                start_s = time.perf_counter()
                tab.goto(f"{centre.url}/#{view}")
                tab.wait_for_selector(drawn, state="attached")
                times_ms.append(1000 * (time.perf_counter() - start_s))
        print(f"  #{view}, from a cold start until it is drawn: {spread(times_ms)}")


def page(stack, folder, broker, url, _options):
    centre = stack.enter_context(
        CentreProcess(broker.url, folder / "centre", *(["--database", url] if url else []))
    )
    train = stack.enter_context(Subscriber(broker.port, "unused"))
    tab = stack.enter_context(chromium(program("chromium"))).new_page()
    tab.goto(centre.url)
    tab.wait_for_selector("#list .empty")
    vehicle, rng, times_ms = Vehicle("unit-7"), np.random.default_rng(1), []
    for number in range(1, 41):
        time.sleep(rng.uniform(0, 0.5))
        start_s = time.perf_counter()
        train.publish(*wire(vehicle.alert(24.0, 500.0 * number, day=199)))
        tab.wait_for_function("rows => document.querySelectorAll('.row').length === rows", arg=number)
        times_ms.append(1000 * (time.perf_counter() - start_s))
    print(f"Publication to row, {len(times_ms)} alerts: {spread(times_ms)}")


def gains(stack, folder, _broker, _url, _options):
    print("gains | seed | defects (of 3) | one vehicle, mm | fleet, mm | ratio")
    for seed in range(100, 110):
        rng = np.random.default_rng(seed)
        drawn = seed >= 105
        fleet_gains = rng.uniform(0.95, 1.05, 5) if drawn else rng.permutation(np.linspace(0.95, 1.05, 5))
        track, messages, own_mm = gain_trial(fleet_gains, seed)
        database = stack.enter_context(closing(Database(database_url(folder / str(seed)))))
        Intake(database, TrackLimits()).take([Delivery(*wire(message)) for message in messages], time.time())
        for _ in range(2):
            while catch_up(database, TrackLimits(), time.time()):
                pass
            calibrate(database, time.time())
        with database.read() as connection:
            peaks = [one for one in alerts.listed(connection, "open") if one["kind"] == "level_d1_peak"]
            states = condition.states(connection, None, False, 1000, 0)
        found = all(any(abs(one["chainage_m"] - dip.chainage_m) < 10 for one in peaks) for dip in DIPS)
        fleet_mm = rms_error_mm(track, {state["start_m"]: state["sd_mm"] for state in states})
        single_mm = np.mean([rms_error_mm(track, one) for one in own_mm])
        label = f"drawn, mean {fleet_gains.mean():.3f}" if drawn else "0.95 to 1.05"
        errors = f"{single_mm:.4f} | {fleet_mm:.4f} | {fleet_mm / single_mm:.2f}"
        print(f"{label} | {seed} | {len(peaks)}{'' if found else ', one missed'} | {errors}")


def kills(_stack, folder, broker, url, options):
    committed = kill_trial(broker, folder, url, options.rounds, seed=1)
    print(f"{options.rounds} kills of the centre and of the broker, {4 * options.rounds} of agents:")
    print(f"  the centre holds exactly the {committed} messages committed, and hears a wiped vehicle")


def main():
    trials = {trial.__name__: trial for trial in (load, pages, network, page, gains, kills)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", nargs="?", choices=trials, default="load")
    parser.add_argument("--postgresql", action="store_true")
    defaults = {"stored": 5_000_000, "results": 49_500, "per-message": 3, "collectors": 1, "rounds": 8}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    # The pages that are timed show the second track.
    if options.stored < (least := 2 * fleet_load.RESULTS_PER_TRACK):
        parser.error(f"--stored must be at least {least}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="permway-benchmark-")))
        broker = stack.enter_context(Mosquitto(program("mosquitto"), folder / "broker"))
        postgres = options.postgresql and stack.enter_context(Postgres(program("initdb"), durable=True))
        trials[options.trial](stack, folder, broker, postgres.new_database() if postgres else None, options)


if __name__ == "__main__":
    main()
