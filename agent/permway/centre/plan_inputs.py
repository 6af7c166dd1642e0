"""Reads from the database what the plan is made of, in the forms that `permway.forecast.work` takes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, Select, exists, func, select

from permway.centre import forecast_schema
from permway.centre.bulk_rows import plain_rows
from permway.centre.condition import on_track
from permway.centre.day_means import stored_means
from permway.centre.forecasts import stored_forecasts, stored_seasons_mm, stored_tampings
from permway.centre.network import measured_lines, track_names
from permway.centre.schema import LEVEL_RESTORED, defects, maintenance, segments
from permway.forecast.work.places import Section
from permway.forecast.work.programme import with_found_work
from permway.forecast.work.readings import Readings, covered
from permway.forecast.work.sites import defect_table
from permway.locate.route import Route
from permway.locate.track import Track
from permway.model.earth import lengths_m


def frame(connection: Connection, query: Select[Any]) -> pd.DataFrame:
    """A query's rows. A column of numbers stays one even if it is empty."""
    table = pd.DataFrame(plain_rows(connection, query), columns=list(query.selected_columns.keys()))
    return table.astype({name: float for name in table if name.endswith(("_m", "_mm", "_s", "_date"))})


def within(section: Section, track: ColumnElement[str]) -> list[ColumnElement[bool]]:
    """Selects the section's tracks, whole: a job that reaches into the section is judged as one."""
    return [track.in_(section.tracks)] if section.tracks else []


def forecasts(
    connection: Connection, section: Section, at_s: float, least_probability: float = 0.0
) -> pd.DataFrame:
    """The section's rows of `stored_forecasts`, with the due dates that every other page shows."""
    return section.cut(stored_forecasts(connection, at_s, section.tracks, least_probability))


def unforecast_segments(connection: Connection, section: Section) -> int:
    """How many of the section's measured segments have no forecast yet."""
    inside = segments.c.end_m > section.start_m, segments.c.start_m < section.end_m
    is_forecast = exists().where(forecast_schema.forecasts.c.segment_id == segments.c.id)
    query = select(func.count()).where(*_measured(section), *inside, ~is_forecast)
    return connection.scalar(query) or 0


def _measured(section: Section) -> list[ColumnElement[bool]]:
    return [on_track(None), segments.c.measured_s.is_not(None), *within(section, segments.c.track)]


def records(connection: Connection, section: Section) -> pd.DataFrame:
    """The records of work that lifted the track, less those withdrawn."""
    columns = (maintenance.c[name] for name in ("id", "track", "start_m", "end_m", "time_s", "work"))
    return frame(connection, select(*columns).where(LEVEL_RESTORED, *within(section, maintenance.c.track)))


def works(connection: Connection, section: Section) -> pd.DataFrame:
    """Recorded work, and the tampings that only the passes show."""
    return with_found_work(records(connection, section), stored_tampings(connection, section.tracks))


def track_defects(connection: Connection, section: Section, since_s: float | None = None) -> pd.DataFrame:
    """The open defects of mapped track, and with `since_s` also those that have ended since."""
    wanted = defects.c.state == "open"
    if since_s is not None:
        wanted |= (defects.c.cleared_s >= since_s) | (defects.c.closed_s >= since_s)
    query = select(defects).where(
        wanted, defects.c.state != "new", defects.c.owner.is_(None), ~defects.c.trial
    )
    rows = []
    for row in connection.execute(query.where(*within(section, defects.c.track))):
        entry = row._asdict() | {"defect": row.id, "unit": row.summary["unit"], "ending": ""}
        if row.state != "open":
            repaired = row.state == "cleared" or (row.cleared_s or 0.0) > row.last_s
            entry["ending"] = "repaired" if repaired else "closed"
            entry["ended_s"] = row.cleared_s if row.state == "cleared" else row.closed_s
        rows.append(entry)
    return defect_table(rows)


def plannable_tracks(connection: Connection, route: Route | None) -> set[str]:
    """The names that a section may use."""
    return {*track_names(connection), *(route.by_name if route else ())}


def ground(connection: Connection, route: Route | None, names: Iterable[str]) -> Route:
    """The named tracks of the route, and a line through the segments of each that it lacks."""
    wanted = set(names)
    tracks = [track for track in (route.tracks if route else ()) if track.name in wanted]
    for name, lines in measured_lines(
        connection, route, wanted.intersection(track_names(connection))
    ).items():
        for line in lines:
            marks = zip(lengths_m(line.lon, line.lat).tolist(), line.chainage_m.tolist(), strict=True)
            tracks.append(Track(name, line.lon, line.lat, list(marks)))
    return Route(tracks)


def readings(
    connection: Connection,
    section: Section,
    worked: pd.DataFrame,
    *,
    under: pd.DataFrame | None = None,
    between_s: tuple[float, float] | None = None,
) -> Readings:
    """Trusted passes on the fleet's scale, as a mean for each day that `worked` does not split.

    `under` keeps only the passes of segments that are both worked and under one of these stretches, and
    only the tracks that may have such.
    `between_s` keeps those of a period, and each segment's last ones before it.
    """
    columns = (segments.c[name] for name in ("id", "track", "start_m", "end_m", "limit_mm"))
    query = select(*columns).where(*_measured(section))
    if under is not None:
        query = query.where(segments.c.track.in_(set(under["track"]) & set(worked["track"])))
    measured = frame(connection, query)
    measured = measured.sort_values(["track", "start_m"], ignore_index=True)
    rows = np.arange(len(measured))
    if under is not None:
        rows = np.intersect1d(covered(measured, under)[1], covered(measured, worked)[1])
    ids = measured["id"][rows].tolist()
    segment_id, means = stored_means(connection, ids, worked["time_s"], between_s[0] if between_s else None)
    segment = pd.Index(measured["id"]).get_indexer(segment_id)
    order = np.lexsort((means["time_s"], segment))
    if between_s is not None:
        order = order[means["time_s"][order] < between_s[1]]
    return Readings(
        measured,
        segment[order],
        **{name: means[name][order] for name in ("time_s", "sd_mm", "passes", "by_car")},
        seasons_mm=stored_seasons_mm(connection, measured["id"], ids),
    )
