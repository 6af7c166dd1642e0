"""A fleet is sent a new route and new limits while its links drop and its agents are killed.

Each train runs once over an old line, with its own file, and once over a line that only the new route has.
Each line has a large dip, and a small one that only the new limits make an alert.
"""

import random
import subprocess
import sys
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import pairwise
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from permway.bundles.folder import in_force
from permway.config.file import load_config
from permway.config.versions import file_version, limits_version
from permway.model.earth import lengths_m
from permway_sim.defects import Dip
from permway_sim.network import route_geojson
from permway_sim.track import make_track
from tests.support.bundles import configure, driving, prepare_centre, save_run, send, sign_in, states
from tests.support.centre import CentreProcess
from tests.support.mosquitto import wait_until
from tests.support.ordeal import EAST_DEGREES, IN_THE_FILTERS_M, MATCH_M
from tests.support.proxy import Proxy
from tests.support.simulated_devices import reached_m

LENGTH_M, LARGE_M, SMALL_M = 1000, 300, 600
NEW_LIMITS = b"[[limits.bands]]\nup_to_kmh = 120\nlevel_d1_mm = [5.5, 13, 26]\n"
WAY_M = 150
KILLS = ("on the way", "while fetching", "as it changes over", None)
# A connection carries up to this much. An alert's trace, the largest message, is a quarter of it.
MOST_LINK_BYTES = 60_000
POLL_S = 0.03


def write_export(path, shapes, lines, chance):
    """OpenStreetMap XML: each line in short ways that point either way, with a milestone at each end."""
    osm, ways = Element("osm", version="0.6"), []

    def tagged(element, tags):
        for key, value in tags.items():
            SubElement(element, "tag", k=key, v=value)

    for line in range(lines):
        lon, lat = np.array(shapes[line % len(shapes)]).T
        along_m, ids = lengths_m(lon, lat), [str(10_000 * line + n + 1) for n in range(len(lon))]
        for n, node_id in enumerate(ids):
            node = SubElement(
                osm, "node", id=node_id, lat=f"{lat[n]:.7f}", lon=f"{lon[n] + line * EAST_DEGREES:.7f}"
            )
            if n in (0, len(ids) - 1):
                tagged(node, {"railway": "milestone", "railway:position": f"{along_m[n] / 1000:.3f}"})
        cuts = np.unique([*along_m.searchsorted(np.arange(0, along_m[-1], WAY_M)), len(ids) - 1])
        ways += [(line, ids[first : last + 1]) for first, last in pairwise(cuts)]
    for number, (line, ids) in enumerate(ways, 1):
        way = SubElement(osm, "way", id=str(number))
        for node_id in ids[:: chance.choice([1, -1])]:
            SubElement(way, "nd", ref=node_id)
        tagged(way, {"railway": "rail", "usage": "main", "ref": f"L{line}", "maxspeed": "120"})
    ElementTree(osm).write(path, encoding="utf-8", xml_declaration=True)


def imported_route(export, out):
    command = [sys.executable, "-m", "permway", "route", export, "--out", out, "--force"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return out.read_bytes()


class PatchyLink(Proxy):
    """1 Mbit/s. Each connection is cut in mid-send after a random number of bytes, in either direction."""

    def __init__(self, target_port, chance):
        super().__init__(target_port)
        self._chance, self._left_bytes = chance, {}

    def _pass_on(self, sink, data, upstream):
        left = self._left_bytes.setdefault(sink, self._chance.randrange(500, MOST_LINK_BYTES))
        self._left_bytes[sink] -= len(data)
        for start in range(0, min(left, len(data)), 4000):
            sink.sendall(part := data[start : min(left, start + 4000)])
            time.sleep(len(part) / 125_000)
        if left < len(data):
            self.cuts += 1
            raise OSError("out of coverage")


class Train:
    def __init__(self, folder, number, trains, key, seed):
        self.name, self._number, self._trains, self._key = f"unit-{number}", number, trains, key
        self._logs, self._folder, self._chance = folder, folder / self.name, random.Random(f"{seed}/{number}")
        self._line = number
        # By track and dip: those that must be listed, and those that a kill came too soon after.
        self.owed, self.just_passed, self.faults = set(), set(), Counter()

    def _drive(self, port, variants, suffix=""):
        self._config = configure(self._folder, port, self._key, route=self._logs / "old.geojson")
        log = self._logs / f"{self._line % variants}{suffix}.npz"
        return driving(self._config, log, self._line * EAST_DEGREES, hours_ago=int(self._line < self._trains))

    def _has_bundle(self):
        return in_force(load_config(self._config))[1] > 0

    def _is_fetching(self):
        with suppress(FileNotFoundError):
            return any(path.stat().st_size > 1000 for path in self._folder.glob("state/updates/*.incoming"))

    def _run(self, port, variants, kill, dips):
        end_m = self._chance.uniform(100, LENGTH_M - 20) if kill == "on the way" else LENGTH_M - 11
        with self._drive(port, variants) as agent:

            def is_time():
                assert agent.process.is_alive(), "".join(agent.lines)
                if kill in ("while fetching", "as it changes over"):
                    is_fetching = kill == "while fetching" and self._is_fetching()
                    return is_fetching or agent.logged("a bundle is in force")
                return reached_m(self._folder) >= end_m

            wait_until(is_time, f"{self.name}: {kill}", timeout_s=150, pause_s=POLL_S)
            agent.kill() if kill else agent.stop()
        if kill == "while fetching" and not self._is_fetching():
            kill = "as it changes over" if self._has_bundle() else "once it has fetched"
        self.faults.update([f"killed {kill}"] if kill else [])
        assert "Traceback" not in "".join(one for one in agent.lines if '"logger": "asyncio"' not in one)
        for at_m in (at_m for at_m in dips if at_m < reached_m(self._folder)):
            is_unsure = kill and reached_m(self._folder) < at_m + IN_THE_FILTERS_M
            (self.just_passed if is_unsure else self.owed).add((f"L{self._line}", at_m))

    def work(self, broker_port, variants):
        # How often the link draws depends on timing, which must not decide where the kills fall.
        with PatchyLink(broker_port, random.Random(self._chance.random())) as link:
            self._run(link.port, variants, KILLS[(self._number + 1) % len(KILLS)], [LARGE_M])
            # One that was killed on the way is towed to the end of its line.
            if not self._has_bundle():
                with self._drive(link.port, variants, "-stand"):
                    wait_until(self._has_bundle, f"{self.name}'s bundle", timeout_s=150, pause_s=0.2)
                self.faults["killed on trial"] += 1
            self._line += self._trains
            self._run(link.port, variants, self._chance.choice(["on the way", None]), [LARGE_M, SMALL_M])
        self.faults["link cuts"] = link.cuts

    def stand(self, broker_port, variants):
        return self._drive(broker_port, variants, "-stand")


def listed(api):
    """How often each dip is listed. An entry at no dip counts under its own place."""
    found = Counter()
    for entry in api.alerts():
        if entry["kind"] == "level_d1_peak":
            near_m = [at_m for at_m in (LARGE_M, SMALL_M) if abs(entry["chainage_m"] - at_m) < MATCH_M]
            found[entry["track"], near_m[0] if near_m else entry["chainage_m"]] += 1
    return found


def rollout(broker, folder, trains, seed, variants=3, at_once=12, patience_s=120):
    """Returns its figures. `not on the new version`, `missed` and `listed wrongly` must be empty."""
    shapes = []
    for variant in range(variants):
        track = make_track(LENGTH_M, seed * variants + variant, defects=[Dip(LARGE_M, 28), Dip(SMALL_M, 7.5)])
        save_run(track, LENGTH_M, seed * variants + variant, folder, str(variant))
        shapes.append(route_geojson(track)["features"][0]["geometry"]["coordinates"])
    for lines in (trains, 2 * trains):
        write_export(folder / "network.osm", shapes, lines, random.Random(seed))
        route = imported_route(folder / "network.osm", folder / "network.geojson")
        if lines == trains:
            (folder / "old.geojson").write_bytes(route)
    (folder / "limits.toml").write_bytes(NEW_LIMITS)
    wanted = file_version(folder / "network.geojson"), limits_version(load_config(folder / "limits.toml"))
    key = prepare_centre(folder / "centre")
    fleet = [Train(folder, number, trains, key, seed) for number in range(trains)]
    with CentreProcess(broker.url, folder / "centre") as centre, ExitStack() as stack:
        began_s, version = time.monotonic(), send(sign_in(centre.api), route=route, limits=NEW_LIMITS)
        with ThreadPoolExecutor(at_once) as threads:
            list(threads.map(lambda train: train.work(broker.port, variants), fleet))
        for train in fleet:
            stack.enter_context(train.stand(broker.port, variants))
        owed = set().union(*(train.owed for train in fleet))

        def is_settled():
            heard = centre.api.vehicles().values()
            is_all_sent = len(heard) == trains and all(one["online"] and not one["backlog"] for one in heard)
            return is_all_sent and owed <= listed(centre.api).keys()

        with suppress(AssertionError):
            wait_until(is_settled, timeout_s=patience_s, pause_s=0.5)
        found, ended, took_s = listed(centre.api), states(centre.api), time.monotonic() - began_s
    just_passed = set().union(*(train.just_passed for train in fleet))
    on_new = {
        name
        for name, one in ended.items()
        if (one["running"], one["versions"]["route"], one["versions"]["limits"]) == (version, *wanted)
    }
    return {
        "vehicles": trains,
        "route, kB as a file and as sent": (len(route) // 1000, len(zlib.compress(route)) // 1000),
        "faults": dict(sum((train.faults for train in fleet), Counter())),
        "states at the end": dict(Counter(one["state"] for one in ended.values())),
        "not on the new version": {
            train.name: ended.get(train.name) for train in fleet if train.name not in on_new
        },
        "defects passed": len(owed),
        "of those, alerts only by the new limits": sum(at_m == SMALL_M for _, at_m in owed),
        "missed": sorted(owed - found.keys()),
        "listed wrongly": {dip: count for dip, count in found.items() if count > (dip in owed | just_passed)},
        f"defects within {IN_THE_FILTERS_M} m before a kill": len(just_passed),
        "of those, not listed": len(just_passed - found.keys()),
        "seconds from sending to the end": round(took_s),
    }
