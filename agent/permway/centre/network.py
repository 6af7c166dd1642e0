"""Where the tracks lie, from the route or else from the results' coordinates, and their condition."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import shapely
from sqlalchemy import Connection, exists, func, select

from permway.centre.alerts import Json
from permway.centre.parallel_tracks import lanes
from permway.centre.schema import passes, segments
from permway.locate.route import Route
from permway.model.arrays import Floats
from permway.model.records import UNMAPPED_TRACK

# By the standard deviation as a share of its alert limit.
GRADES = ("good", "near limit", "over limit", "far over limit")
GRADE_BOUNDS = (0.8, 1.0, 1.3)
# In degrees. Measured coordinates wander by more than 5 m, and a route is good to about 1 m.
_MEASURED_DEGREES, _ROUTE_DEGREES = 5e-5, 1e-5
# Roughly. It only gives a lone segment a length to be drawn with.
_DEGREES_PER_M = 1e-5
# The newest this many, which a browser still draws smoothly.
_UNMAPPED_DOTS = 3000
_LOOKS_BACK_S = [3600.0 * 6**power for power in range(6)]


class TrackLine(NamedTuple):
    """Vertices in order of rising chainage."""

    chainage_m: Floats
    lon: Floats
    lat: Floats

    def between(self, start_m: float, end_m: float) -> list[list[float]]:
        """The line from one chainage to another, as [lon, lat] points."""
        inside = slice(*np.searchsorted(self.chainage_m, [start_m + 0.01, end_m]))
        at_m = [start_m, *self.chainage_m[inside], end_m]
        points = [np.interp(at_m, self.chainage_m, degrees) for degrees in (self.lon, self.lat)]
        return np.round(points, 6).T.tolist()  # type: ignore[no-any-return]

    def simplified(self, tolerance_degrees: float) -> "TrackLine":
        """The same line with only the vertices that a map needs."""
        # Chainage rides along as the third coordinate.
        shape = shapely.linestrings(self.lon, self.lat, self.chainage_m)
        kept = shapely.simplify(shape, tolerance_degrees, preserve_topology=False)
        lon, lat, chainage_m = shapely.get_coordinates(kept, include_z=True).T
        return TrackLine(chainage_m, lon, lat) if len(lon) > 1 else self


@dataclass(frozen=True, slots=True)
class TrackSegments:
    """One track's segments in order, as columns. NaN is not known."""

    name: str
    start_m: Floats
    end_m: Floats
    lon: Floats
    lat: Floats
    share: Floats
    measured_s: Floats


def _tracks(connection: Connection, names: Iterable[str]) -> Iterator[TrackSegments]:
    share = segments.c.sd_mm / segments.c.limit_mm
    columns = (
        segments.c.start_m,
        segments.c.end_m,
        segments.c.lon,
        segments.c.lat,
        share,
        segments.c.measured_s,
    )
    for name in names:
        query = select(*columns).where(segments.c.track == name).order_by(segments.c.start_m)
        rows = connection.execute(query).cursor.fetchall()
        yield TrackSegments(name, *np.array(rows, dtype=float).T)


def track_names(connection: Connection) -> Sequence[str]:
    """The mapped tracks that have a pass, in order. A withdrawn import leaves its segments without one."""
    names = select(segments.c.track).distinct().where(segments.c.track != UNMAPPED_TRACK).subquery()
    passed = exists().where(passes.c.segment_id == segments.c.id).correlate(segments)
    measured = exists().where(segments.c.track == names.c.track, passed)
    return connection.scalars(select(names.c.track).where(measured).order_by(names.c.track)).all()


def _line_through(track: TrackSegments) -> list[TrackLine]:
    """Through the middles of the segments, and on to the ends of the first and the last."""
    placed = np.flatnonzero((np.abs(track.lat) <= 90) & (np.abs(track.lon) <= 180))
    middle_m, first = np.unique((track.start_m + track.end_m)[placed] / 2, return_index=True)
    placed = placed[first]
    if len(placed) == 0:
        return []
    at_m = np.concatenate([track.start_m[placed[:1]], middle_m, track.end_m[placed[-1:]]])

    def extended(degrees: Floats) -> Floats:
        # One segment alone does not show which way it runs.
        slope = np.diff(degrees) / np.diff(middle_m) if len(degrees) > 1 else np.array([_DEGREES_PER_M])
        before = degrees[0] - slope[0] * (at_m[1] - at_m[0])
        return np.concatenate([[before], degrees, [degrees[-1] + slope[-1] * (at_m[-1] - at_m[-2])]])

    return [TrackLine(at_m, extended(track.lon[placed]), extended(track.lat[placed]))]


def _route_lines(route: Route | None) -> dict[str, list[TrackLine]]:
    return {
        name: [TrackLine(track.chainage(track.along_m), track.lon, track.lat) for track in tracks]
        for name, tracks in (route.by_name if route else {}).items()
    }


@lru_cache(maxsize=1)
def _drawn_route(route: Route | None) -> dict[str, list[TrackLine]]:
    lines = _route_lines(route)
    return {name: [line.simplified(_ROUTE_DEGREES) for line in lines[name]] for name in lines}


def measured_lines(
    connection: Connection, route: Route | None, names: Iterable[str]
) -> dict[str, list[TrackLine]]:
    """A line through the segments of each of these measured tracks that the route lacks."""
    lacking = (name for name in names if route is None or name not in route.by_name)
    return {track.name: _line_through(track) for track in _tracks(connection, lacking)}


def lines_by_track(connection: Connection, route: Route | None) -> dict[str, list[TrackLine]]:
    """Each track's shape: the route's where it has one, and otherwise through its segments."""
    return measured_lines(connection, route, track_names(connection)) | _route_lines(route)


def _runs(track: TrackSegments, stale_before_s: float) -> list[tuple[Any, ...]]:
    """Neighbours of one grade, joined. Track without a state has no run."""
    known = np.isfinite(track.share)
    start_m, end_m = track.start_m[known], track.end_m[known]
    grade = np.searchsorted(GRADE_BOUNDS, track.share[known])
    stale = track.measured_s[known] < stale_before_s
    joins = (grade[1:] == grade[:-1]) & (stale[1:] == stale[:-1]) & (start_m[1:] == end_m[:-1])
    first, last = np.append(True, ~joins)[: len(grade)], np.append(~joins, True)[: len(grade)]
    columns = (start_m[first], end_m[last], grade[first], stale[first])
    return list(zip(*(column.tolist() for column in columns), strict=True))


def network_map(connection: Connection, route: Route | None, stale_before_s: float) -> Json:
    """The answer to `/api/map`: each track's lines and graded runs, and the unmapped passes."""
    lines, runs = dict(_drawn_route(route)), {}
    for track in _tracks(connection, track_names(connection)):
        runs[track.name] = _runs(track, stale_before_s)
        if track.name not in lines:
            lines[track.name] = [line.simplified(_MEASURED_DEGREES) for line in _line_through(track)]
    names = sorted(lines)
    lane = iter(lanes([(name, line.lon, line.lat) for name in names for line in lines[name]]))
    tracks = [
        {
            "track": name,
            "runs": runs.get(name, []),
            "lines": [_plain(line) | {"lane": next(lane)} for line in lines[name]],
        }
        for name in names
    ]
    return {"grades": GRADES, "tracks": tracks, "unmapped": _unmapped_dots(connection)}


def _plain(line: TrackLine) -> Json:
    return {name: np.round(values, 6).tolist() for name, values in line._asdict().items()}


def _unmapped_dots(connection: Connection) -> list[tuple[float, float, int]]:
    """Single passes of trains without a route. They have coordinates, but no segment to keep a state for."""
    share = passes.c.sd_mm / passes.c.sd_limit_mm
    unmapped = select(segments.c.id).where(segments.c.track == UNMAPPED_TRACK)
    query = select(passes.c.lon, passes.c.lat, share).where(passes.c.segment_id.in_(unmapped))
    query = query.where(passes.c.lat.is_not(None), passes.c.lon.is_not(None), passes.c.sd_mm.is_not(None))
    query = query.where(passes.c.sd_limit_mm > 0, ~passes.c.estimate, ~passes.c.trial)
    query = query.order_by(passes.c.time_s.desc()).limit(_UNMAPPED_DOTS)
    newest_s = connection.scalar(
        select(func.max(segments.c.seen_s)).where(segments.c.track == UNMAPPED_TRACK)
    )
    # Looking further and further back spares it sorting every pass that there ever was.
    for back_s in (*_LOOKS_BACK_S, math.inf):
        rows = connection.execute(query.where(passes.c.time_s > max((newest_s or 0.0) - back_s, 0.0))).all()
        if len(rows) == _UNMAPPED_DOTS:
            break
    return [(lon, lat, int(np.searchsorted(GRADE_BOUNDS, part))) for lon, lat, part in rows]
