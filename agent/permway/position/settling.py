"""Turns the best account's oldest steps into legs: smoothed, joined to the last leg and cut at each track."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from permway.position.following import Node
from permway.position.fusion import smoothed
from permway.position.journey import Step
from permway.position.legs import Leg
from permway.position.paths import Path, Span
from permway.position.route import Spot
from permway.position.wiring import Fitting
from permway.records import UNMAPPED_TRACK, Placement
from permway.samples import Floats

# A larger correction of what is already settled starts a new pass.
_LARGEST_CORRECTION_M = 30.0
# Usual corrections come slowly, since a bend in a new reference misplaces later passes wherever tamping
# has wiped out their lock. A locked pass is corrected at once.
_FADE_M = 800.0
_USUAL_CORRECTION_M = 5.0
_LOCKED_FADE_M = 10.0
_LEAST_SLOPE = 0.2
# A train that seems to stand this little beyond the end of its track is at that end.
_OVERSHOOT_M = 25.0


class Settled(NamedTuple):
    """A leg, with what learning references needs to know about it."""

    leg: Leg
    fitting: Fitting
    up_to_date: bool
    # The part of the error that is not the reference's own.
    lock_error_m: float


class _Knots(NamedTuple):
    distance_m: Floats
    path_m: Floats
    error_m: Floats
    lock_error_m: Floats


class Settler:
    def __init__(self) -> None:
        self._last: Leg | None = None
        self._last_spot: Spot | None = None
        self._last_slope = 1.0

    def settle(
        self,
        steps: Sequence[Step],
        nodes: Sequence[Node],
        fittings: Sequence[Fitting],
        disputed: frozenset[float],
        count: int,
    ) -> Iterator[Settled]:
        """The legs of the first `count` steps. The steps after them only help to place them."""
        for _, group in groupby(
            range(len(steps)), lambda index: (nodes[index].since_m, nodes[index].path is None)
        ):
            run = list(group)
            low, high = run[0], run[-1] + 1
            if low >= count:
                return
            path = nodes[high - 1].path
            if path is None:
                yield self._unmapped(steps[low].start_m, steps[min(high, count) - 1].end_m)
                continue
            knots = self._knots(
                steps[low:high], nodes[low:high], min(high, count) - low, path, ends=high <= count
            )

            def label(index: int, high: int = high) -> tuple[Placement, int, Fitting]:
                sure = steps[index].start_m not in disputed and not nodes[index].contradicted
                # It takes a few locks to see how the sensors are fitted.
                return (
                    "mapped" if sure else "ambiguous",
                    nodes[index].leading,
                    fittings[min(index + 4, high - 1)],
                )

            for (placement, leading, fitting), alike in groupby(range(low, min(high, count)), label):
                part = list(alike)
                up_to_date = all((lock := nodes[index].locked) and lock.up_to_date for index in part)
                for span, piece in _pieces(
                    _between(knots, steps[part[0]].start_m, steps[part[-1]].end_m), path
                ):
                    if span is None:
                        yield self._unmapped(piece.distance_m[0], piece.distance_m[-1])
                    else:
                        leg = self._mapped(span, piece, placement, span.direction * leading * fitting.side)
                        yield Settled(leg, fitting, up_to_date, float(piece.lock_error_m.max()))

    def _knots(
        self, steps: Sequence[Step], nodes: Sequence[Node], count: int, path: Path, ends: bool
    ) -> _Knots:
        """At the middle of each step, where its sightings were made, and at both ends."""
        end_m, length_m, decay, reference_error_m = np.array(
            [
                (step.end_m, step.length_m, node.decay, node.reference_error_m)
                for step, node in zip(steps, nodes, strict=True)
            ]
        ).T
        place_m, scale, variance = smoothed(
            [node.prior for node in nodes], [node.belief for node in nodes], length_m, decay
        )
        # Steps before the first lock are placed by it too, and share its reference's error.
        reference_error_m = np.maximum(
            reference_error_m,
            reference_error_m[np.argmax(reference_error_m > 0)] * (np.cumsum(reference_error_m) == 0),
        )
        distance_m = np.concatenate([[steps[0].start_m], end_m - length_m / 2, end_m[-1:]])
        path_m = np.concatenate(
            [place_m[:1] - scale[0] * length_m[0], place_m - scale * length_m / 2, place_m[-1:]]
        )
        padded = np.clip(np.arange(-1, len(steps) + 1), 0, len(steps) - 1)
        lock_error_m = np.sqrt(np.maximum(variance, 0))[padded]

        joint_m = self._joint_m(path, float(path_m[0]))
        if joint_m is not None:
            is_locked = any(node.locked for node in nodes[:2])
            slope = (path_m[1] - path_m[0]) / (distance_m[1] - distance_m[0])
            bend = self._last_slope - slope if not is_locked and abs(self._last_slope - slope) < 0.01 else 0.0
            correction_m = _fading(joint_m - path_m[0], bend, distance_m - distance_m[0], is_locked)
            path_m += correction_m
            path_m[0] = joint_m
            lock_error_m = np.hypot(lock_error_m, correction_m)
        floor_m = _LEAST_SLOPE * (distance_m - distance_m[0])
        path_m = np.maximum.accumulate(path_m - floor_m) + floor_m
        knots = _Knots(distance_m, path_m, np.hypot(lock_error_m, reference_error_m[padded]), lock_error_m)
        knots = _between(knots, steps[0].start_m, steps[count - 1].end_m)
        self._last_slope = float(np.diff(knots.path_m[-2:])[0] / np.diff(knots.distance_m[-2:])[0])
        return _squeezed(knots, path, at_start=joint_m is None, at_end=ends)

    def _joint_m(self, path: Path, near_m: float) -> float | None:
        """Where the last leg ended, if that is on this path and close by."""
        if self._last_spot is None:
            return None
        track, along_m, direction = self._last_spot
        joints_m = (
            span.path_m(along_m) for span in path.spans if span.track is track and span.direction == direction
        )
        return next((joint_m for joint_m in joints_m if abs(joint_m - near_m) <= _LARGEST_CORRECTION_M), None)

    def _unmapped(self, start_m: float, end_m: float) -> Settled:
        ends_m = np.array([start_m, end_m])
        self._last_spot = None
        self._last = unmapped_leg(ends_m, self._pass_number(UNMAPPED_TRACK, 1, start_m))
        return Settled(self._last, Fitting(), True, np.nan)

    def _mapped(self, span: Span, knots: _Knots, placement: Placement, facing: int) -> Leg:
        along_m = span.along(knots.path_m)
        chainage_m = span.track.chainage(along_m)
        pass_number = self._pass_number(span.track.name, span.direction, chainage_m[0])
        if self._last and pass_number == self._last.pass_number:
            chainage_m[0] = self._last.chainage_m[-1]
        self._last_spot = Spot(span.track, float(along_m[-1]), span.direction)
        self._last = Leg(
            track=span.track.name,
            placement=placement,
            pass_number=pass_number,
            direction=span.direction,
            facing=facing,
            distance_m=knots.distance_m,
            chainage_m=chainage_m,
            error_m=knots.error_m,
        )
        return self._last

    def _pass_number(self, track: str, direction: int, chainage_m: float) -> int:
        last = self._last
        if last is None:
            return 0
        joins = (last.track, last.direction) == (track, direction) and abs(
            last.chainage_m[-1] - chainage_m
        ) < 1e-6
        return last.pass_number + (not joins)


def _fading(offset_m: float, slope: float, travelled_m: Floats, is_locked: bool) -> Floats:
    """A correction that starts with this offset and slope, and dies away like a critically damped spring."""
    fade_m = _LOCKED_FADE_M + (0.0 if is_locked else _FADE_M / (1 + (offset_m / _USUAL_CORRECTION_M) ** 2))
    return (offset_m + (slope + offset_m / fade_m) * travelled_m) * np.exp(-travelled_m / fade_m)


def _between(knots: _Knots, start_m: float, end_m: float) -> _Knots:
    inner_m = knots.distance_m[(knots.distance_m > start_m + 1e-3) & (knots.distance_m < end_m - 1e-3)]
    return _at(knots, np.concatenate([[start_m], inner_m, [end_m]]))


def _at(knots: _Knots, distance_m: Floats) -> _Knots:
    return _Knots(distance_m, *(np.interp(distance_m, knots.distance_m, column) for column in knots[1:]))


def _distance_at(knots: _Knots, path_m: float) -> float:
    return float(np.interp(path_m, knots.path_m, knots.distance_m))


def _squeezed(knots: _Knots, path: Path, at_start: bool, at_end: bool) -> _Knots:
    """Press a small overshoot of either end of the path into the track's last few centimetres."""
    limits_m = path.spans[0].bounds_m()[0], path.spans[-1].bounds_m()[1]
    for applies, end, outwards in ((at_start, 0, -1), (at_end, -1, 1)):
        room_m = (limits_m[end] - knots.path_m[~end]) * outwards
        if applies and room_m > 0 and 0 < (knots.path_m[end] - limits_m[end]) * outwards < _OVERSHOOT_M:
            margin_m = min(0.1, room_m / 2)
            inside_m = limits_m[end] - outwards * margin_m
            knots = _at(knots, np.union1d(knots.distance_m, [_distance_at(knots, inside_m)]))
            beyond_m = np.maximum((knots.path_m - inside_m) * outwards, 0)
            # Half of the margin is left for creeping on after the halt.
            knots.path_m[:] -= outwards * beyond_m * (1 - margin_m / 2 / beyond_m[end])
    return knots


def _pieces(knots: _Knots, path: Path) -> Iterator[tuple[Span | None, _Knots]]:
    """The part on each track, or beyond an end of the path."""
    low_m, high_m = path.spans[0].bounds_m()[0], path.spans[-1].bounds_m()[1]
    first_m, last_m = float(knots.path_m[0]), float(knots.path_m[-1])
    joints_m = (low_m, *(span.start_m for span in path.spans[1:]), high_m)
    cuts_m = [
        first_m,
        *sorted({cut_m for cut_m in joints_m if first_m + 1e-3 < cut_m < last_m - 1e-3}),
        last_m,
    ]
    for start_m, end_m in pairwise(cuts_m):
        piece = (
            knots
            if len(cuts_m) == 2
            else _between(knots, _distance_at(knots, start_m), _distance_at(knots, end_m))
        )
        span = path.span_at((start_m + end_m) / 2)
        # Chainage changes its rate at each mark, so the leg needs a knot there.
        marks_m = [
            at_m
            for along_m, _ in span.track.marks
            if start_m + 0.01 < (at_m := span.path_m(along_m)) < end_m - 0.01
        ]
        if marks_m:
            piece = _at(
                piece, np.union1d(piece.distance_m, np.interp(marks_m, piece.path_m, piece.distance_m))
            )
        yield span if low_m <= (start_m + end_m) / 2 <= high_m else None, piece


def unmapped_leg(ends_m: Floats, pass_number: int) -> Leg:
    return Leg(
        track=UNMAPPED_TRACK,
        placement="unmapped",
        pass_number=pass_number,
        direction=1,
        facing=1,
        distance_m=ends_m,
        chainage_m=ends_m,
        error_m=np.full(2, np.nan),
    )
