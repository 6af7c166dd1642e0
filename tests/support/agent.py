"""The agent as a process that can be signalled and killed, and results to feed its parts with."""

import errno
import json
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import threading
import urllib.request
from contextlib import closing, contextmanager, suppress

import numpy as np
import tomli_w

from permway.cli.commands.run import run
from permway.model.records import AlertEvent, Finding, Place, ProfileStretch, SegmentResult, Status
from permway.store.profiles import LEVEL_COLUMNS
from permway.uplink.messages import decode

VEHICLE = "unit-7"
TIME_S = 1_767_254_400.0

# Forked from a process that has done the imports, an agent starts in milliseconds.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "permway.onboard.service",
        "permway.sources.live.replaying",
        "filterpy.kalman",
        "permway.sources.logs.parquet",
        "shapely",
        "typer",
    ]
)


def write_config(folder, port, sources, mqtt=None, **more):
    table = {"vehicle_id": VEHICLE, "state_dir": "state", "metrics": {"enabled": False}, "sources": sources}
    table |= {"mqtt": {"port": port} | (mqtt or {})} | more
    path = folder / "permway.toml"
    path.write_text(tomli_w.dumps(json.loads(json.dumps(table, default=str))))
    return path


def replaying(log, speedup=1000):
    return [{"kind": "replay", "path": log, "speedup": speedup}]


def silent_source(folder):
    return [{"kind": "serial", "port": folder / "absent", "rate_hz": 500, "fields": ["body_z"]}]


def _run(command, config, stderr, environment):
    os.environ.update(environment)
    os.dup2(stderr.fileno(), 2)
    command(config)


class AgentProcess:
    """`permway run`. `lines` collects what it logs."""

    def __init__(self, config, command=run, **environment):
        self.lines = []
        reading, writing = _FORKS.Pipe(duplex=False)
        self.process = _FORKS.Process(target=_run, args=(command, config, writing, environment))
        self.process.start()
        writing.close()
        self._reader = threading.Thread(target=self._read, args=(reading,), daemon=True)
        self._reader.start()

    def _read(self, pipe):
        with pipe, open(pipe.fileno(), closefd=False) as lines:
            for line in lines:
                self.lines.append(line)

    def logged(self, message):
        """The first log line with this message, or None."""
        alive = self.process.is_alive()
        for line in list(self.lines):
            with suppress(ValueError):
                if (entry := json.loads(line))["message"] == message:
                    return entry
        assert alive or self._reader.is_alive(), "".join(self.lines)
        return None

    def get(self, path):
        port = self.logged("serving metrics")["port"]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.read().decode()

    def stop(self):
        self.process.terminate()
        self.process.join(60)
        self._reader.join(10)
        assert self.process.exitcode == 0, "".join(self.lines)

    def kill(self):
        self.process.kill()
        self.process.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def committed(state):
    """Every message in a store, by stream and number, read without the store's own code."""
    if not (path := state / "permway.db").exists():
        return {}
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        if not database.execute("PRAGMA user_version").fetchone()[0]:
            return {}
        return {
            (stream, seq): data
            for stream, seq, data in database.execute("SELECT stream, seq, payload FROM messages")
        }


def messages_in(state):
    """Every message in a store, decoded, in the order of queuing."""
    with closing(sqlite3.connect(f"file:{state / 'permway.db'}?mode=ro", uri=True)) as database:
        return [decode(*row) for row in database.execute("SELECT topic, payload FROM messages ORDER BY id")]


@contextmanager
def small_disk(folder, size_mb):
    """A real file system at `folder`. Gives False if it cannot be mounted, which takes root."""
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={size_mb}m", "tmpfs", folder]
    mounted = sys.platform == "linux" and not subprocess.run(command, capture_output=True).returncode
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill_disk(disk):
    """Take every free byte. Returns the file that holds them."""
    try:
        with (disk / "filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(1 << 20)):
                pass
    except OSError as error:
        assert error.errno == errno.ENOSPC
    return disk / "filler"


def alert_event(chainage_m=500.0, kind="level_d1_peak", event="raised"):
    place = Place(
        track="main", chainage_m=chainage_m, placement="mapped", line_speed_kmh=160, line_speed_assumed=False
    )
    finding = Finding(
        kind=kind, severity="alert", time_s=TIME_S, value=11.0, limit=10.0, unit="mm", place=place
    )
    return AlertEvent(id=f"{kind}-{chainage_m}", event=event, time_s=TIME_S, finding=finding)


def segment(start_m=0.0):
    return SegmentResult(
        track="main",
        start_m=start_m,
        end_m=start_m + 100,
        time_s=TIME_S + start_m / 33,
        speed_kmh=120.0,
        source="axle",
        status=Status.MEASURED,
        sd_mm=0.9,
        sd_error_mm=0.02,
    )


def stretch(from_m, to_m, pass_number=1):
    """Its level, in every column, is the chainage in kilometres plus the pass number."""
    chainage_m = np.arange(from_m, to_m, 0.25 if to_m > from_m else -0.25)
    columns = dict.fromkeys(LEVEL_COLUMNS, chainage_m / 1000 + pass_number)
    columns |= {"chainage_m": chainage_m, "time_s": np.full(len(chainage_m), TIME_S)}
    return ProfileStretch(track="main", pass_number=pass_number, columns=columns)
