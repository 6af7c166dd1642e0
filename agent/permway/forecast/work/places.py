"""Stretches of track: choosing a section, joining neighbours, and saying where one lies on the ground."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from permway.errors import InputError
from permway.locate.route import Route
from permway.locate.track import ASSET_REACH_M, Track
from permway.model.arrays import Ints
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

    def narrowed_to(self, table: pd.DataFrame) -> "Section":
        """Only the tracks that have a row in a table, if any has."""
        return replace(self, tracks=tuple(table["track"].unique()) or self.tracks)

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
    for track, start_m, end_m in zip(*(table[name].tolist() for name in STRETCH), strict=True):
        rows, from_m, to_m = ends_of.get(track) or np.empty((3, 0), int)
        yield rows[(from_m < end_m) & (to_m > start_m)]


def course(route: Route | None, name: str, start_m: float, end_m: float) -> list[list[float]]:
    """A stretch as [lon, lat] points along the route, or no points where the route lacks it."""
    points: list[list[float]] = []
    for track in route.by_name.get(name, ()) if route else ():
        if track.extent_m[0] >= end_m or track.extent_m[1] <= start_m:
            continue
        from_m, to_m = track.along(np.clip([start_m, end_m], *track.extent_m))
        inside = slice(*np.searchsorted(track.along_m, [from_m + TOUCHING_M, to_m]))
        along_m = [from_m, *track.along_m[inside], to_m]
        degrees = [np.interp(along_m, track.along_m, each) for each in (track.lon, track.lat)]
        points += np.round(degrees, _DEGREE_DECIMALS).T.tolist()
    return points


def _post_text(track: Track, along_m: float) -> str | None:
    # A stretch that starts at a post must not be counted from the one before.
    post, offset_m = track.post(along_m + TOUCHING_M * track.post_direction)
    return None if offset_m is None else f"{post} {'-' if offset_m < 0 else '+'} {abs(offset_m):.0f} m"


def on_the_ground(table: pd.DataFrame, route: Route | None) -> pd.DataFrame:
    """Add the `GROUND` columns to stretches. They are empty where the route does not say."""
    ends_m = table[["start_m", "end_m"]].to_numpy(float)
    posts, degrees = np.full((len(table), 2), None), np.full((len(table), 2, 2), np.nan)
    assets: list[dict[str, None]] = [{} for _ in range(len(table))]
    for name, on_track in table.groupby("track", observed=True).indices.items():
        for track in route.by_name.get(str(name), ()) if route else ():
            rows = on_track[
                (ends_m[on_track, 1] > track.extent_m[0]) & (ends_m[on_track, 0] < track.extent_m[1])
            ]
            along_m = track.along(np.clip(ends_m[rows], *track.extent_m))
            # A stretch over several lines starts on the first of them, and ends on the last.
            for end, these in enumerate((np.isnan(degrees[rows, 0, 0]), slice(None))):
                at_m = along_m[these, end]
                posts[rows[these], end] = [_post_text(track, each) for each in at_m.tolist()]
                degrees[rows[these], end] = np.transpose(
                    [np.interp(at_m, track.along_m, each) for each in (track.lat, track.lon)]
                )
            for row, (from_m, to_m) in zip(
                rows, along_m + np.array([-ASSET_REACH_M, ASSET_REACH_M]), strict=True
            ):
                assets[row] |= {asset: None for at_m, asset in track.assets if from_m <= at_m <= to_m}
    columns = [
        *posts.T.tolist(),
        *degrees.reshape(-1, 4).round(_DEGREE_DECIMALS).T,
        list(map("; ".join, assets)),
    ]
    return table.assign(**dict(zip(GROUND, columns, strict=True)))
