"""Takes out of D1 what a small error of the zero does to it at low speed.

An error b of the zero reads as a curvature b / v². At a steady speed the band's filter removes that, but near
a stop it grows without bound: 0.02 m/s² gives a false dip of 20 mm. Such errors are ordinary. Gravity's share
changes on a cant ramp, and a sensor that leans by a few degrees feels the brakes. So around each cell, the
steps are fitted as

    step = (b + drift · v + lean · a) · CELL_M / v²

where a is the train's acceleration. The zero is found anew at a stop, so b and its drift are fitted apart for
the two sides of one. The fit's D1 is subtracted, and its uncertainty is added to the variance. The track
itself hardly enters, because at a crawl its accelerations are far smaller than b.
"""

import numpy as np

from permway.dsp.errors import in_quadrature
from permway.dsp.window import runs, sliding_sum, widen
from permway.measure.level.bands import D1
from permway.measure.level.cells import SLOWEST_MPS
from permway.measure.level.records import SlopeCells
from permway.model.arrays import Floats
from permway.model.measurement import CELL_M

# Standard deviations before the fit: half of what full cant takes from gravity, and the tangent of 1.5°.
_ZERO_ERROR_MPS2, _USUAL_LEAN = 0.025, 0.025
# The zero catches up with such an error within 30 s, in which a braking train loses 15 m/s.
_DRIFT_PER_S = 0.001
# A cell's weight in the fit rises from the slowest measured speed, so that the track's slope where the cells
# begin does not count as curvature, and is gone at the speed from which the error no longer matters.
_FIT_SPEEDS_MPS, _FIT_WEIGHTS = (SLOWEST_MPS, 3.2, 6.0, 9.0), (0.0, 1.0, 1.0, 0.0)
# The track disturbs the fit as independent steps of this variance would.
_TRACK_STEP_VARIANCE = 1.5e-8
_LEFT_OVER_SHARE = 0.05  # of the fitted effect, since no error follows the equation exactly


def zero_errors(cells: SlopeCells, weight: Floats) -> tuple[Floats, Floats]:
    """The false D1 in mm and the variance left after it, by channel, less `D1.reach` cells at each end.

    `weight` is the share of each channel's step that is in use, or one row for all.
    """
    per_zero = weight * (CELL_M / np.maximum(cells.speed_mps, SLOWEST_MPS) ** 2)
    inner = slice(D1.reach, -D1.reach)
    lean = in_quadrature(_USUAL_LEAN, cells.lean[:, inner])
    false_mm = np.zeros(lean.shape, np.float32)
    # At speed, only a change of traction matters, and the track hides what it does.
    variance = (lean * D1.kernel.apply(per_zero * cells.traction_mps2)) ** 2
    slow = (cells.speed_mps < _FIT_SPEEDS_MPS[-1]) & (cells.speed_mps > SLOWEST_MPS)
    near = widen(slow, D1.reach, D1.reach)[inner]
    for start, stop in runs(near) if near.any() else ():
        if near[start]:
            own, reached = slice(start, stop), slice(start, stop + 2 * D1.reach)
            false_mm[:, own], variance[:, own] = _fitted(
                cells.cut(reached.start, reached.stop),
                per_zero[:, reached],
                lean[: None if cells.lean.any() else 1, own],
            )
    return false_mm, variance


def _fitted(cells: SlopeCells, per_zero: Floats, lean: Floats) -> tuple[Floats, Floats]:
    """Solves the normal equations for each cell, over the cells that its D1 reaches."""

    def summed(values: Floats) -> Floats:
        return sliding_sum(values, 2 * D1.reach)[..., 2 * D1.reach :]

    standing = cells.speed_mps < SLOWEST_MPS
    side = np.cumsum(standing[1:] & ~standing[:-1]) % 2
    sides = np.array([np.append(0, side) == 0, np.append(0, side) == 1])
    drift_mps = np.minimum(cells.speed_mps, _FIT_SPEEDS_MPS[-1]) - _FIT_SPEEDS_MPS[1]
    # (term, channel, cell)
    terms = np.vstack([sides, drift_mps * sides, cells.traction_mps2])[:, None] * per_zero
    weighted = terms * np.interp(cells.speed_mps, _FIT_SPEEDS_MPS, _FIT_WEIGHTS) / _TRACK_STEP_VARIANCE
    products, projections = summed(weighted[:, None] * terms), summed(weighted * cells.step)
    priors = np.stack(np.broadcast_arrays(*[_ZERO_ERROR_MPS2] * 2, *[_DRIFT_PER_S] * 2, lean), axis=-1)
    normal = products.transpose(2, 3, 0, 1) + np.eye(len(terms)) / priors[..., None] ** 2
    responses_mm = D1.kernel.apply(terms).transpose(1, 2, 0)
    solved = np.linalg.solve(normal, responses_mm[..., None])[..., 0]
    false_mm = (solved * projections.transpose(1, 2, 0)).sum(axis=-1)
    return false_mm, (solved * responses_mm).sum(axis=-1) + (_LEFT_OVER_SHARE * false_mm) ** 2
