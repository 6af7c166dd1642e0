"""`permway.analyse`: a replay for Python, with its results as DataFrames.

The logs go through `run.replay`, as they do for the command, into a temporary folder. The finished files are
held in memory, so the tables and `Run.write` cannot differ from what the command gives.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeAlias, Unpack, cast

from permway.assess.ride.zones import ZoneStatistic
from permway.errors import InputError, require_extra
from permway.model.records import Comfort, RideSection, SegmentResult, SegmentState
from permway.model.surface import SurfaceResult
from permway.replay import destination, output, summary
from permway.replay.assessing import Outcome
from permway.replay.charts import Chart, all_charts, plotly_figure
from permway.replay.keywords import PathLike, ReadingKeywords, as_keywords, as_path, configuration
from permway.replay.planning import ReplayRequest
from permway.replay.run import replay
from permway.report.noise import ChannelNoise
from permway.report.page import Page
from permway.report.words import counted
from permway.sources.logs.dataframe import FrameLog, LogOrigin
from permway.tables.arrow import owned_reader

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

LogArgument: TypeAlias = "PathLike | pd.DataFrame"

# More would bury the rest of a notebook. `Run.figure` and the report have the others.
_CHARTS_IN_A_CELL = 3


class UnusableLogsError(InputError):
    """Some of the logs could not be used. `run` has the results of the others."""

    run: Run


def analyse(
    logs: LogArgument | Iterable[LogArgument],
    *,
    route: PathLike | None = None,
    config: PathLike | None = None,
    state: PathLike | None = None,
    **reading: Unpack[ReadingKeywords],
) -> Run:
    """Measure track level and ride in recorded logs, as `permway replay` does.

    Args:
        logs: A file, a folder, a DataFrame, or a list of these.
        route: A GeoJSON route, which gives chainage, line speeds and segment states.
        config: The vehicle's configuration. The other keywords replace what it states.
        state: A folder that keeps segment states and alerts between calls. Nothing else is written.
        **reading: How to read the logs, such as `map={"body_z": "az"}`, `units={"body_z": "g"}`,
            `rate=500`, `speed="30km/h"`, `start="2026-03-01 08:30"` or `timezone="Europe/Oslo"`.

    Raises:
        InputError: Something given cannot be used. The message says what, where and why.
    """
    require_extra("notebook", "pandas")
    origins = _origins(logs)
    try:
        loaded = configuration(config, route, reading)
        with TemporaryDirectory(prefix="permway-") as folder:
            out = Path(folder) / "results"
            # One job: worker processes would each import the caller's script again.
            request = ReplayRequest(
                logs=origins, out=out, config=loaded, state=as_path("state", state), jobs=1
            )
            outcome = replay(request)
            messages = "\n".join(failure.message for failure in outcome.failures)
            if not outcome.digest.journeys:
                raise InputError(messages)
            files = {name: (out / name).read_bytes() for name in destination.FILES}
    except InputError as error:
        raise InputError(as_keywords(str(error))) from None
    except OSError as error:
        raise InputError(_describe(error)) from None
    run = Run(files, outcome, origins)
    if outcome.failures:
        count = counted(len(outcome.failures), "log")
        unusable = UnusableLogsError(
            f"{count} could not be used; this error's `run` has the others' results:\n{as_keywords(messages)}"
        )
        unusable.run = run
        raise unusable
    return run


class Run:
    """The results of `analyse`. Each table has the columns of the file that `permway replay` writes.

    Times are UTC datetimes, or plain seconds if no log has a date. What was not measured is NaN.
    """

    def __init__(self, files: dict[str, bytes], outcome: Outcome, logs: Sequence[LogOrigin]) -> None:
        # It needs pandas, whose absence `analyse` has to report first.
        from permway.replay.result_tables import ResultTables

        self._files, self._outcome = files, outcome
        self._log_paths = [log.resolve() for log in logs if isinstance(log, Path)]
        self._tables = ResultTables(files, outcome.digest)

    @cached_property
    def segments(self) -> pd.DataFrame:
        """A row for each segment of each pass."""
        return self._tables.records(destination.SEGMENTS, SegmentResult)

    @cached_property
    def profile(self) -> pd.DataFrame:
        """A row for each 0.25 m of each pass."""
        return self._tables.profile()

    @cached_property
    def ride(self) -> pd.DataFrame:
        """A row for each UIC 518 section."""
        return self._tables.records(destination.RIDE, RideSection)

    @cached_property
    def ride_zones(self) -> pd.DataFrame:
        """The statistics of each ride value in each kind of zone, for each journey."""
        return self._tables.records(destination.RIDE_ZONES, ZoneStatistic)

    @cached_property
    def comfort(self) -> pd.DataFrame:
        """EN 12299 continuous comfort, a row for each 5 s."""
        return self._tables.records(destination.COMFORT, Comfort)

    @cached_property
    def surface(self) -> pd.DataFrame:
        """A row for each 25 m of each rail. It needs axle boxes sampled at 1 kHz or more."""
        return self._tables.records(destination.SURFACE, SurfaceResult)

    @cached_property
    def states(self) -> pd.DataFrame:
        """Each segment's filtered condition over all its passes. It needs a route and dated logs."""
        return self._tables.records(destination.STATES, SegmentState)

    @cached_property
    def alerts(self) -> pd.DataFrame:
        """A row for each alert event, with the fields that it has on MQTT."""
        return self._tables.alerts()

    @cached_property
    def journeys(self) -> pd.DataFrame:
        """A row for each journey. The other tables give its number as `journey`."""
        return self._tables.records(destination.JOURNEYS, output.JourneyRow)

    @cached_property
    def noise(self) -> pd.DataFrame:
        """A row for each vertical sensor in each journey, with the lowest speed at which it gives level."""
        return self._tables.records(destination.NOISE, ChannelNoise)

    @cached_property
    def notes(self) -> pd.DataFrame:
        """What was assumed or left out. `journey` is empty where a note concerns the whole run."""
        return self._tables.notes()

    def write(self, folder: PathLike) -> None:
        """Write the files of `permway replay`. Changes made to the tables are not in them."""
        out = as_path("folder", folder)
        destination.check_destination(out, self._log_paths, "destination")
        try:
            (work := out / destination.WORK_FOLDER / "written").mkdir(parents=True, exist_ok=True)
            for name, content in self._files.items():
                (work / name).write_bytes(content)
            output.deliver(work, out)
        except OSError as error:
            raise InputError(_describe(error)) from None

    def figure(self, track: str | None = None, journey: int | None = None) -> Figure:
        """The strip chart as a plotly figure.

        Name the `track` if there are several. Without a route each journey has a chart: name the `journey`.
        """
        chosen = [
            chart
            for chart in self._charts
            if track in (None, chart.key.track) and (journey is None or chart.key.journey in (0, journey))
        ]
        # Ride against time stands in only where no distance is known.
        chosen = [chart for chart in chosen if chart.by_chainage] or chosen
        if len(chosen) != 1:
            titles = "; ".join(chart.title for chart in self._charts)
            raise InputError(
                f"choose one chart with track= or journey=: {titles}" if titles else "nothing was measured"
            )
        return plotly_figure(chosen[0])

    @cached_property
    def _charts(self) -> list[Chart]:
        profile = owned_reader(self._files[destination.PROFILE])
        return list(all_charts(self._outcome.digest, profile, self._outcome.states))

    def __repr__(self) -> str:
        lines = summary.summary_lines(self._outcome.digest)
        tables = (
            "Tables: segments, profile, ride, ride_zones, comfort, surface, states, alerts, journeys, "
            "noise, notes"
        )
        return as_keywords("\n".join([f"permway.Run of {lines[0]}", *lines[1:], tables]))

    def _repr_html_(self) -> str:
        """For Jupyter: the summary and the strip charts, which need no network."""
        parts = [f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>']
        if charts := self._charts[:_CHARTS_IN_A_CELL]:
            page = Page("Strip charts")
            for chart in charts:
                page.subheading(chart.title)
                page.figure(chart.figure, choices=chart.choices)
            parts.append(page.inline_frame())
        if more := len(self._charts) - len(charts):
            parts.append(f"<p>{counted(more, 'more chart')}: see figure() or the report.</p>")
        return "".join(parts)


def _origins(logs: object) -> list[LogOrigin]:
    import pandas as pd

    # A generator, as from Path.glob, is as good as a list.
    is_many = isinstance(logs, Iterable) and not isinstance(logs, str | bytes | Mapping)
    is_many = is_many and not hasattr(logs, "shape")
    given = list(cast(Iterable[object], logs)) if is_many else [logs]
    if not given:
        raise InputError("logs: the list is empty")
    origins: list[LogOrigin] = []
    for number, log in enumerate(given, start=1):
        if isinstance(log, pd.DataFrame):
            origins.append(FrameLog(log, number if len(given) > 1 else 0))
        elif isinstance(log, str | os.PathLike):
            origins.append(as_path("logs", log))
        else:
            raise InputError(f"logs: expected a path or a pandas DataFrame, not {type(log).__name__}")
    return origins


def _describe(error: OSError) -> str:
    return (f"{error.filename}: " if error.filename else "") + str(error.strerror or error)
