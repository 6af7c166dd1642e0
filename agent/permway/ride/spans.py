"""Finds the odometer distances at which each section begins and ends, as the legs settle."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

import numpy as np

from permway.config.ride import Ride
from permway.position.legs import Leg
from permway.position.locator import Locator
from permway.ride.zones import BLOCK_M, CELL_M, divide


@dataclass(slots=True)
class Span:
    """One pass over a section, or over part of one. Both pairs are in the order travelled."""

    zone: str
    distance_m: list[float]
    chainage_m: list[float]
    legs: list[Leg] = field(default_factory=list)


def locate(legs: list[Leg], distance_m: float) -> tuple[Leg, float]:
    """The leg at an odometer distance, or else the last one, and the chainage on it."""
    leg = next((leg for leg in legs if distance_m <= leg.distance_m[-1]), legs[-1])
    return leg, _interpolated(distance_m, leg.distance_m.tolist(), leg.chainage_m.tolist())


def _interpolated(at: float, knots: list[float], values: list[float]) -> float:
    """For one value, NumPy's `interp` costs five times as much."""
    index = bisect_right(knots, at)
    if not 0 < index < len(knots):
        return values[-1 if index else 0]
    slope = (values[index] - values[index - 1]) / (knots[index] - knots[index - 1])
    return values[index - 1] + slope * (at - knots[index - 1])


class SpanCutter:
    def __init__(self, ride: Ride, locator: Locator) -> None:
        self._ride, self._locator = ride, locator
        self._open: Span | None = None
        self._block: tuple[str, float] | None = None
        self._edges_m: list[float] = []
        self._zones: list[str] = []

    def push(self, legs: list[Leg]) -> list[Span]:
        """The spans that these legs complete."""
        spans = []
        for leg in legs:
            if self._open and self._open.legs[-1].pass_number != leg.pass_number:
                spans += self.finish()
            chainages_m, distances_m = leg.chainage_m.tolist(), leg.distance_m.tolist()
            at_m, end_m, distance_m = chainages_m[0], chainages_m[-1], distances_m[0]
            chainages_m, distances_m = chainages_m[:: leg.direction], distances_m[:: leg.direction]
            while (end_m - at_m) * leg.direction > 0:
                edge_m, zone = self._edge_ahead(leg, at_m)
                span = self._open = self._open or Span(zone, [distance_m] * 2, [at_m] * 2)
                at_m = min(edge_m, end_m) if leg.direction > 0 else max(edge_m, end_m)
                distance_m = _interpolated(at_m, chainages_m, distances_m)
                span.distance_m[1], span.chainage_m[1] = distance_m, at_m
                span.legs.append(leg)
                if at_m == edge_m:
                    spans += self.finish()
        return spans

    def finish(self) -> list[Span]:
        span, self._open = self._open, None
        return [span] if span else []

    def _edge_ahead(self, leg: Leg, at_m: float) -> tuple[float, str]:
        start_m = BLOCK_M * (at_m // BLOCK_M if leg.direction > 0 else -(-at_m // BLOCK_M) - 1)
        if self._block != (leg.track, start_m):
            self._block = leg.track, start_m
            curvature = self._locator.curvature_per_m(
                leg.track, start_m + np.arange(CELL_M / 2, BLOCK_M, CELL_M)
            )
            sections = divide(
                start_m, curvature, lambda m: self._locator.place_on(leg, m).line_speed_kmh, self._ride
            )
            self._edges_m = [edge_m for edge_m, _ in sections] + [start_m + BLOCK_M]
            self._zones = [zone for _, zone in sections]
        if leg.direction > 0:
            index = bisect_right(self._edges_m, at_m)
            return self._edges_m[index], self._zones[index - 1]
        index = bisect_left(self._edges_m, at_m) - 1
        return self._edges_m[index], self._zones[index]
