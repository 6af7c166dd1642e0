"""A recording car's segments as passes: checked against what the centre holds, stored and taken out again."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, func, select, true, update

from permway.assess.history import DUPLICATE_PASS_S
from permway.centre import results
from permway.centre.bulk_rows import add_rows
from permway.centre.database import among, count, lock_defects
from permway.centre.gains import CAR_VEHICLE
from permway.centre.results import Columns
from permway.centre.schema import checkpoints, defects, imported_passes, passes, segments
from permway.centre.segment_updates import NEAR_SEGMENT
from permway.model.segment_grid import settled_length_m
from permway.model.units import SECONDS_PER_DAY

# The median standard deviation of a run, from new slab track to a siding that is barely fit for traffic.
_LEAST_USUAL_MM, _MOST_USUAL_MM = 0.12, 6.0
# Within a season, tamping and a sensor's gain explain a factor of two over a whole run. They explain more
# of a few segments, or over years. The smallest slip of a unit is a factor of ten.
_NEAR_S, _FEWEST_NEAR, _MOST_NEAR_RATIO, _MOST_RATIO = 90 * SECONDS_PER_DAY, 5, 2.5, 5.0
# Enough for a steady median.
_COMPARED_SEGMENTS = 100
# Values are written to four decimals.
_SAME_MM = 1e-3
_KEPT = ("segment_id", "time_s", "sd_mm", "sd_error_mm", "peak_mm")


class Scale(NamedTuple):
    """A run's median, and its median `ratio` to the passes nearest in time on `compared` segments."""

    median_mm: float
    ratio: float | None
    compared: int
    problem: str | None


def _brought_by(import_id: int) -> ColumnElement[bool]:
    same = (imported_passes.c[name] == passes.c[name] for name in ("segment_id", "time_s"))
    ours = exists().where(imported_passes.c.import_id == import_id, *same).correlate(passes)
    return (passes.c.vehicle == CAR_VEHICLE) & ours


class Stored:
    """What the centre holds on some tracks, apart from an import that is about to be replaced."""

    def __init__(self, connection: Connection, tracks: Collection[str], replaced: int | None) -> None:
        self._connection = connection
        self._stays = true() if replaced is None else ~_brought_by(replaced)
        measured = exists().where(passes.c.segment_id == segments.c.id, self._stays)
        query = select(*(segments.c[name] for name in ("track", "start_m", "end_m", "id", "limit_mm")))
        rows = connection.execute(query.where(segments.c.track.in_(tracks), measured)).all()
        self._ids = {tuple(row[:3]): row.id for row in rows}
        self.limits_mm = {(row.track, row.start_m): row.limit_mm for row in rows}
        self.lengths_m: dict[str, set[float]] = defaultdict(set)
        for row in rows:
            self.lengths_m[row.track].add(settled_length_m(row.start_m, row.end_m))

    def check_fits(self, row: Columns) -> None:
        """Segments cut another way would lie beside the fleet's, and never be compared with them."""
        track, start_m, end_m = row["segment"]
        length_m, lengths_m = settled_length_m(start_m, end_m), self.lengths_m.get(track)
        if lengths_m and (length_m not in lengths_m or round(math.remainder(start_m, length_m), 2)):
            raise ValueError(
                f"a segment of {length_m:g} m from here does not fit those of this track, which start every "
                f"{min(lengths_m):g} m; cut the run alike, and set the centre's segment_m to that"
            )

    def new_among(self, rows: Sequence[Columns]) -> tuple[list[Columns], int]:
        """The rows that neither the centre nor an earlier row has, and how many of the others differ."""
        keys = {self._ids[row["segment"]]: row["segment"] for row in rows if row["segment"] in self._ids}
        times_s = [row["time_s"] for row in rows] or [0.0]
        query = select(passes.c.segment_id, passes.c.time_s, passes.c.sd_mm).where(
            among(self._connection, passes.c.segment_id, keys),
            passes.c.time_s.between(min(times_s) - DUPLICATE_PASS_S, max(times_s) + DUPLICATE_PASS_S),
            passes.c.vehicle == CAR_VEHICLE,
            self._stays,
        )
        held = defaultdict(list)
        for segment_id, time_s, sd_mm in self._connection.execute(query):
            held[keys[segment_id]].append((time_s, sd_mm))
        new, differing = [], 0
        for row in rows:
            same = held[row["segment"]]
            if known_mm := [mm for time_s, mm in same if abs(time_s - row["time_s"]) <= DUPLICATE_PASS_S]:
                differing += abs(known_mm[0] - row["sd_mm"]) > _SAME_MM
            else:
                same.append((row["time_s"], row["sd_mm"]))
                new.append(row)
        return new, differing

    def scale_of(self, rows: Sequence[Columns]) -> Scale:
        """Each track and day is judged by itself, since a file may hold many runs. The first fault counts."""
        days = [(row["segment"][0], row["time_s"] // SECONDS_PER_DAY) for row in rows]
        sizes, runs = Counter(days), defaultdict(list)
        for (track, day), row in zip(days, rows, strict=True):
            # One odd segment is no wrong unit, so a track's small runs are judged together.
            runs[track, day if sizes[track, day] >= _FEWEST_NEAR else None].append(row)
        most = max(_FEWEST_NEAR, _COMPARED_SEGMENTS // len(runs))
        compared = {key: self._compare(run, most) for key, run in runs.items()}
        problem = next(filter(None, (_scale_problem(runs[key], compared[key]) for key in runs)), None)
        ratios = [ratio for of_run in compared.values() for ratio, _ in of_run]
        ratio = round(statistics.median(ratios), 4) if ratios else None
        return Scale(round(statistics.median(row["sd_mm"] for row in rows), 4), ratio, len(ratios), problem)

    def _compare(self, run: Sequence[Columns], most: int) -> list[tuple[float, float]]:
        """For some segments: the run's value over that of the nearest pass, and the time between them.

        The passes are taken as measured, because an earlier wrong run would have spoilt the gains.
        """
        query = select(passes.c.time_s, passes.c.sd_mm).limit(1)
        query = query.where(passes.c.segment_id == bindparam("id"), passes.c.trusted, passes.c.sd_mm > 0)
        at_s, query = bindparam("at_s", type_=passes.c.time_s.type), query.where(self._stays)
        sides = (
            query.where(passes.c.time_s < at_s).order_by(passes.c.time_s.desc()),
            query.where(passes.c.time_s > at_s).order_by(passes.c.time_s),
        )
        shared, found = [row for row in run if row["segment"] in self._ids], []
        for row in shared[:: len(shared) // most + 1]:
            where = {"id": self._ids[row["segment"]], "at_s": row["time_s"]}
            near = [
                (abs(time_s - row["time_s"]), sd_mm)
                for side in sides
                for time_s, sd_mm in self._connection.execute(side, where)
            ]
            if near:
                apart_s, sd_mm = min(near)
                found.append((row["sd_mm"] / sd_mm, apart_s))
        return found


def _scale_problem(run: Sequence[Columns], compared: Sequence[tuple[float, float]]) -> str | None:
    track = run[0]["segment"][0]
    if compared:
        near = [ratio for ratio, apart_s in compared if apart_s <= _NEAR_S]
        is_sure = len(near) >= _FEWEST_NEAR
        ratio = statistics.median(near if is_sure else [ratio for ratio, _ in compared])
        most = _MOST_NEAR_RATIO if is_sure else _MOST_RATIO
        if 1 / most < ratio < most:
            return None
        return f"on {track} it reads {ratio:.3g} times what other passes do; is it in millimetres?"
    if _LEAST_USUAL_MM <= (median_mm := statistics.median(row["sd_mm"] for row in run)) <= _MOST_USUAL_MM:
        return None
    return (
        f"on {track} its median standard deviation is {median_mm:.3g} mm, where track has "
        f"{_LEAST_USUAL_MM:g} to {_MOST_USUAL_MM:g}; is it in millimetres?"
    )


def store(connection: Connection, rows: list[Columns], ids: Mapping[Any, int], import_id: int) -> None:
    """Store new rows as passes, and note which import brought them."""
    results.store_passes(connection, rows, ids)
    count(connection, "segment_results", len(rows))
    kept = [{name: row[name] for name in _KEPT} | {"import_id": import_id} for row in rows]
    add_rows(connection, imported_passes, kept)


def remove(connection: Connection, import_id: int) -> tuple[int, bool]:
    """Take an import's passes out. Returns how many, and whether a train shares a segment with them."""
    of_import = select(imported_passes.c.segment_id).where(imported_passes.c.import_id == import_id)
    ids = set(connection.scalars(of_import))
    here = among(connection, passes.c.segment_id, ids)
    removed = connection.execute(delete(passes).where(here, _brought_by(import_id))).rowcount
    # A segment may be left with no pass at all, so nothing of its state is kept to go on from.
    blank = dict.fromkeys(("status", "measured_s", "sd_mm", "limit_s", "state", "weeks"))
    seen_s = select(func.max(passes.c.time_s)).where(passes.c.segment_id == segments.c.id).scalar_subquery()
    touched = update(segments).where(among(connection, segments.c.id, ids))
    connection.execute(touched.values(refold_s=0, seen_s=seen_s, **blank))
    connection.execute(delete(checkpoints).where(among(connection, checkpoints.c.segment_id, ids)))
    _doubt_clearings(connection, import_id)
    return removed, bool(connection.scalar(select(exists().where(here, passes.c.vehicle != CAR_VEHICLE))))


def _doubt_clearings(connection: Connection, import_id: int) -> None:
    """A defect that was shown good by a withdrawn pass, or after one, has its clearing worked out again."""
    touched = (
        select(defects.c.id)
        .join_from(imported_passes, segments, segments.c.id == imported_passes.c.segment_id)
        .join(defects, NEAR_SEGMENT)
        .where(imported_passes.c.import_id == import_id, defects.c.cleared_s >= imported_passes.c.time_s)
    )
    lock_defects(connection)
    if ids := set(connection.scalars(touched)):
        connection.execute(
            update(defects).where(among(connection, defects.c.id, ids)).values(cleared_s=0.0, stale=True)
        )
