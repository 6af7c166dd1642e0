"""Learns what the body's lateral sensor reads where there is no lateral acceleration.

A sensor that is rolled by an angle r adds g·sin r to every steady value, which is 0.17 m/s² for each degree.
Its zero is the commonest value on straight track. Where no route shows which track is straight, it is the
commonest value of all, since curves differ from each other and straights do not.
"""

from collections import deque
from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

import numpy as np

# A roll of 3°, with a sensor's own offset. This is allowed for while the zero is unknown.
_USUAL_ERROR_MPS2 = 0.6
# A roll of 5°, which any fitter would see. A larger steady value is real, and nothing is taken from it.
_LARGEST_ERROR_MPS2 = 0.85
# Sections of straight track agree within this, which is 7 mm of cross level.
_ALIKE_MPS2 = 0.05
# What is left of that in their mean.
_ZERO_ERROR_MPS2 = 0.02
# A value is the commonest only if this share of the distance has it.
_COMMONEST_SHARE = 1 / 3
# Two sections of straight track, so that one can bear out the other.
_LEAST_STRAIGHT_M = 500.0
# Few curves are as long as the first, and none is a third of the second.
_LEAST_UNMAPPED_M, _SURE_UNMAPPED_M = 2000.0, 10_000.0
# About 5 km of straights and 13 km of any track, so that a sensor that has shifted is followed.
_STRAIGHT_SECTIONS, _OTHER_SECTIONS = 20, 128


class Zero(NamedTuple):
    """The range in which the sensor's zero lies. If it `is_settled`, more running will not narrow it."""

    low_mps2: float
    high_mps2: float
    is_settled: bool

    def least_mps2(self, reading_mps2: float) -> float:
        """The smallest magnitude that the acceleration behind a reading can have."""
        return max(reading_mps2 - self.high_mps2, self.low_mps2 - reading_mps2, 0.0)

    def most_mps2(self, reading_mps2: float) -> float:
        """The largest."""
        return max(reading_mps2 - self.low_mps2, self.high_mps2 - reading_mps2)


_UNKNOWN = Zero(-_USUAL_ERROR_MPS2, _USUAL_ERROR_MPS2, is_settled=False)
_AS_MOUNTED = Zero(0.0, 0.0, is_settled=True)


class _Reading(NamedTuple):
    y_qst_mps2: float
    length_m: float


def _length_m(readings: Collection[_Reading]) -> float:
    return sum(reading.length_m for reading in readings)


def _commonest(readings: Collection[_Reading], is_sure: bool) -> Zero | None:
    """The zero that the commonest reading shows, or None if none stands out."""
    values_mps2, lengths_m = np.fromiter(chain.from_iterable(readings), float).reshape(-1, 2).T
    alike = np.abs(values_mps2[:, None] - values_mps2) <= _ALIKE_MPS2
    best_m = alike[np.einsum("rs,s->r", alike, lengths_m).argmax()] * lengths_m
    if (alike_m := best_m.sum()) <= _COMMONEST_SHARE * lengths_m.sum():
        return None
    zero_mps2 = float(values_mps2 @ best_m / alike_m)
    if abs(zero_mps2) > _LARGEST_ERROR_MPS2:
        return _AS_MOUNTED
    low_mps2, high_mps2 = zero_mps2 - _ZERO_ERROR_MPS2, zero_mps2 + _ZERO_ERROR_MPS2
    if is_sure:
        return Zero(low_mps2, high_mps2, is_settled=True)
    # It may yet be one long curve, felt by a level sensor.
    return Zero(min(low_mps2, 0.0), max(high_mps2, 0.0), is_settled=False)


class LateralZero:
    """Takes each section's y*qst, and keeps `zero` up to date."""

    def __init__(self) -> None:
        self.zero = _UNKNOWN
        self._straight: deque[_Reading] = deque(maxlen=_STRAIGHT_SECTIONS)
        self._not_curved: deque[_Reading] = deque(maxlen=_OTHER_SECTIONS)
        self._all: deque[_Reading] = deque(maxlen=_OTHER_SECTIONS)
        self._new_m = 0.0

    def add(self, y_qst_mps2: float, length_m: float, *, is_straight: bool, is_curve: bool) -> None:
        """The flags say what the route shows. Without one, both are false."""
        reading = _Reading(y_qst_mps2, length_m)
        self._all.append(reading)
        if is_curve:
            return
        self._not_curved.append(reading)
        if is_straight:
            self._straight.append(reading)
        self._new_m += length_m
        if self._new_m >= _LEAST_STRAIGHT_M:
            self._new_m, self.zero = 0.0, self._estimate() or self.zero

    def finish(self) -> None:
        """The journey has ended, so what little it has shown is all that will be known."""
        if self._all and not self.zero.is_settled:
            readings = self._straight or self._not_curved or self._all
            self.zero = self._estimate() or _commonest(readings, is_sure=bool(self._straight)) or self.zero

    def _estimate(self) -> Zero | None:
        if _length_m(self._straight) >= _LEAST_STRAIGHT_M:
            return _commonest(self._straight, is_sure=True)
        length_m = _length_m(self._not_curved)
        if length_m < _LEAST_UNMAPPED_M:
            return None
        return _commonest(self._not_curved, is_sure=length_m >= _SURE_UNMAPPED_M)
