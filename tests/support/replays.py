"""Simulated logs on disk, and replay's files read back."""

import csv
import json

import pyarrow.parquet as pq

from permway_sim.defects import Dip
from permway_sim.files import write_log
from permway_sim.journey import DEFAULT_START_S, simulate
from permway_sim.track import make_track

DIP_M = 840


def dipped_track(length_m=1500, **options):
    return make_track(length_m, seed=21, defects=[Dip(DIP_M, 12.0)], **options)


def write_day(track, day, path, **options):
    return write_log(simulate(track, seed=day, start_s=DEFAULT_START_S + day * 86_400, **options), path)


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def alerts(out, kind=None):
    events = [json.loads(line) for line in (out / "alerts.jsonl").read_text(encoding="utf-8").splitlines()]
    return [event for event in events if kind in (None, event["kind"])]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_results(out, expected):
    for name in (
        "segments.csv",
        "ride.csv",
        "ride_zones.csv",
        "comfort.csv",
        "states.csv",
        "alerts.jsonl",
        "journeys.csv",
    ):
        assert (out / name).read_text(encoding="utf-8") == (expected / name).read_text(encoding="utf-8"), name
    assert pq.read_table(out / "profile.parquet").equals(pq.read_table(expected / "profile.parquet"))
