"""The first stage of one journey, which needs nothing from any other: read it and measure it."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from permway import __version__
from permway.config.logs import LogOptions
from permway.config.settings import Settings
from permway.errors import InputError
from permway.measure.frames.framer import Framer
from permway.measure.records import FrameBatch
from permway.model.measurement import Measurement
from permway.model.samples import Block, Series
from permway.replay import scratch
from permway.replay.coupling import CouplingWatch
from permway.replay.forking import ProcessDiedError, forked
from permway.sources.logs import open_log
from permway.sources.logs.dataframe import LogOrigin

# Two minutes at 2 kHz: enough to make the fixed cost of a block negligible, in about 20 MB.
_BULK_ROWS = 250_000
# Giving memory back takes time, so it is done only now and then.
_BLOCKS_PER_RELEASE = 32
_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class Task:
    """One journey to measure. `key` changes with anything that would change its results."""

    number: int
    key: str
    paths: list[LogOrigin]
    size_bytes: int
    options: LogOptions
    settings: Settings
    # Relative paths start here. A cluster's worker has a working directory of its own.
    folder: Path = field(default_factory=Path.cwd)
    # Without one, threads would only take time from the process that assesses, for which all others wait.
    has_spare_core: bool = True

    @property
    def name(self) -> str:
        """The journey's first log, as the user named it."""
        more = len(self.paths) - 1
        return str(self.paths[0]) + (f" and {more} more" if more else "")


@dataclass(frozen=True, slots=True)
class _FramedBlock:
    batches: list[FrameBatch]
    channels: frozenset[str]
    fraction_read: float


@dataclass(frozen=True, slots=True)
class MeasuredBlock:
    """What one block of samples gave, and how much of the journey has been read."""

    measurements: list[Measurement]
    fraction_read: float


@dataclass(frozen=True, slots=True)
class JourneyEnd:
    """The last item of a journey. After a `failure`, its blocks count for nothing."""

    failure: str | None = None
    dated: bool = True
    span_s: tuple[float, float] = (0.0, 0.0)
    channels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


Measured = Generator[MeasuredBlock | JourneyEnd, None, None]


def measure(task: Task) -> Measured:
    """A journey's measurements, block by block. Bad input is reported in the `JourneyEnd`, not raised."""
    with closing(_framed(task)) as framed:
        if task.has_spare_core:
            with closing(_one_ahead(framed)) as ready:
                yield from _measured(task, ready)
        else:
            yield from _measured(task, framed)


@contextmanager
def measuring_ahead(task: Task) -> Iterator[Measured]:
    """As `measure`, but begun at once: one process reads and frames, and another measures."""

    def received(items: Iterator[MeasuredBlock | JourneyEnd]) -> Measured:
        try:
            yield from items
        except ProcessDiedError:
            yield JourneyEnd(failure=f"{task.name}: the process that read it died")

    with forked(_framed(task)) as framed, forked(_measured(task, framed)) as measured:
        yield received(measured)


def _measured(task: Task, framed: Iterator[_FramedBlock | JourneyEnd]) -> Measured:
    # Loaded only now, so that reading has begun meanwhile.
    from permway.measure.measurer import Measurer

    measurer = None
    for item in framed:
        if isinstance(item, _FramedBlock):
            measurer = measurer or Measurer(task.settings, item.channels)
            yield MeasuredBlock(measurer.measure(item.batches), item.fraction_read)
            continue
        if measurer and item.failure is None:
            yield MeasuredBlock(measurer.finish(), 1.0)
        yield item


def _framed(task: Task) -> Generator[_FramedBlock | JourneyEnd, None, None]:
    try:
        log = open_log(task.paths, task.options)
        framer = Framer(task.settings, log.channels)
        coupling, end_s = CouplingWatch(task.settings), log.start_s
        blocks = _in_bulk(log.blocks())
        blocks = _one_ahead(blocks) if log.is_slow_to_read and task.has_spare_core else blocks
        with closing(blocks):
            for number, block in enumerate(blocks, 1):
                yield _FramedBlock(list(framer.feed(block)), log.channels, log.fraction_read)
                coupling.add(block)
                end_s = block.until_s + (block.utc_offset_s or 0.0)
                if number % _BLOCKS_PER_RELEASE == 0:
                    _release_free_memory()
        yield _FramedBlock(list(framer.finish()), log.channels, 1.0)
        notes = [*log.notes, *coupling.notes()]
        yield JourneyEnd(None, log.dated, (log.start_s, end_s), sorted(log.channels), notes)
    except InputError as error:
        named = any(path.name in str(error) for path in task.paths)
        yield JourneyEnd(failure=str(error) if named else f"{task.name}: {error}")
    except OSError as error:
        yield JourneyEnd(failure=f"{error.filename or task.name}: {error.strerror or error}")


def measure_in_archive(task: Task) -> Measured:
    """As `measure`, but an unexpected error is a failure too, so that the other logs keep their results."""
    try:
        yield from measure(task)
    except Exception as error:
        yield JourneyEnd(failure=f"{task.name}: unexpected {error!r}; replay it alone for the details")


def measure_to_file(task: Task, path: Path, version: str) -> None:
    """What a worker runs."""
    if version != __version__:
        raise InputError(f"a worker has permway {__version__}, and this machine has {version}")
    folder, options = task.folder, task.options
    given = {str(folder / log): str(log) for log in task.paths if isinstance(log, Path)}
    files = {
        "dbc": tuple(folder / dbc for dbc in options.dbc),
        "position": options.position and folder / options.position,
    }
    task = replace(task, paths=[*map(Path, given)], options=options.model_copy(update=files))
    for needed in (path.parent, *(Path(log).parent for log in given)):
        if not needed.exists():
            raise InputError(f"{needed}: a worker cannot see this; share it under the same path")

    def as_given(text: str) -> str:
        return reduce(lambda text, names: text.replace(*names), given.items(), text)

    with scratch.appearing_whole(path) as file:
        for item in measure_in_archive(task):
            if isinstance(item, JourneyEnd):
                item = replace(
                    item, failure=item.failure and as_given(item.failure), notes=[*map(as_given, item.notes)]
                )
            scratch.dump(item, file)


def _release_free_memory() -> None:
    """The C allocator keeps what its threads have freed, and on a long log that creeps up."""
    pa.system_memory_pool().release_unused()


def _in_bulk(blocks: Iterator[Block]) -> Generator[Block, None, None]:
    """Join small blocks, since each costs the pipeline some milliseconds whatever its size."""
    waiting: list[Series] = []
    for block in blocks:
        waiting += block.series
        if sum(len(series.time_s) for series in waiting) >= _BULK_ROWS or not block.series:
            yield replace(block, series=tuple(waiting))
            waiting = []
    if waiting:
        yield replace(block, series=tuple(waiting))


def _one_ahead(items: Iterator[_Item]) -> Generator[_Item, None, None]:
    """Make the next item in a thread while this one is used. Arrow and NumPy release the interpreter."""
    with ThreadPoolExecutor(1, "ahead") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
