"""Keeps the fleet's one state per segment equal to the agent's filter folded over every trusted pass."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import msgpack
import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, func, or_, select, update

from permway.centre.database import lock_defects
from permway.centre.gains import Calibration, calibrated, load_calibrations
from permway.centre.schema import defects, maintenance, passes, segments, unfolded
from permway.condition.kalman import FilterState, Pass, fold, limit_time_s
from permway.samples import SECONDS_PER_DAY

WEEK_S = 7 * SECONDS_PER_DAY
KEPT_WEEKS = 104
WEEKLY_VALUE = np.dtype("<f2")
_FIRST_MONDAY_S = 4 * SECONDS_PER_DAY
_UNMEASURED_WEEK = np.array(np.nan, WEEKLY_VALUE).tobytes()
# A round holds SQLite's only write lock, so these keep it to about a tenth of a second.
_SEGMENTS_PER_ROUND = 600
_REFOLDS_PER_ROUND = 8
# Passes this far from a defect can still bear on it.
_DEFECT_REACH_M = 100.0
_BEFORE_ALL_S = -1.0


def week_of(time_s: float) -> int:
    return math.floor((time_s - _FIRST_MONDAY_S) / WEEK_S)


def week_start_s(week: int) -> float:
    return _FIRST_MONDAY_S + week * WEEK_S


def unpack_state(state: bytes | None) -> FilterState | None:
    return None if state is None else FilterState.from_plain(msgpack.unpackb(state))


def refold_where(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    """Have segments folded again from their first pass."""
    connection.execute(update(segments).where(~segments.c.refold, *conditions).values(refold=True))


def fold_new_passes(connection: Connection) -> int:
    """Step some segments through their new passes. Returns how many segments it took on."""
    waiting = select(unfolded.c.segment_id).distinct().order_by(unfolded.c.segment_id)
    rows = _claim(connection, segments.c.id.in_(waiting.limit(8 * _SEGMENTS_PER_ROUND)), _SEGMENTS_PER_ROUND)
    if not rows:
        return 0
    taken = delete(unfolded).where(unfolded.c.segment_id.in_([row.id for row in rows]))
    earliest_s: dict[int, float] = {}
    for segment_id, time_s in connection.execute(taken.returning(*unfolded.c)):
        earliest_s[segment_id] = min(time_s, earliest_s.get(segment_id, math.inf))
    late = {row.id for row in rows if earliest_s.get(row.id, math.inf) <= (row.seen_s or _BEFORE_ALL_S)}
    if late:
        refold_where(connection, segments.c.id.in_(late))
    _fold(connection, [row for row in rows if row.id not in late and not row.refold], afresh=False)
    _mark_defects_near(connection, [row.id for row in rows])
    return len(rows)


def fold_again(connection: Connection) -> int:
    """Rebuild some of the segments whose past changed: by a late pass, maintenance or a new gain."""
    rows = _claim(connection, segments.c.refold, _REFOLDS_PER_ROUND)
    _fold(connection, rows, afresh=True)
    return len(rows)


def waiting_segments(connection: Connection) -> int:
    waiting = or_(segments.c.refold, segments.c.id.in_(select(unfolded.c.segment_id)))
    return connection.scalar(select(func.count()).where(waiting)) or 0


def _claim(connection: Connection, wanted: ColumnElement[bool], most: int) -> Sequence[Row[Any]]:
    """Lock segments that no other collector is working on."""
    query = select(segments).where(wanted).limit(most).with_for_update(skip_locked=True)
    return connection.execute(query).all()


def _fold(connection: Connection, rows: Sequence[Row[Any]], *, afresh: bool) -> None:
    if not rows:
        return
    names = ("time_s", "sd_mm", "sd_error_mm", "vehicle", "direction", "source")
    extra = ("trusted", "status", "lat", "lon", "sd_limit_mm", "segment_id")
    query = (
        select(*(passes.c[name] for name in (*names, *extra)))
        .join(segments, segments.c.id == passes.c.segment_id)
        .where(segments.c.id.in_([row.id for row in rows]))
        .order_by(segments.c.id, passes.c.time_s)
    )
    if not afresh:
        query = query.where(passes.c.time_s > func.coalesce(segments.c.seen_s, _BEFORE_ALL_S))
    found = {key: list(group) for key, group in groupby(connection.execute(query), lambda row: row[-1])}
    works = defaultdict(list)
    tracks = {row.track for row in rows}
    for work in connection.execute(select(maintenance).where(maintenance.c.track.in_(tracks))):
        works[work.track].append(work)
    calibrations = load_calibrations(connection)
    changes = [
        _folded(row, found.get(row.id, []), maintained_s(row, works[row.track]), calibrations, afresh)
        for row in rows
    ]
    connection.execute(update(segments).where(segments.c.id == bindparam("key")), changes)


def maintained_s(segment: Row[Any], works: Iterable[Row[Any]]) -> list[float]:
    """When work was recorded on any part of a segment."""
    return [work.time_s for work in works if work.start_m < segment.end_m and work.end_m > segment.start_m]


def _folded(
    segment: Row[Any],
    new: list[Row[Any]],
    maintenance_s: list[float],
    calibrations: Mapping[tuple[str, str], Calibration],
    afresh: bool,
) -> dict[str, Any]:
    state, weeks, measured_s = None, b"", None
    if not afresh:
        state, weeks, measured_s = unpack_state(segment.state), segment.weeks or b"", segment.measured_s
    lat, lon, limit_mm = segment.lat, segment.lon, segment.limit_mm
    trusted = []
    for *measured, is_trusted, _, pass_lat, pass_lon, pass_limit_mm, _ in new:
        if pass_lat is not None and pass_lon is not None and (is_trusted or lat is None):
            lat, lon = pass_lat, pass_lon
        if is_trusted:
            trusted.append(calibrated(Pass(*measured), calibrations))
            limit_mm = pass_limit_mm or limit_mm
    for week, group in groupby(trusted, lambda measured: week_of(measured.time_s)):
        of_week = list(group)
        state = fold(of_week, maintenance_s, state)
        assert state is not None
        weeks = _with_week(weeks, 1 if measured_s is None else week - week_of(measured_s), state.sd_mm)
        measured_s = of_week[-1].time_s
    return {
        "key": segment.id,
        "lat": lat,
        "lon": lon,
        "limit_mm": limit_mm,
        "seen_s": new[-1].time_s if new else segment.seen_s,
        "status": new[-1].status if new else segment.status,
        "measured_s": measured_s,
        "sd_mm": state and state.sd_mm,
        "limit_s": limit_time_s(state, limit_mm) if state and limit_mm else None,
        "state": state and msgpack.packb(state),
        "weeks": weeks,
        "refold": False,
    }


def _with_week(weeks: bytes, weeks_on: int, sd_mm: float) -> bytes:
    """The estimate at the end of each week, up to that of the last pass. NaN marks a week without one."""
    size = WEEKLY_VALUE.itemsize
    before = weeks + _UNMEASURED_WEEK * min(weeks_on - 1, KEPT_WEEKS) if weeks_on else weeks[:-size]
    return (before + np.array(min(sd_mm, 1000.0), WEEKLY_VALUE).tobytes())[-KEPT_WEEKS * size :]


def _mark_defects_near(connection: Connection, segment_ids: list[int]) -> None:
    near = defects.c.chainage_m.between(
        segments.c.start_m - _DEFECT_REACH_M, segments.c.end_m + _DEFECT_REACH_M
    )
    touched = (
        select(defects.c.id)
        .join(segments, (segments.c.track == defects.c.track) & near)
        .where(segments.c.id.in_(segment_ids), defects.c.owner.is_(None))
    )
    if ids := set(connection.scalars(touched)):
        lock_defects(connection)
        connection.execute(update(defects).where(defects.c.id.in_(ids)).values(stale=True))
