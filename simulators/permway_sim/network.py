"""Several tracks: double track, junctions, a path over them, and the route file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from permway_sim import waves
from permway_sim.defects import Joint, Rail
from permway_sim.plan import Curve, Pose, degrees_per_m
from permway_sim.track import Track, make_track
from permway_sim.waves import SPARE_M, STEP_M, Array

_VERTEX_SPACING_M = 10.0
_BLEND_M = 20.0
_OTHER_RAIL: dict[Rail, Rail] = {"left": "right", "right": "left", "both": "both"}


def parallel(track: Track, name: str, seed: int, left_m: float = 4.0, **options: Any) -> Track:
    """A track beside this one, with its own irregularity. Options are those of `make_track`."""
    north, east = degrees_per_m(track.origin.lat)
    heading = np.radians(track.origin.heading_deg)
    origin = replace(
        track.origin,
        lat=track.origin.lat + float(left_m * np.sin(heading) * north),
        lon=track.origin.lon - float(left_m * np.cos(heading) * east),
    )
    curves, saved_m = [], 0.0
    for curve in track.curves:
        length_m = curve.length_m - left_m * curve.turn_rad
        radius_m = (length_m - curve.transition_m) / curve.turn_rad
        curves.append(replace(curve, start_m=curve.start_m - saved_m, length_m=length_m, radius_m=radius_m))
        saved_m += curve.length_m - length_m
    shared: dict[str, Any] = {
        "start_m": track.start_m,
        "line_speed_kmh": track.line_speed_kmh,
        "tunnels": track.tunnels,
    }
    return make_track(
        track.length_m - saved_m, seed, name=name, curves=curves, origin=origin, **shared | options
    )


def branch(
    track: Track, at_m: float, name: str, length_m: float, seed: int, radius_m: float = 1500.0, **options: Any
) -> Track:
    """A track that turns off towards rising chainage. Its own chainage starts at the junction."""
    turnout = Curve(options.get("start_m", 0.0), min(400.0, length_m), radius_m, transition_m=20.0)
    shared: dict[str, Any] = {"curves": [turnout], "line_speed_kmh": track.line_speed_kmh}
    return make_track(length_m, seed, name=name, origin=Pose(*track.pose(at_m)), **shared | options)


def route_geojson(*tracks: Track) -> dict[str, Any]:
    """The route file for these tracks. Leave one out, and a train that takes it leaves the map."""
    features = []
    for track in tracks:
        chainage_m = np.append(np.arange(track.start_m, track.end_m - 1, _VERTEX_SPACING_M), track.end_m)
        lat, lon, _ = track.pose(chainage_m).round(8)
        properties = {"track": track.name, "start_m": track.start_m, "line_speed_kmh": track.line_speed_kmh}
        geometry = {"type": "LineString", "coordinates": np.column_stack([lon, lat]).tolist()}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    return {"type": "FeatureCollection", "features": features}


@dataclass(frozen=True)
class Way:
    """Part of a track, in either direction."""

    track: Track
    from_m: float
    to_m: float

    @property
    def direction(self) -> int:
        return 1 if self.to_m >= self.from_m else -1


class Itinerary:
    """Ways joined end to end. A timetable over it counts metres from its start."""

    start_m = 0.0

    def __init__(self, *ways: Way) -> None:
        self.ways = ways
        self._edges_m = np.cumsum([0.0, *(abs(way.to_m - way.from_m) for way in ways)])
        self.length_m = self.end_m = float(self._edges_m[-1])
        self.defects: list[Joint] = []
        self.tunnels: list[tuple[float, float]] = []
        for way, edge_m in zip(ways, self._edges_m, strict=False):
            low_m, high_m = sorted((way.from_m, way.to_m))
            for joint in way.track.defects:
                if isinstance(joint, Joint) and low_m <= joint.chainage_m < high_m:
                    rail = joint.rail if way.direction > 0 else _OTHER_RAIL[joint.rail]
                    self.defects.append(
                        Joint(edge_m + abs(joint.chainage_m - way.from_m), joint.peak_mps2, rail)
                    )
            for tunnel in way.track.tunnels:
                first_m, last_m = np.sort(edge_m + np.abs(np.clip(tunnel, low_m, high_m) - way.from_m))
                self.tunnels.append((first_m, last_m))

    def locate(self, along_m: Array) -> tuple[Array, Array]:
        """The index of the way, and the chainage on its track."""
        index = np.searchsorted(self._edges_m[1:-1], along_m, side="right")
        from_m, direction = np.array([(way.from_m, way.direction) for way in self.ways]).T
        return index, from_m[index] + direction[index] * (along_m - self._edges_m[index])

    def pose(self, along_m: Array) -> Array:
        index, chainage_m = self.locate(along_m)
        poses = np.empty((3, len(along_m)))
        for number, way in enumerate(self.ways):
            poses[:, index == number] = way.track.pose(chainage_m[index == number])
            poses[2, index == number] += 90 * (1 - way.direction)
        return poses

    @cached_property
    def shape(self) -> Array:
        """As `Track.shape`. Within 10 m of a junction it is a blend of the two tracks."""
        size = waves.profile_size(self.length_m)
        lead = round(SPARE_M / 2 / STEP_M)
        along_m = (np.arange(size) - lead) * STEP_M
        edges_m: Sequence[float] = [-SPARE_M / 3, *self._edges_m[1:-1], self.length_m + SPARE_M / 3]
        shape = np.zeros((4, size))
        for number, way in enumerate(self.ways):
            cell = (way.from_m - way.track.start_m - way.direction * self._edges_m[number]) / STEP_M
            shift = np.exp(2j * np.pi * waves.cycles_per_m(way.track.shape.shape[1]) * STEP_M * (cell % 1))
            cells = int(cell // 1) + way.direction * (np.arange(size) - lead)
            part = waves.filtered(way.track.shape, shift).take(cells, axis=1, mode="wrap")
            if way.direction < 0:
                part = np.array([part[1], part[0], -part[2], -part[3]])
            shape += part * waves.window(along_m, edges_m[number], edges_m[number + 1], _BLEND_M)
        return np.roll(shape, -lead, axis=1)
