"""Each segment's trusted passes as means of a day, on the fleet's scale. Forecasts and the plan rest on them.

The forecaster stores the means as it works them out, so that a page reads only the latest day's passes.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Double,
    Integer,
    LargeBinary,
    Table,
    bindparam,
    case,
    cast,
    delete,
    func,
    select,
)

from permway.centre.bulk_rows import replace_rows
from permway.centre.condition import trusted_passes
from permway.centre.database import among
from permway.centre.gains import Calibrations, load_calibrations, on_fleet_scale
from permway.centre.schema import metadata, passes, segments
from permway.centre.summaries import OldPass, summarised
from permway.model.units import SECONDS_PER_DAY
from permway.recording_car import RECORDING_CAR

# `part` is the day's number, or on a day of work the pass's own time.
_KEYS = ["segment_id", "part", "source"]
_SUMS = {"time_s": "max", "sd_mm": "sum", "variance": "sum", "passes": "sum"}
_MEAN = np.dtype([("time_s", "<f8"), ("sd_mm", "<f8"), ("passes", "<i4"), ("by_car", "?")])
# Short enough that a new day rewrites little, and longer than the weeks that a level is taken from.
_BLOCK_S = 128 * SECONDS_PER_DAY

# `last_day_s` is when the day of the block's last mean began.
day_means = Table(
    "day_means",
    metadata,
    Column("segment_id", BigInteger, primary_key=True, autoincrement=False),
    Column("block", Integer, primary_key=True, autoincrement=False),
    Column("last_day_s", Double, nullable=False),
    Column("means", LargeBinary, nullable=False),
)


def day_sums(connection: Connection, ids: Collection[int], worked_s: Iterable[float]) -> pd.DataFrame:
    """Sums by segment, day and kind of sensor, of whole and summarised passes. Days of work stay apart."""
    work_days = {int(time_s // SECONDS_PER_DAY) for time_s in worked_s}
    parts = [_of_whole(connection, work_days, among(connection, segments.c.id, ids))]
    calibrations = load_calibrations(connection)
    rows: list[tuple[object, ...]] = []
    for segment_id, old in summarised(connection, ids):
        rows += _of_summary(segment_id, old, work_days, calibrations)
    if rows:
        parts.append(_frame(rows))
    return pd.concat(parts).groupby(_KEYS, as_index=False).agg(_SUMS)


def _frame(rows: Sequence[Sequence[object]]) -> pd.DataFrame:
    types = dict.fromkeys(("part", *_SUMS), float) | {"segment_id": int, "source": str}
    return pd.DataFrame(rows, columns=[*_KEYS, *_SUMS]).astype(types)


def _of_whole(connection: Connection, work_days: set[int], *wanted: ColumnElement[bool]) -> pd.DataFrame:
    """A busy line has a hundred passes a day, which the database sums far sooner than it sends them."""
    # A cast rounds in PostgreSQL, which would move the last half second of a day.
    day = cast(func.floor(passes.c.time_s / SECONDS_PER_DAY), BigInteger)
    if connection.dialect.name == "sqlite":
        day = cast(passes.c.time_s / SECONDS_PER_DAY, BigInteger)
    part = case((among(connection, day, work_days), passes.c.time_s), else_=day)
    each = trusted_passes().add_columns(passes.c.segment_id, part.label("part")).where(*wanted).subquery().c
    keys = (each.segment_id, each.part, each.source)
    sums = (func.max(each.time_s), func.sum(each.sd_mm), func.sum(each.sd_error_mm * each.sd_error_mm))
    return _frame(connection.execute(select(*keys, *sums, func.count()).group_by(*keys)).cursor.fetchall())


def _of_summary(
    segment_id: int, old: Iterable[OldPass], work_days: set[int], calibrations: Calibrations
) -> list[tuple[object, ...]]:
    sums: dict[tuple[float, str], tuple[float, float, float, int]] = {}
    for one in old:
        day, (sd_mm, error_mm, _) = one.time_s // SECONDS_PER_DAY, on_fleet_scale(one.measured, calibrations)
        key = (one.time_s if day in work_days else day, one.source)
        _, total_mm, variance, count = sums.get(key, (0.0, 0.0, 0.0, 0))
        sums[key] = (one.time_s, total_mm + sd_mm, variance + error_mm**2, count + 1)
    return [(segment_id, *key, *values) for key, values in sums.items()]


def by_day_and_source(sums: pd.DataFrame) -> pd.DataFrame:
    """`segment_id, source, time_s, sd_mm, sd_error_mm`: what a forecast is fitted to."""
    days = sums.assign(part=sums["time_s"] // SECONDS_PER_DAY).groupby(_KEYS, as_index=False).agg(_SUMS)
    means = {"sd_mm": days["sd_mm"] / days["passes"], "sd_error_mm": days["variance"] ** 0.5 / days["passes"]}
    return days[["segment_id", "source", "time_s"]].assign(**means)


def _means(sums: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The segments and the means over all kinds of sensor, by segment and then time."""
    parts = sums.assign(by_car=sums["source"] == RECORDING_CAR).groupby(
        ["segment_id", "part"], as_index=False
    )
    table = parts.agg(_SUMS | {"by_car": "max"}).sort_values(["segment_id", "time_s"])
    means = np.empty(len(table), _MEAN)
    for name in ("time_s", "passes", "by_car"):
        means[name] = table[name]
    means["sd_mm"] = table["sd_mm"] / table["passes"]
    return table["segment_id"].to_numpy(), means


def store_means(connection: Connection, ids: Collection[int], sums: pd.DataFrame) -> None:
    """Replace these segments' stored means, writing only the blocks that differ."""
    query = select(day_means.c.segment_id, day_means.c.block, day_means.c.means)
    rows = connection.execute(query.where(among(connection, day_means.c.segment_id, ids)))
    known = {(segment_id, block): stored for segment_id, block, stored in rows}
    segment, means = _means(sums)
    block, changed = (means["time_s"] // _BLOCK_S).astype(int), []
    starts = np.flatnonzero(np.diff(segment, prepend=-1) | np.diff(block, prepend=-1))
    for start, own in zip(starts, np.split(means, starts[1:]), strict=False):
        key = {"segment_id": int(segment[start]), "block": int(block[start])}
        if known.pop((key["segment_id"], key["block"]), None) != own.tobytes():
            last_day_s = float(own["time_s"][-1] // SECONDS_PER_DAY * SECONDS_PER_DAY)
            changed.append(key | {"last_day_s": last_day_s, "means": own.tobytes()})
    replace_rows(connection, day_means, changed)
    if known:
        same = day_means.c.segment_id == bindparam("key"), day_means.c.block == bindparam("number")
        connection.execute(delete(day_means).where(*same), [{"key": key, "number": n} for key, n in known])


def stored_means(
    connection: Connection, ids: Collection[int], worked_s: Iterable[float], from_s: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Segment ids, and means with `time_s, sd_mm, passes, by_car`, in no order. New passes count at once.

    With `from_s`, means are left out that are more than some months older than the last one before it.
    """
    stored = day_means.alias()
    last_day_s = select(stored.c.last_day_s).where(stored.c.segment_id == segments.c.id).correlate(segments)
    last_day_s = last_day_s.order_by(stored.c.block.desc()).limit(1)
    is_new = passes.c.time_s >= func.coalesce(last_day_s.scalar_subquery(), 0.0)
    work_days = {int(time_s // SECONDS_PER_DAY) for time_s in worked_s}
    new_ids, new = _means(_of_whole(connection, work_days, among(connection, segments.c.id, ids), is_new))
    query = select(day_means.c.segment_id, day_means.c.means).where(
        among(connection, day_means.c.segment_id, ids)
    )
    if from_s is not None:
        before = stored.c.segment_id == day_means.c.segment_id, stored.c.last_day_s < from_s
        last_block = select(func.max(stored.c.block)).where(*before).scalar_subquery()
        query = query.where(day_means.c.block >= func.coalesce(last_block, 0) - 1)
    blocks = connection.execute(query).cursor.fetchall()
    old = np.frombuffer(b"".join(means for _, means in blocks), _MEAN)
    old_ids = np.repeat(
        np.array([key for key, _ in blocks], int), [len(one) // _MEAN.itemsize for _, one in blocks]
    )
    # The days that were read afresh replace the stored ones.
    first_day = pd.Series(new["time_s"] // SECONDS_PER_DAY).groupby(new_ids).min()
    kept = ~(old["time_s"] // SECONDS_PER_DAY >= first_day.reindex(old_ids).to_numpy())
    return np.concatenate([old_ids[kept], new_ids]), np.concatenate([old[kept], new])
