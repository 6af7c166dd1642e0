"""Tells blows from the track (joints, crossings, shocks beyond a sensor's range) from those of a flat wheel."""

import math

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import Columns, View, Window, sliding_max, sliding_sum, widen
from permway.health.episodes import Episodes
from permway.health.monitor import AXLE_BOXES
from permway.measurement import FRAME_S, Peak
from permway.records import Finding, Recovery, Source
from permway.samples import Bools, Floats

_NEARBY_FRAMES = 12
_FLAT_FRAMES = 60
_FLAT_BLOWS = 20
_FLAT_SHARE = 0.7  # of the blows that one per turn of the wheel would give
_BRIEF_CLIPPING_FRAMES = 3
_FLAT = {"wheel_flat": "the wheel strikes the rail once in each turn"}
_NEEDED = ("end_s", "start_m", "end_m", "impact_mps2", "impact_share", "clipped", "jolt_mps2", "jolt_share")


class ShockFinder:
    def __init__(self, settings: Settings, channels: list[str]) -> None:
        self._channels = channels
        self._circumference_m = math.pi * settings.vehicle.wheel_diameter_m
        self._smallest_impact_mps2 = min(settings.limits.impact_mps2, default=math.inf)
        self._vertical = [row for row, name in enumerate(channels) if name.endswith("_z")]
        self._flats = {
            channels.index(name): Episodes(name, _FLAT, round(120 / FRAME_S), unit="m/s2")
            for name in AXLE_BOXES
            if name in channels
        }
        self._window = Window(_FLAT_FRAMES, _NEARBY_FRAMES)

    def push(self, frames: Columns, last: bool) -> tuple[list[Peak], list[Finding | Recovery]]:
        sound = ~frames["refused"] & (frames["end_m"] > frames["start_m"] + 2 * FRAME_S)
        view = self._window.push({name: frames[name] for name in _NEEDED} | {"sound": sound}, last)
        if view is None:
            return [], []
        peaks = self._clipping(view) if view.padded["clipped"].any() else []
        news: list[Finding | Recovery] = []
        for row, episodes in self._flats.items():
            height_mps2 = view.padded["impact_mps2"][row]
            if episodes.is_settled and not height_mps2.any():
                continue
            flat, repeating = self._rhythm(
                view, (height_mps2 > 0) | view.padded["clipped"][row], height_mps2 > 0
            )
            news += episodes.update(view["end_s"], flat[None], view["sound"][row], height_mps2[view.ready])
            isolated = (
                ~repeating & view["sound"][row] & (height_mps2[view.ready] > self._smallest_impact_mps2)
            )
            rail = self._channels[row].split("_")[1]
            peaks += self._peaks(
                view, "axle_impact", isolated, view["impact_mps2"][row], view["impact_share"][row], rail
            )
        return peaks, news

    def _rhythm(self, view: View, struck: Bools, sharp: Bools) -> tuple[Bools, Bools]:
        """Frames in which a flat is certain, and frames whose blow may be one of a flat's."""
        turns = np.minimum((view.padded["end_m"] - view.padded["start_m"]) / self._circumference_m, 1)

        def each_turn(blows: Bools, behind: int, ahead: int, fewest: int) -> Bools:
            count = sliding_sum(blows, behind, ahead)[view.ready]
            return (count > fewest - 0.5) & (
                count > _FLAT_SHARE * sliding_sum(turns, behind, ahead)[view.ready]
            )

        flat = each_turn(sharp, _FLAT_FRAMES, 0, _FLAT_BLOWS) & sharp[view.ready]
        return flat, each_turn(struck, _NEARBY_FRAMES, 0, 4) | each_turn(struck, 0, _NEARBY_FRAMES, 4)

    def _clipping(self, view: View) -> list[Peak]:
        """A blow that overloads a sensor cannot be measured, but must not go unreported."""
        clipped = np.zeros(view.padded["clipped"].shape, bool)
        clipped[self._vertical] = view.padded["clipped"][self._vertical]
        moving = view["end_m"] > view["start_m"] + FRAME_S
        anywhere = clipped.any(axis=0)
        brief = sliding_sum(anywhere, _FLAT_FRAMES, _NEARBY_FRAMES) < _BRIEF_CLIPPING_FRAMES + 0.5
        middle = np.full(len(moving), 0.5)
        peaks = self._peaks(
            view, "clipping", (anywhere & brief)[view.ready] & moving, middle * 0, middle, None
        )
        for row in np.flatnonzero(view["jolt_mps2"].any(axis=1)):
            jolt_mps2 = view.padded["jolt_mps2"][row]
            elsewhere = np.delete(clipped, row, axis=0).any(axis=0)
            shock = widen(elsewhere, 1, 1) & (jolt_mps2 > 0)
            shock &= jolt_mps2 >= sliding_max(jolt_mps2 * shock, 2, 2)
            source: Source = "bogie" if self._channels[row] == "bogie_z" else "body"
            chosen = shock[view.ready] & moving
            peaks += self._peaks(
                view, "track_shock", chosen, view["jolt_mps2"][row], view["jolt_share"][row], None, source
            )
        return peaks

    @staticmethod
    def _peaks(
        view: View,
        kind: str,
        chosen: Bools,
        values: Floats,
        share: Floats,
        rail: str | None,
        source: Source = "axle",
    ) -> list[Peak]:
        time_s = view["end_s"] - (1 - share) * FRAME_S
        distance_m = view["start_m"] + share * (view["end_m"] - view["start_m"])
        return [
            Peak(
                kind,
                float(time_s[frame]),
                float(distance_m[frame]),
                float(values[frame]),
                0.0,
                None,
                rail,
                source,
            )
            for frame in np.flatnonzero(chosen)
        ]
