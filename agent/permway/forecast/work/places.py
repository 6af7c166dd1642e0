"""Stretches of track: choosing a section, joining neighbours, and saying where one lies on the ground."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from permway.errors import InputError
from permway.locate.route import Route
from permway.locate.track import ASSET_REACH_M, Track
from permway.model.arrays import Floats, Ints
from permway.model.places import format_place
from permway.tables.rows import spelt_as

STRETCH = ["track", "start_m", "end_m"]
GROUND = ["start_post", "end_post", "start_lat", "start_lon", "end_lat", "end_lon", "assets"]
# Segments touch, whatever the rounding of their ends.
TOUCHING_M = 0.01
# About 0.1 m.
_DEGREE_DECIMALS = 6


@dataclass(frozen=True, slots=True)
class Section:
    """The tracks and the range of chainage that a plan is for. No tracks means all."""

    tracks: tuple[str, ...] = ()
    start_m: float = -math.inf
    end_m: float = math.inf

    def __post_init__(self) -> None:
        if not self.end_m > self.start_m:
            raise InputError("the section must end at a higher chainage than it starts")

    def __str__(self) -> str:
        bounds = (("from", self.start_m), ("to", self.end_m))
        reach = " ".join(f"{word} {format_place(at_m)}" for word, at_m in bounds if math.isfinite(at_m))
        return ", ".join(filter(None, [*(self.tracks or ["all tracks"]), reach]))

    def spelt_as(self, known: Collection[str]) -> "Section":
        """With the known spelling of its tracks. A misspelt one would read as having no work due."""
        tracks, unknown = spelt_as(pd.Series(self.tracks, dtype=object), known)
        if unknown:
            raise InputError(
                f"no pass is on track {unknown[0]}; the tracks are {', '.join(sorted(known)[:20])}"
            )
        return replace(self, tracks=tuple(tracks))

    def cut(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows that reach into the section: stretches, or points with a `chainage_m`."""
        if "chainage_m" in table:
            inside = table["chainage_m"].between(self.start_m, self.end_m)
        else:
            inside = (table["end_m"] > self.start_m) & (table["start_m"] < self.end_m)
        return table[inside & table["track"].isin(self.tracks)] if self.tracks else table[inside]


def by_stretch(segments: pd.DataFrame, apart_by: str | None = None) -> "pd.api.typing.DataFrameGroupBy":
    """Groups of segments that touch, and agree in the column `apart_by`.

    They must be in order of that column, track and chainage.
    """
    keys = [apart_by, "track"] if apart_by else ["track"]
    gap_m = segments["start_m"] - segments.groupby(keys, observed=True)["end_m"].shift()
    return segments.groupby((~(gap_m <= TOUCHING_M)).cumsum().to_numpy())


def stretches(segments: pd.DataFrame, apart_by: str | None = None, **more: tuple[str, str]) -> pd.DataFrame:
    """A row for each group of `by_stretch`, with `more` columns as pandas aggregates them."""
    joined = by_stretch(segments, apart_by).agg(
        track=("track", "first"), start_m=("start_m", "min"), end_m=("end_m", "max"), **more
    )
    joined.insert(3, "length_m", joined["end_m"] - joined["start_m"])
    return joined.reset_index(drop=True)


def overlapping_rows(table: pd.DataFrame, others: pd.DataFrame) -> Iterator[Ints]:
    """For each stretch of `table`, the positions of the stretches in `others` that share track with it."""
    rows_of = others.groupby("track", observed=True).indices
    starts_m, ends_m = others["start_m"].to_numpy(float), others["end_m"].to_numpy(float)
    ends_of = {track: (rows, starts_m[rows], ends_m[rows]) for track, rows in rows_of.items()}
    for track, start_m, end_m in table[STRETCH].itertuples(index=False):
        rows, from_m, to_m = ends_of.get(track) or np.empty((3, 0), int)
        yield rows[(from_m < end_m) & (to_m > start_m)]


def overlaps(table: pd.DataFrame, others: pd.DataFrame) -> list[pd.DataFrame]:
    """`overlapping_rows`, as tables."""
    none = others.iloc[:0]
    return [others.iloc[rows] if len(rows) else none for rows in overlapping_rows(table, others)]


def _parts(route: Route | None, name: str, start_m: float, end_m: float) -> list[tuple[Track, Floats]]:
    """The lines of the route that hold some of a stretch, each with the metres along it at both ends."""
    return [
        (track, track.along(np.clip([start_m, end_m], *track.extent_m)))
        for track in (route.by_name.get(name, ()) if route else ())
        if track.extent_m[0] < end_m and track.extent_m[1] > start_m
    ]


def course(route: Route | None, name: str, start_m: float, end_m: float) -> list[list[float]]:
    """A stretch as [lon, lat] points along the route, or no points where the route lacks it."""
    points: list[list[float]] = []
    for track, (from_m, to_m) in _parts(route, name, start_m, end_m):
        inside = slice(*np.searchsorted(track.along_m, [from_m + TOUCHING_M, to_m]))
        along_m = [from_m, *track.along_m[inside], to_m]
        degrees = [np.interp(along_m, track.along_m, each) for each in (track.lon, track.lat)]
        points += np.round(degrees, _DEGREE_DECIMALS).T.tolist()
    return points


def _post_text(track: Track, chainage_m: float) -> str | None:
    # A stretch that starts at a post must not be counted from the one before.
    post, offset_m = track.post(float(track.along(np.array(chainage_m))) + TOUCHING_M * track.post_direction)
    return None if offset_m is None else f"{post} {'-' if offset_m < 0 else '+'} {abs(offset_m):.0f} m"


def _ground(route: Route | None, name: str, start_m: float, end_m: float) -> list[object]:
    if not (parts := _parts(route, name, start_m, end_m)):
        return [None, None, math.nan, math.nan, math.nan, math.nan, ""]
    points = course(route, name, start_m, end_m)
    assets = dict.fromkeys(
        asset
        for track, (from_m, to_m) in parts
        for at_m, asset in track.assets
        if from_m - ASSET_REACH_M <= at_m <= to_m + ASSET_REACH_M
    )
    posts = _post_text(parts[0][0], start_m), _post_text(parts[-1][0], end_m)
    return [*posts, *points[0][::-1], *points[-1][::-1], "; ".join(assets)]


def on_the_ground(table: pd.DataFrame, route: Route | None) -> pd.DataFrame:
    """Add the `GROUND` columns to stretches. They are empty where the route does not say."""
    rows = [_ground(route, *stretch) for stretch in table[STRETCH].itertuples(index=False)]
    return table.join(pd.DataFrame(rows, columns=GROUND, index=table.index))
