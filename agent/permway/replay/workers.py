"""Measures an archive's journeys in other processes, here or on a Dask cluster, and returns them in order."""

import gc
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, Protocol

from permway import __version__
from permway.errors import InputError, require_extra
from permway.replay import scratch
from permway.replay.allocator import reuse_freed_memory
from permway.replay.forking import ProcessDiedError, follow_parent
from permway.replay.measuring import JourneyEnd, Measured, Task, measure_to_file

# A scheduler answers at once if it is there, but its workers may still be starting.
_CONNECT_S = 10
_FIRST_WORKER_S = 60
# Journeys are assessed one after the other, so time that a worker takes from that is lost to the whole.
_WORKER_NICENESS = 10


class Workers(Protocol):
    """Somewhere to measure journeys."""

    @property
    def count(self) -> int:
        """How many journeys can be measured at once."""

    def submit(self, task: Task, path: Path) -> Any:
        """Start measuring a journey into the file `path`. Returns a future for `wait`."""

    def wait(self, future: Any, task: Task, path: Path) -> None:
        """Return once the file is complete."""

    def close(self) -> None:
        """Stop all work."""


class LocalWorkers:
    """`Workers` that are processes on this machine."""

    def __init__(self, count: int) -> None:
        self.count = count
        # A forked worker has nothing to import. Only Linux's libraries survive a fork.
        self._pool = _new_pool(count, "fork" if sys.platform == "linux" else "spawn")

    def submit(self, task: Task, path: Path) -> Future[None]:
        try:
            return self._pool.submit(measure_to_file, task, path, __version__)
        except BrokenProcessPool:
            self._pool = _new_pool(self.count)
            return self.submit(task, path)

    def wait(self, future: Future[None], task: Task, path: Path) -> None:
        if not isinstance(future.exception(), BrokenProcessPool):
            return future.result()
        # One death breaks the whole pool. Alone, a journey shows whether it was the cause.
        with _new_pool(1) as alone:
            try:
                alone.submit(measure_to_file, task, path, __version__).result()
            except BrokenProcessPool as error:
                raise ProcessDiedError from error

    def close(self) -> None:
        for worker in multiprocessing.active_children():
            worker.terminate()
        self._pool.shutdown(cancel_futures=True)


def _new_pool(count: int, method: str = "spawn") -> ProcessPoolExecutor:
    """Once work has begun, a fork would copy its threads in whatever state they are."""
    return ProcessPoolExecutor(count, multiprocessing.get_context(method), _start_worker)


def _start_worker() -> None:
    follow_parent()
    if hasattr(os, "nice"):
        os.nice(_WORKER_NICENESS)
    reuse_freed_memory()
    # Modules live to the end, so the collector need not walk them again and again.
    gc.freeze()


class ClusterWorkers:
    """`Workers` on a Dask cluster, whose scheduler gives a lost worker's journeys to the others."""

    def __init__(self, address: str) -> None:
        require_extra("cluster", "distributed")
        import distributed

        self._address = address
        self._dask: Any = distributed
        try:
            # A client that fails on its address hangs as it is collected.
            self._dask.comm.get_address_host_port(address)
            self._client = self._dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {address}: no Dask scheduler answers there ({error})") from error
        try:
            self._client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
        except TimeoutError as error:
            self.close()
            raise InputError(f"--scheduler {address}: the scheduler has no workers") from error

    @property
    def count(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def submit(self, task: Task, path: Path) -> Any:
        return self._client.submit(
            measure_to_file, task, path, __version__, pure=False, priority=-task.number
        )

    def wait(self, future: Any, task: Task, path: Path) -> None:
        try:
            future.result()
        except self._dask.KilledWorker as error:
            raise ProcessDiedError from error
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"--scheduler {self._address}: {error!r}; the same command resumes the replay"
            ) from error

    def close(self) -> None:
        self._client.close()


def measure_elsewhere(tasks: Sequence[Task], work: Path, workers: Workers) -> Iterator[Measured]:
    """Measurements wait in files, so memory stays flat; at most two a worker wait, so the disk does too."""
    futures: dict[str, Any] = {}

    def path_of(task: Task) -> Path:
        return work.absolute() / f"{task.key}.measured"

    def collect(task: Task) -> Measured:
        future, path = futures.pop(task.key, None), path_of(task)
        try:
            if future is not None:
                workers.wait(future, task, path)
            yield from scratch.load_all(path)
        except ProcessDiedError:
            yield JourneyEnd(failure=f"{task.name}: the process that read it died, repeatedly")
        finally:
            path.unlink(missing_ok=True)

    for index, task in enumerate(tasks):
        for coming in tasks[index : index + 2 * workers.count]:
            if coming.key not in futures and not path_of(coming).exists():
                futures[coming.key] = workers.submit(coming, path_of(coming))
        yield collect(task)
