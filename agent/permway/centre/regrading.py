"""Has defects and segments judged again when what they were judged by has changed."""

from typing import Any

from sqlalchemy import Connection, select, union, update

from permway.centre.bulk_rows import update_by_id
from permway.centre.database import counter, lock_defects, upsert
from permway.centre.schema import counters, defects, reports, segments, sightings, vehicles
from permway.centre.segment_limits import segment_limit_mm
from permway.centre.track_limits import TrackLimits

# What a person closed stays closed until a new pass finds it.
_MEASURED = defects.c.state.in_(("open", "cleared"))


def regrade_if_changed(connection: Connection, limits: TrackLimits) -> None:
    """Apply limits or line speeds that differ from those of the centre's last run."""
    if counter(connection, "limits_fingerprint") == limits.fingerprint:
        return
    upsert(connection, counters, [{"name": "limits_fingerprint", "value": limits.fingerprint}])
    names = ("id", "track", "start_m", "end_m", "limit_mm", "trains_limit_mm", "trains_speed_kmh")
    query = select(*(segments.c[name] for name in (*names, "measured_s", "refold_s")))
    changes: list[dict[str, Any]] = []
    for segment in connection.execute(query.where(segments.c.measured_s.is_not(None))).all():
        limit_mm = segment_limit_mm(limits, segment, segment.trains_limit_mm, segment.trains_speed_kmh)
        if limit_mm != segment.limit_mm:
            # Folding the last week again gives the segment its new due date.
            refold_s = segment.measured_s if segment.refold_s is None else segment.refold_s
            changes.append({"key": segment.id, "limit_mm": limit_mm, "refold_s": refold_s})
    update_by_id(connection, segments, changes)
    lock_defects(connection)
    connection.execute(update(defects).where(_MEASURED).values(stale=True))


def follow_commissioning(connection: Connection) -> None:
    """Have the defects of each vehicle reviewed whose commissioning has begun or ended."""
    on_trial = vehicles.c.commissioning | vehicles.c.says_commissioning
    changed = select(vehicles.c.name, on_trial).where(on_trial != vehicles.c.reviewed_on_trial)
    for name, is_on_trial in connection.execute(changed).all():
        connection.execute(
            update(vehicles).where(vehicles.c.name == name).values(reviewed_on_trial=is_on_trial)
        )
        lock_defects(connection)
        seen = union(
            *(select(table.c.defect_id).where(table.c.vehicle == name) for table in (reports, sightings))
        )
        connection.execute(update(defects).where(_MEASURED, defects.c.id.in_(seen)).values(stale=True))
