"""Keeps each segment's state equal to the agent's Kalman filter run over the fleet's trusted passes.

A pass that is newer than all the others takes one step of the filter. A late pass, backdated maintenance or
a new gain changes the past, so the state is rebuilt from the checkpoint of that week.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgpack
import numpy as np
from sqlalchemy import ColumnElement, Connection, Double, Row, cast, delete, func, or_, select, update

from permway.assess.kalman import FilterState, KnownUpdates, Pass, fold, updates_ahead
from permway.assess.matching import FARTHEST_MATCH_M
from permway.centre.bulk_rows import plain_rows, replace_rows, update_by_id
from permway.centre.database import among, counter, lock_defects
from permway.centre.gains import calibrated, load_calibrations
from permway.centre.schema import (
    LEVEL_RESTORED,
    checkpoints,
    defects,
    maintenance,
    passes,
    segments,
    waiting_passes,
)
from permway.centre.segment_limits import raise_if_rough, segment_limit_mm, trains_limit
from permway.centre.summaries import SUMMARISED_UNTIL, summarised
from permway.centre.track_limits import TrackLimits
from permway.model.units import SECONDS_PER_DAY

WEEK_S = 7 * SECONDS_PER_DAY
# Two years of weekly values, for the heat map. Half precision is enough to choose a colour.
KEPT_WEEKS = 104
WEEKLY_VALUE = np.dtype("<f2")
# The epoch began on a Thursday.
_FIRST_MONDAY_S = 4 * SECONDS_PER_DAY
_UNMEASURED_WEEK = struct.pack("<e", math.nan)
# A round holds SQLite's only write lock, so these keep it to about a tenth of a second.
_SEGMENTS_PER_ROUND = 1000
_REBUILT_PER_ROUND, _REBUILT_PASSES = 500, 3000
_earlier = checkpoints.alias()
# The week of the last checkpoint that a segment's change leaves standing, and the passes from then on.
_LAST_WEEK = (
    select(_earlier.c.week)
    .where(_earlier.c.segment_id == segments.c.id)
    .where(_earlier.c.week <= (segments.c.refold_s - _FIRST_MONDAY_S) / WEEK_S)
    .order_by(_earlier.c.week.desc())
    .limit(1)
    .correlate(segments)
    .scalar_subquery()
)
_SINCE_CHECKPOINT = passes.c.time_s >= func.coalesce(cast(_LAST_WEEK, Double) * WEEK_S + _FIRST_MONDAY_S, 0.0)
# A pass is read as the fields of `Pass`, and then whether it is trusted.
_TRUSTED = len(Pass._fields)
_NEW_PASS = (*Pass._fields, "trusted", "status", "lat", "lon", "sd_limit_mm", "line_speed_kmh", "segment_id")
# The defects that passes over a segment can bear on.
NEAR_SEGMENT = (segments.c.track == defects.c.track) & defects.c.chainage_m.between(
    segments.c.start_m - FARTHEST_MATCH_M, segments.c.end_m + FARTHEST_MATCH_M
)


def week_of(time_s: float) -> int:
    """The number of the week, from Monday in UTC, that holds a time."""
    return math.floor((time_s - _FIRST_MONDAY_S) / WEEK_S)


def week_start_s(week: int) -> float:
    """When a numbered week begins."""
    return _FIRST_MONDAY_S + week * WEEK_S


def unpack_state(state: bytes | None) -> FilterState | None:
    """The filter's state from a `state` column."""
    return None if state is None else FilterState.from_plain(msgpack.unpackb(state))


class _Progress(NamedTuple):
    """How far the filter has got. `weeks` ends with the week of `measured_s`, that of the last pass."""

    state: FilterState | None = None
    measured_s: float | None = None
    weeks: bytes = b""


def mark_for_rebuild(connection: Connection, from_s: Any, *conditions: ColumnElement[bool]) -> None:
    """Have segments' states rebuilt from a time on."""
    sooner = segments.c.refold_s.is_(None) | (segments.c.refold_s > from_s)
    connection.execute(update(segments).where(sooner, *conditions).values(refold_s=from_s))


def add_new_passes(connection: Connection, limits: TrackLimits) -> int:
    """Step some segments through their new passes. Returns how many segments it took on."""
    waiting = select(waiting_passes.c.segment_id).distinct().order_by(waiting_passes.c.segment_id)
    # More are named than taken, since other collectors may be holding the first of them.
    rows = _claim(connection, segments.c.id.in_(waiting.limit(4 * _SEGMENTS_PER_ROUND)), _SEGMENTS_PER_ROUND)
    if not rows:
        return 0
    ids = [row.id for row in rows]
    earliest_s: dict[int, float] = {}
    taken = (
        delete(waiting_passes)
        .where(among(connection, waiting_passes.c.segment_id, ids))
        .returning(*waiting_passes.c)
    )
    for segment_id, time_s in plain_rows(connection, taken):
        earliest_s[segment_id] = min(time_s, earliest_s.get(segment_id, math.inf))
    in_order, late = [], []
    for row in rows:
        from_s = min(earliest_s.get(row.id, math.inf), math.inf if row.refold_s is None else row.refold_s)
        if row.refold_s is not None or from_s <= (row.seen_s or 0.0):
            late.append({"key": row.id, "refold_s": from_s})
        else:
            in_order.append((row, _Progress(unpack_state(row.state), row.measured_s, row.weeks or b"")))
    update_by_id(connection, segments, late)
    _update_states(connection, in_order, passes.c.time_s > func.coalesce(segments.c.seen_s, 0.0), limits, {})
    mark_defects_near(connection, ids)
    return len(rows)


def rebuild_states(connection: Connection, limits: TrackLimits) -> int:
    """Rebuild some of the segments whose past changed: by a late pass, maintenance or a new gain."""
    rows = sorted(_claim(connection, segments.c.refold_s >= 0, _REBUILT_PER_ROUND), key=attrgetter("id"))
    if not rows:
        return 0
    claimed = among(connection, segments.c.id, [row.id for row in rows])
    to_fold = (
        select(segments.c.id)
        .join(passes, segments.c.id == passes.c.segment_id)
        .where(claimed, _SINCE_CHECKPOINT)
    )
    stop_id = connection.scalar(to_fold.order_by(segments.c.id).offset(_REBUILT_PASSES).limit(1))
    query = select(checkpoints).join(segments, segments.c.id == checkpoints.c.segment_id)
    saved = {
        one.segment_id: one
        for one in plain_rows(connection, query.where(claimed, checkpoints.c.week == _LAST_WEEK))
    }
    starts: list[tuple[Any, _Progress]] = []
    old: dict[int, list[Pass]] = {}
    until_s = counter(connection, SUMMARISED_UNTIL)
    for segment in rows:
        if starts and (segment.id >= (stop_id or math.inf) or sum(map(len, old.values())) > _REBUILT_PASSES):
            break
        progress, from_s = _Progress(), 0.0
        if checkpoint := saved.get(segment.id):
            later_weeks = week_of(segment.measured_s) - week_of(checkpoint.measured_s)
            weeks = segment.weeks[: -later_weeks * WEEKLY_VALUE.itemsize]
            progress = _Progress(unpack_state(checkpoint.state), checkpoint.measured_s, weeks)
            from_s = week_start_s(checkpoint.week)
        if from_s < until_s:
            found = summarised(connection, [segment.id], from_s)
            old[segment.id] = [one.measured for _, own in found for one in own]
        starts.append((segment, progress))
    _update_states(connection, starts, _SINCE_CHECKPOINT, limits, old)
    return len(starts)


def waiting_segments(connection: Connection) -> int:
    """How many segments have a state that is behind their passes."""
    waiting = or_(segments.c.refold_s >= 0, segments.c.id.in_(select(waiting_passes.c.segment_id)))
    return connection.scalar(select(func.count()).where(waiting)) or 0


def _claim(connection: Connection, wanted: ColumnElement[bool], most: int) -> Sequence[Any]:
    """Lock segments that no other collector is working on."""
    query = select(segments).where(wanted).limit(most).with_for_update(skip_locked=True)
    return plain_rows(connection, query)


def _update_states(
    connection: Connection,
    starts: list[tuple[Row[Any], _Progress]],
    is_new: ColumnElement[bool],
    limits: TrackLimits,
    old: Mapping[int, Sequence[Pass]],
) -> None:
    """Run the filter on from each start through the passes that `is_new` selects, and store it.

    `old` adds the passes from summaries, by segment.
    """
    if not starts:
        return
    ids = [segment.id for segment, _ in starts]
    query = (
        select(*(passes.c[name] for name in _NEW_PASS))
        .join(segments, segments.c.id == passes.c.segment_id)
        .where(among(connection, segments.c.id, ids), is_new)
        .order_by(segments.c.id, passes.c.time_s)
    )
    found = {key: list(group) for key, group in groupby(plain_rows(connection, query), itemgetter(-1))}
    maintenance_of = maintained_s(connection, [segment for segment, _ in starts])
    calibrations = load_calibrations(
        connection, {row.vehicle for rows in (*old.values(), *found.values()) for row in rows}
    )
    trusted_of = {}
    for key in ids:
        whole = [Pass._make(row[:_TRUSTED]) for row in found.get(key, ()) if row.trusted]
        trusted_of[key] = [calibrated(one, calibrations) for one in sorted([*old.get(key, ()), *whole])]
    runs = [(progress.state, trusted_of[segment.id]) for segment, progress in starts if progress.state]
    known = updates_ahead(runs) if len(runs) > 1 else {}
    changes, new_checkpoints = [], []
    for segment, progress in starts:
        trusted = trusted_of[segment.id]
        for week, of_week in groupby(trusted, lambda measured: week_of(measured.time_s)):
            if progress.measured_s is not None and week > week_of(progress.measured_s):
                saved = {"measured_s": progress.measured_s, "state": msgpack.packb(progress.state)}
                new_checkpoints.append({"segment_id": segment.id, "week": week, **saved})
            progress = _through_week(progress, list(of_week), maintenance_of[segment.id], known)
        changes.append(_columns(segment, progress, found.get(segment.id, []), limits))
        if trusted and progress.state:
            raise_if_rough(connection, segment, changes[-1], progress.state, trusted[-1])
    update_by_id(connection, segments, changes)
    replace_rows(connection, checkpoints, new_checkpoints)


def maintained_s(connection: Connection, rows: Sequence[Row[Any]]) -> dict[int, list[float]]:
    """By id, when recorded work lifted any part of each of these segments, in order."""
    found: dict[int, list[float]] = {row.id: [] for row in rows}
    works = connection.execute(
        select(maintenance.c.track, maintenance.c.start_m, maintenance.c.end_m, maintenance.c.time_s)
        .where(LEVEL_RESTORED, maintenance.c.track.in_({row.track for row in rows}))
        .where(maintenance.c.start_m < max(row.end_m for row in rows))
        .where(maintenance.c.end_m > min(row.start_m for row in rows))
        .order_by(maintenance.c.track, maintenance.c.time_s)
    )
    for track, on_track in groupby(works, lambda work: work.track):
        start_m, end_m, time_s = np.array([work[1:] for work in on_track]).T
        for row in rows:
            if row.track == track:
                found[row.id] = time_s[(start_m < row.end_m) & (end_m > row.start_m)].tolist()
    return found


def _through_week(
    before: _Progress, of_week: list[Pass], maintenance_s: list[float], known: KnownUpdates
) -> _Progress:
    """Each week keeps the estimate after its last pass. NaN marks a week without one."""
    state, last_s, size = (
        fold(of_week, maintenance_s, before.state, known=known),
        of_week[-1].time_s,
        WEEKLY_VALUE.itemsize,
    )
    assert state is not None
    weeks_on = 1 if before.measured_s is None else week_of(last_s) - week_of(before.measured_s)
    weeks = (
        before.weeks + _UNMEASURED_WEEK * min(weeks_on - 1, KEPT_WEEKS) if weeks_on else before.weeks[:-size]
    )
    return _Progress(state, last_s, (weeks + struct.pack("<e", state.sd_mm))[-KEPT_WEEKS * size :])


def _columns(segment: Row[Any], progress: _Progress, new: list[Any], limits: TrackLimits) -> dict[str, Any]:
    """A segment's row after new passes. Its place comes from the latest trusted one."""
    lat, lon, state, named = segment.lat, segment.lon, progress.state, trains_limit(segment, new)
    limit_mm, is_rebuilt = segment.limit_mm, segment.refold_s is not None
    # Regrading keeps the stored limit current, so it can change only with what the trains name.
    if is_rebuilt or limit_mm is None or named[:2] != (segment.trains_limit_mm, segment.trains_speed_kmh):
        limit_mm = state and segment_limit_mm(limits, segment, named.trains_limit_mm, named.trains_speed_kmh)
    for *_, trusted, _, pass_lat, pass_lon, _, _, _ in new:
        if pass_lat is not None and pass_lon is not None and (trusted or lat is None):
            lat, lon = pass_lat, pass_lon
    return {
        "key": segment.id,
        "lat": lat,
        "lon": lon,
        "limit_mm": limit_mm,
        **named._asdict(),
        "seen_s": new[-1].time_s if new else segment.seen_s,
        "status": new[-1].status if new else segment.status,
        "measured_s": progress.measured_s,
        "sd_mm": state and state.sd_mm,
        "unforecast_changes": segment.unforecast_changes + 1,
        "state": state and msgpack.packb(state),
        "weeks": progress.weeks,
        # Setting it would cost a write to its index even where it does not change.
        **({"refold_s": None} if is_rebuilt else {}),
    }


def mark_defects_near(connection: Connection, segment_ids: list[int]) -> None:
    """Have the defects reviewed that passes over these segments can bear on."""
    touched = (
        select(defects.c.id)
        .join(segments, NEAR_SEGMENT)
        .where(among(connection, segments.c.id, segment_ids), defects.c.owner.is_(None))
    )
    if ids := set(connection.scalars(touched)):
        lock_defects(connection)
        connection.execute(update(defects).where(defects.c.id.in_(ids)).values(stale=True))
