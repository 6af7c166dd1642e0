"""The second stage of a replay: journeys are assessed in time order, and each is kept as it completes."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from permway.assess.assessor import Assessor
from permway.config.file import Config
from permway.errors import InputError
from permway.memory import Changes, Draft
from permway.model.progress import Progress
from permway.model.records import Results, SegmentState
from permway.replay import destination, output, scratch
from permway.replay.digest import Digest, JourneySummary
from permway.replay.measuring import JourneyEnd, Measured, Task
from permway.replay.planning import ReplayRequest
from permway.replay.state import ReplayState

if TYPE_CHECKING:
    from permway.locate.route import Route

# A part's record is named "storing" until its transaction has committed.
_DONE, _STORING = "done", "storing"


@dataclass(slots=True)
class Outcome:
    """What a replay found. `resumed` counts the journeys that an interrupted one had completed."""

    digest: Digest = field(default_factory=Digest)
    failures: list[output.Failure] = field(default_factory=list)
    states: list[SegmentState] = field(default_factory=list)
    resumed: int = 0


@dataclass(frozen=True, slots=True)
class _Assessed:
    """All that a resume needs of a journey, besides its part of the files."""

    digest: Digest | None = None
    changes: Changes = field(default_factory=dict)
    failure: str | None = None


# Starts measuring those of the journeys that are not done yet, and gives them in order.
Measure = Callable[[list[Task], ExitStack], Iterator[Measured]]


def assess_and_write(
    request: ReplayRequest, tasks: list[Task], measure: Measure, progress: Progress
) -> Outcome:
    """All that follows the planning of a replay."""
    route, out = _load_route(request.config.route), request.out
    with _work_folder(out) as work:
        # An outbox in the work folder lets a publication that broke off be resumed.
        state_dir = request.state or (work / "outbox" if request.publish else None)
        with ReplayState(state_dir, request.config, queue=request.publish is not None) as state:
            run = _ReplayInProgress(request, route, state, tasks, progress)
            parts, outcome = run.assess_all(measure), run.outcome
            if not parts:
                for task in tasks:
                    shutil.rmtree(run.part_of(task))
                return outcome
            outcome.states = list(run.states())
            folder = output.assemble(out, parts, outcome.digest, outcome.states, outcome.failures)
            if request.publish is not None and state.store is not None:
                try:
                    request.publish(state.store)
                except InputError as error:
                    raise InputError(f"{error}; the same command resumes the replay") from error
        (folder / _DONE).unlink(missing_ok=True)
        output.deliver(folder, out)
    return outcome


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """It stays for as long as it holds work, which may also be that of an earlier, interrupted replay."""
    work, out_is_new = out / destination.WORK_FOLDER, not out.exists()
    work.mkdir(parents=True, exist_ok=True)
    try:
        yield work
    finally:
        with suppress(OSError):
            work.rmdir()
            if out_is_new:
                out.rmdir()


def _load_route(path: Path | None) -> "Route | None":
    if path is None:
        return None
    from permway.sources.route_file import load_route

    return load_route(path)


def _empty_digest(config: Config, route: "Route | None") -> Digest:
    if route is None:
        return Digest(config)
    limits = config.limits.with_fra_classes(route.fra_classes())
    return Digest(config.model_copy(update={"limits": limits}), frozenset(route.by_name))


class _ReplayInProgress:
    """Takes the journeys through measuring and assessing, and keeps each one as it completes."""

    def __init__(
        self,
        request: ReplayRequest,
        route: "Route | None",
        state: ReplayState,
        tasks: list[Task],
        progress: Progress,
    ) -> None:
        self.outcome = Outcome(_empty_digest(request.config, route))
        self._route, self._state, self._tasks = route, state, tasks
        self._progress = progress
        self._work = request.out / destination.WORK_FOLDER
        self._total_bytes = max(sum(task.size_bytes for task in tasks), 1)
        self._done_bytes = 0

    def part_of(self, task: Task) -> Path:
        """The folder that holds one journey's share of the files."""
        return self._work / f"{task.key}-{self._state.identity}"

    def assess_all(self, measure: Measure) -> list[Path]:
        """Returns the folders of the journeys that have results."""
        parts = []
        while self.outcome.resumed < len(self._tasks) and self._is_done(self._tasks[self.outcome.resumed]):
            self.outcome.resumed += 1
        with ExitStack() as stack:
            measured = measure(self._tasks[self.outcome.resumed :], stack)
            for index, task in enumerate(self._tasks):
                if index < self.outcome.resumed:
                    (assessed,) = scratch.load_all(self.part_of(task) / _DONE)
                    self._state.resume(assessed.changes, self.part_of(task) / destination.ALERTS)
                else:
                    with closing(next(measured)) as items:
                        assessed = self._assess(task, items)
                self._done_bytes += task.size_bytes
                if assessed.digest is None:
                    self.outcome.failures.append(
                        output.Failure(task.number, task.name, str(assessed.failure))
                    )
                else:
                    self.outcome.digest.merge(assessed.digest)
                    parts.append(self.part_of(task))
        self._progress("Writing the report", 1.0)
        return parts

    def states(self) -> Iterator[SegmentState]:
        """The state of every segment that is known, also from earlier replays."""
        if self._route is not None or self._state.store is not None:
            from permway.assess.history import stored_states

            yield from stored_states(self._state.memory)

    def _is_done(self, task: Task) -> bool:
        part = self.part_of(task)
        if (part / _STORING).exists() and self._state.last_stored() == task.key:
            (part / _STORING).replace(part / _DONE)
        return (part / _DONE).exists()

    def _assess(self, task: Task, items: Measured) -> _Assessed:
        # The journey works on a draft, so one that fails half-way leaves no trace in the state.
        draft = Draft(self._state.memory)
        assessor = Assessor(task.settings, self._route, draft)
        journey, folder = JourneySummary(number=task.number, name=task.name), self.part_of(task)
        outgoing: list[Results] = []
        with output.JourneyFiles(folder, journey, task.settings) as part:
            for item in items:
                if isinstance(item, JourneyEnd):
                    journey.dated, journey.channels, journey.notes = item.dated, item.channels, item.notes
                    journey.start_s, journey.end_s = item.span_s
                    break
                results = assessor.assess(item.measurements)
                draft.apply(results.changes)
                part.add(results)
                outgoing.append(self._state.to_send(results))
                self._progress(
                    task.paths[0].name,
                    (self._done_bytes + item.fraction_read * task.size_bytes) / self._total_bytes,
                )
        assert isinstance(item, JourneyEnd)
        if item.failure is not None:
            assessed = _Assessed(failure=item.failure)
            self._save(assessed, folder / _DONE)
            return assessed
        part.digest.add_open_alerts(journey, assessor.open_alerts())
        assessed = _Assessed(part.digest, draft.take_changes() if journey.dated else {})
        with self._state.storing(task.key, assessed.changes, outgoing, folder / destination.ALERTS):
            self._save(assessed, folder / _STORING)
        with suppress(FileNotFoundError):
            (folder / _STORING).replace(folder / _DONE)
        return assessed

    def _save(self, assessed: _Assessed, path: Path) -> None:
        # A lone journey that touches no store can simply be replayed again.
        if len(self._tasks) > 1 or self._state.store is not None:
            with scratch.appearing_whole(path) as file:
                scratch.dump(assessed, file)
