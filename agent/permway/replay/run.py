"""One replay: finds the journeys, decides where they are measured, and has them assessed here."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from permway.model.progress import Progress, no_progress
from permway.replay import destination
from permway.replay.measuring import Measured, Task, measure, measure_in_archive, measuring_ahead
from permway.replay.planning import ReplayRequest, plan_tasks

if TYPE_CHECKING:
    from permway.replay.assessing import Outcome

# A smaller log is hardly more than one block, so the stages would have nothing to do at once.
_FORKED_FROM_BYTES = 30_000_000


def replay(request: ReplayRequest, progress: Progress = no_progress) -> "Outcome":
    """If no journey can be read, the output folder and the state are left as they were."""
    destination.check_destination(
        request.out, [log for log in request.logs if isinstance(log, Path)], "--out"
    )
    tasks = plan_tasks(request.logs, request.out, request.config)
    with ExitStack() as stack:
        begun = stack.enter_context(measuring_ahead(tasks[0])) if _gains_by_forking(request, tasks) else None
        # Loaded only now, so that a lone journey is being measured meanwhile.
        from permway.replay.assessing import assess_and_write

        return assess_and_write(request, tasks, partial(_measure, request, len(tasks) == 1, begun), progress)


def _gains_by_forking(request: ReplayRequest, tasks: list[Task]) -> bool:
    is_lone_and_long = len(tasks) == 1 and tasks[0].size_bytes >= _FORKED_FROM_BYTES
    has_cores = (request.jobs or _cores()) > 1 and request.scheduler is None
    return is_lone_and_long and has_cores and sys.platform == "linux"


def _measure(
    request: ReplayRequest, is_lone: bool, begun: Measured | None, tasks: list[Task], stack: ExitStack
) -> Iterator[Measured]:
    if begun:
        return iter([begun])
    jobs, address = min(request.jobs or _cores(), len(tasks)), request.scheduler
    tasks = [replace(task, has_spare_core=jobs < _cores() and not address) for task in tasks]
    if not tasks or (jobs == 1 and address is None):
        return map(measure if is_lone else measure_in_archive, tasks)
    from permway.replay.workers import ClusterWorkers, LocalWorkers, Workers, measure_elsewhere

    workers: Workers = LocalWorkers(jobs) if address is None else ClusterWorkers(address)
    stack.callback(workers.close)
    return measure_elsewhere(tasks, request.out / destination.WORK_FOLDER, workers)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
