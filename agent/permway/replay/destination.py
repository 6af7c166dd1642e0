"""The output folder, and the names of the files in it."""

from collections.abc import Iterable
from pathlib import Path

from permway.errors import InputError

WORK_FOLDER = ".unfinished"
PROFILE, ALERTS, REPORT = "profile.parquet", "alerts.jsonl", "report.html"
SEGMENTS, RIDE, COMFORT, RIDE_ZONES = "segments.csv", "ride.csv", "comfort.csv", "ride_zones.csv"
STATES, JOURNEYS, NOISE, FAILURES = "states.csv", "journeys.csv", "noise.csv", "failures.csv"
SURFACE = "surface.csv"
JOURNEY_TABLES = (SEGMENTS, RIDE, COMFORT, SURFACE, RIDE_ZONES)
FILES = (PROFILE, *JOURNEY_TABLES, STATES, ALERTS, JOURNEYS, NOISE, FAILURES, REPORT)


def result_paths(out: Path) -> set[Path]:
    """The files that a replay into this folder replaces."""
    return {(out / name).resolve() for name in FILES}


def check_destination(out: Path, logs: Iterable[Path], called: str) -> None:
    """Refuse a folder that cannot take the results. `called` is the user's name for it."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: {called} must be a folder, and this is a file")
    replaced = result_paths(out)
    for log in logs:
        if log.resolve() in replaced:
            raise InputError(f"{log}: the results would overwrite this log; choose another {called}")
