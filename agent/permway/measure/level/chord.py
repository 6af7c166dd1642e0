"""Each rail's mid-chord offset, z(x) - (z(x - C/2) + z(x + C/2)) / 2, from the unfiltered level.

The offset is a sum of the steps of slope under the chord, weighted by a triangle. So it passes a steady
curvature, and with it designed vertical curves and any error of a sensor's zero: 0.01 m/s² reads as 1.6 mm on
62 ft at 60 km/h. No filter parts those from the track's long waves, so `step_fit` finds them by their shape,
in overlapping stretches, and they are taken off the steps first.
"""

from dataclasses import replace

import numpy as np

from permway.dsp.fir import Kernel
from permway.dsp.window import View
from permway.measure.level.cells import SLOWEST_MPS
from permway.measure.level.records import UNKNOWN_VARIANCE, ChordCells
from permway.measure.level.step_fit import NODE_M, Causes, Steps, fit
from permway.model.arrays import Floats
from permway.model.measurement import CELL_M

_NODE_CELLS = round(NODE_M / CELL_M)
_REACH = 100  # cells: half of the longest chord
# In nodes: from one stretch to the next, and from its middle to its ends. With `_REACH` they must lie within
# the reach of D2, whose window this step shares.
_SPACING, _HALF_STRETCH = 8, 22
# The nodes of a stretch whose fit is used, and their weights, which with the next stretch's add up to one.
_USED = slice(_HALF_STRETCH - _SPACING, _HALF_STRETCH + _SPACING)
_FADE = np.hanning(2 * _SPACING + 1)[:-1]
# One standard deviation of the zero's error, by which a crawl is too slow for a chord.
_ZERO_ERROR_MPS2 = 0.002
# A cell is published while noise and the zero leave less than this share of the chord's length: 3.8 mm on
# 62 ft, which is a twentieth of the limit on the slow track where it occurs.
_WORST_ERROR_SHARE = 2e-4
# A small kink may as well be a short vertical curve, and any kink at a blow may be the sensor's. So this
# share of those is in doubt.
_LARGEST_DESIGNED_KINK, _KINK_DOUBT = 5e-4, 0.5
_CURVE_END_DOUBT_M = 2.5  # where a vertical curve ends is known to half a node
_SHORT_WAVES_MM = 0.13  # joints and vibration, which move the box and are no level


def _triangle_mm(chord_m: float, lags_m: Floats) -> Floats:
    """The offset that a unit step of slope gives, so far from the chord's middle."""
    return -1e3 * np.maximum(chord_m / 2 - np.abs(lags_m), 0) / 2


class _Stretches:
    """Those that a view's ready cells need. They lie on the odometer's grid, so blocks do not move them."""

    def __init__(self, view: View[ChordCells]) -> None:
        spacing, origin = _SPACING * _NODE_CELLS, view.ready.start - view.first
        self.cells = view.around(_REACH)
        first, last = (
            (self.cells.start - origin) // _NODE_CELLS,
            -((origin + 1 - self.cells.stop) // _NODE_CELLS),
        )
        middles = origin + spacing * np.arange(first // _SPACING, -(-last // _SPACING) + 1)
        reach = _HALF_STRETCH * _NODE_CELLS
        self._nodes = np.arange(middles[0] - reach, middles[-1] + reach + 1, _NODE_CELLS)
        self._index = _SPACING * np.arange(len(middles))[:, None] + np.arange(2 * _HALF_STRETCH + 1)

    def at_nodes(self, values: Floats) -> Floats:
        """(stretch, node): the value of the cell there."""
        return np.asarray(values[self._nodes][self._index])

    def summed(self, values: Floats) -> Floats:
        """(stretch, node): each cell is shared between the two nodes around it, by its distance."""
        between = values[self._nodes[0] - _NODE_CELLS : self._nodes[-1] + _NODE_CELLS].reshape(
            -1, _NODE_CELLS
        )
        rising = np.arange(_NODE_CELLS) / _NODE_CELLS
        return np.asarray((between[:-1] @ rising + between[1:] @ (1 - rising))[self._index])

    def by_cell(self, used: Floats) -> Floats:
        """For `cells`, from each stretch's `_USED` nodes."""
        blended = np.bincount(self._index[:, _USED].ravel(), (used * _FADE).ravel(), len(self._nodes))
        return np.asarray(np.interp(np.arange(self.cells.start, self.cells.stop), self._nodes, blended))


class ChordOffsets:
    """`outboard_share` is that of the far axle box in a rail's level."""

    def __init__(self, chord_m: float, outboard_share: float) -> None:
        self._triangle = Kernel(_triangle_mm(chord_m, np.arange(-_REACH, _REACH + 1) * CELL_M))
        self._variance = Kernel(self._triangle.taps**2)
        nodes_m = NODE_M * np.arange(2 * _HALF_STRETCH + 1)
        by_node = _triangle_mm(chord_m, nodes_m[_USED, None] - nodes_m)
        # Scaled so that a steady curvature gives the right offset, however few nodes the chord spans.
        self._by_node = by_node * self._triangle.taps.sum() / (_NODE_CELLS * by_node[0].sum())
        self._worst_error_mm = 1e3 * _WORST_ERROR_SHARE * chord_m
        self._difference_share = 1 - 2 * outboard_share

    def of(self, view: View[ChordCells]) -> Floats:
        """(3, cell) in mm: the left rail, the right rail and their one-sigma error. A dip is negative."""
        cells, stretches = view.padded, _Stretches(view)
        variance = cells.box_variance.max(axis=0)
        in_use = variance < UNKNOWN_VARIANCE
        speed_mps = np.maximum(cells.speed_mps, SLOWEST_MPS, dtype=float)
        left_blow_mps2, right_blow_mps2 = cells.blow_mps2
        per_unit = Causes(
            curve=in_use * CELL_M,
            zero=in_use * CELL_M / speed_mps**2,
            # A leaning sensor adds its share of the train's acceleration, which over a cell is dv / v.
            lean=in_use * np.gradient(np.log(speed_mps)),
            noise=cells.box_variance.sum(axis=0) / 4,
            blow=in_use * np.sign(left_blow_mps2 + right_blow_mps2),
        )
        left, right = cells.box_step * in_use
        steps = Steps((left + right) / 2, per_unit, cells.bogie_step * in_use, cells.bogie_variance)
        false, mean_variance = self._false_steps(cells, stretches, steps, with_bogie=True)
        mean_mm = self._triangle.apply(steps.step[stretches.cells] - sum(vars(false).values()))
        # A kink in the mean is of the box that was struck, so it is in half their difference too.
        steps = replace(steps, step=(left - right) / 2)
        left_share = (left_blow_mps2 - right_blow_mps2) / np.maximum(left_blow_mps2 + right_blow_mps2, 1)
        kinks = false.blow * left_share[stretches.cells]
        false, half_variance = self._false_steps(cells, stretches, steps, with_bogie=False)
        half_mm = self._triangle.apply(steps.step[stretches.cells] - sum(vars(false).values()) - kinks)
        half_mm *= self._difference_share
        relative_mm = cells.relative_error[view.ready] * (np.abs(mean_mm) + np.abs(half_mm))
        error_mm = np.sqrt(mean_variance + half_variance + relative_mm**2 + _SHORT_WAVES_MM**2)

        # Where little was measured the fit draws smooth track, which must not pass for a result.
        unfitted_variance = self._variance.apply(variance[stretches.cells])
        unfitted_variance += (_ZERO_ERROR_MPS2 * self._triangle.apply(per_unit.zero[stretches.cells])) ** 2
        offsets_mm = np.array([mean_mm + half_mm, mean_mm - half_mm, error_mm])
        return np.where(unfitted_variance < self._worst_error_mm**2, offsets_mm, np.nan)

    def _false_steps(
        self, cells: ChordCells, stretches: _Stretches, steps: Steps, *, with_bogie: bool
    ) -> tuple[Causes, Floats]:
        """For `stretches.cells`, with the variance that they leave in the ready cells' offset."""
        time_s, speed_mps = stretches.at_nodes(cells.d1.time_s), stretches.at_nodes(cells.speed_mps)
        summed = steps.each(stretches.summed)
        found = fit(summed, time_s, speed_mps, self._by_node, with_bogie=with_bogie)
        by_cause = zip(vars(found.units).values(), vars(steps.per_unit).values(), strict=True)
        false = Causes(
            *(stretches.by_cell(units[:, _USED]) * each[stretches.cells] for units, each in by_cause)
        )
        designed = found.real_kink.clip(-_LARGEST_DESIGNED_KINK, _LARGEST_DESIGNED_KINK)
        doubtful = np.where(summed.per_unit.blow > 0, found.real_kink, designed)
        variance = np.abs(found.variance) + (_KINK_DOUBT * doubtful @ self._by_node.T) ** 2
        variance += (_CURVE_END_DOUBT_M * found.curve_end_per_m @ self._by_node.T) ** 2
        return false, stretches.by_cell(variance)[_REACH:-_REACH]
