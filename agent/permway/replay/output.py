"""Results in, files and a report out. Earlier output is replaced only once the new is complete."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from permway.assess.ride.zones import ZoneStatistic, ZoneTally
from permway.config.settings import Settings
from permway.model.records import Comfort, Results, RideSection, SegmentResult, SegmentState
from permway.model.surface import SurfaceResult
from permway.replay.destination import (
    ALERTS,
    FAILURES,
    FILES,
    JOURNEY_TABLES,
    JOURNEYS,
    NOISE,
    PROFILE,
    REPORT,
    STATES,
    WORK_FOLDER,
)
from permway.replay.digest import Digest, JourneySummary
from permway.replay.profile_file import ProfileWriter, join_profiles
from permway.replay.record_files import RecordFile, join_lines, utc_text
from permway.replay.report import write_report
from permway.report.noise import ChannelNoise, channel_noise
from permway.tables.writing import write_csv


class Failure(NamedTuple):
    """A row of failures.csv: a log that could not be used."""

    journey: int
    log: str
    message: str


class JourneyRow(NamedTuple):
    """A row of journeys.csv."""

    journey: int
    log: str
    dated: bool
    start: datetime | str | None
    duration_s: float | None
    distance_m: float | None
    channels: str
    notes: str


class JourneyFiles:
    """One journey's share of each file, in a folder of its own. The caller adds `ALERTS`."""

    def __init__(self, folder: Path, journey: JourneySummary, settings: Settings) -> None:
        self.digest = Digest(journeys={journey.number: journey})
        self._journey = journey
        self._settings = settings
        self._tally = ZoneTally()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with ExitStack() as opened:
            self._profile = ProfileWriter(
                folder / PROFILE, journey.number, bool(settings.limits.measured_chord_m)
            )
            opened.callback(self._profile.close)
            self._segments, self._ride, self._comfort, self._surface, self._zones = (
                opened.enter_context(RecordFile.open(folder / name, record, extra=("dated", "journey")))
                for name, record in zip(
                    JOURNEY_TABLES,
                    (SegmentResult, RideSection, Comfort, SurfaceResult, ZoneStatistic),
                    strict=True,
                )
            )
            self._opened = opened.pop_all()

    def add(self, results: Results) -> None:
        """Write the journey's next results, and add them to its digest."""
        for stretch in results.profiles:
            self._profile.add(stretch, results.dated)
        for file, records in (
            (self._segments, results.segments),
            (self._ride, results.ride),
            (self._comfort, results.comfort),
            (self._surface, results.surface),
        ):
            file.write(records, results.dated, self._journey.number, dated=results.dated)
        self._tally.add(results.ride)
        self._journey.noise = channel_noise(results.noise, self._settings) or self._journey.noise
        self._journey.suspension = results.suspension or self._journey.suspension
        self.digest.add(self._journey, results)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        with self._opened:
            zones = self._tally.statistics(self._settings.ride)
            self._zones.write(zones, self._journey.dated, self._journey.number)


def assemble(
    out: Path,
    parts: Sequence[Path],
    digest: Digest,
    states: Iterable[SegmentState],
    failures: Sequence[Failure],
) -> Path:
    """Complete every file in the work folder. Returns where they are, for `deliver`."""
    folder = parts[0]
    if len(parts) > 1:
        (folder := out / WORK_FOLDER / "joined").mkdir(exist_ok=True)
        join_profiles((part / PROFILE for part in parts), folder / PROFILE)
        for name in (*JOURNEY_TABLES, ALERTS):
            join_lines([part / name for part in parts], folder / name, headed=name != ALERTS)
    ordered = sorted(states, key=lambda state: (state.track, state.start_m))
    with RecordFile.open(folder / STATES, SegmentState) as file:
        file.write(ordered)
    write_csv(folder / FAILURES, Failure._fields, failures)
    write_csv(
        folder / JOURNEYS,
        JourneyRow._fields,
        map(_journey_row, digest.journeys.values()),
    )
    write_csv(
        folder / NOISE,
        (*ChannelNoise._fields, "journey"),
        ((*noise, journey.number) for journey in digest.journeys.values() for noise in journey.noise),
    )
    write_report(folder / REPORT, folder / PROFILE, digest, ordered, failures)
    return folder


def _journey_row(journey: JourneySummary) -> JourneyRow:
    timed = journey.duration_s is not None
    return JourneyRow(
        journey.number,
        journey.name,
        journey.dated,
        utc_text(journey.start_s) if timed and journey.dated else None,
        journey.duration_s and round(journey.duration_s, 1),
        journey.distance_m or None,
        " ".join(journey.channels),
        "; ".join(journey.notes),
    )


def deliver(folder: Path, out: Path) -> None:
    """Move the complete files into the output folder, and remove the work folder."""
    for name in FILES:
        (folder / name).replace(out / name)
    shutil.rmtree(out / WORK_FOLDER, ignore_errors=True)


def write_results(
    out: Path, name: str, results: Iterable[Results], alerts: Iterable[bytes], settings: Settings
) -> Digest:
    """All of replay's files for one journey that ran elsewhere. `alerts` are its MQTT payloads."""
    folder, journey = out / WORK_FOLDER / "part", JourneySummary(number=1, name=name)
    states: dict[tuple[str, float], SegmentState] = {}
    with JourneyFiles(folder, journey, settings) as part:
        for result in results:
            journey.dated = result.dated
            part.add(result)
            states |= {(state.track, state.start_m): state for state in result.states}
    (folder / ALERTS).write_bytes(b"".join(payload + b"\n" for payload in alerts))
    part.digest.replay_settings = settings
    deliver(assemble(out, [folder], part.digest, states.values(), []), out)
    return part.digest
