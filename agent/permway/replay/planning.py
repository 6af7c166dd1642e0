"""Turns the paths that the user named into journeys, in time order, with the keys that a resume goes by."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from permway import __version__
from permway.config.file import Config
from permway.config.settings import Settings
from permway.errors import InputError
from permway.replay import destination
from permway.replay.measuring import Task
from permway.sources.logs import find_journeys
from permway.sources.logs.dataframe import LogOrigin

if TYPE_CHECKING:
    from permway.store import Store


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplayRequest:
    """What to replay, and where to. `publish` sends what is queued in a store; without it nothing is."""

    logs: Sequence[LogOrigin]
    out: Path
    config: Config
    state: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None
    publish: "Callable[[Store], object] | None" = None


def plan_tasks(logs: Sequence[LogOrigin], out: Path, config: Config) -> list[Task]:
    """A task for each journey. Earlier results in `out` are never taken for logs."""
    ours = destination.result_paths(out)
    journeys = [
        paths
        for paths in find_journeys(logs, config.log)
        if not (isinstance(paths[0], Path) and paths[0].resolve() in ours)
    ]
    if not journeys:
        raise InputError(f"{', '.join(map(str, logs))}: no logs found")
    # Workers get no more of the configuration than decides results: it also holds passwords.
    settings = Settings.model_construct(**{name: getattr(config, name) for name in Settings.model_fields})
    # A journey is assessed against all before it, so each key takes in the one before.
    shared = _stamps([config.route, config.log.position, *config.log.dbc])
    chain = hashlib.sha256(repr((__version__, settings, config.log, shared)).encode())
    tasks = []
    for number, paths in enumerate(journeys, start=1):
        stamps = _stamps(paths)
        chain.update(repr((number, stamps)).encode())
        size_bytes = sum(size for _, size, _ in stamps)
        tasks.append(Task(number, chain.hexdigest()[:20], paths, size_bytes, config.log, settings))
    return tasks


def _stamps(paths: Sequence[LogOrigin | None]) -> list[tuple[str, int, int]]:
    """The name, size and time of change of each file. A DataFrame has none, and is never resumed."""
    files = [
        file
        for path in paths
        if isinstance(path, Path)
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
    ]
    return [
        (str(file.resolve()), (stat := file.stat()).st_size, stat.st_ctime_ns)
        for file in files
        if file.exists()
    ]
