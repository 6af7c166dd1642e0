"""Takes out the kink that a hard blow leaves in a box's level.

A crossing can overload a sensor ahead of its anti-alias filter, so that no flat top shows, or be rectified by
it. Either leaves a false change of velocity, which integrates into a kink: 0.2 m/s at 100 km/h reads as an 8
mm dip. Real track carries on at the slope that it had, however deep its dip. So at each hard blow, the track
from 8 to 30 m on either side is fitted with one parabola and a kink. A kink that track cannot have is the
sensor's.
"""

import numpy as np

from permway.dsp.window import sliding_max
from permway.measure.level.bands import D1
from permway.measure.level.records import SlopeCells
from permway.model.arrays import Floats
from permway.model.measurement import CELL_M

_NEAR_CELLS, _REACH = 32, D1.reach // 2
# One standard deviation of the kink that the fit finds in sound track, and what it takes to be the sensor's.
# Less the kink of another sensor on the same track, half as much is left.
_TRACK_KINK, _WITNESSED_KINK, _SURE_SIGMAS = 8e-4, 4e-4, 3.5
# Those hold where the fit leaves this rms. A dip leaves more, and each mm of that bends the fit by this much.
_USUAL_MISFIT_MM, _KINK_PER_MISFIT_MM = 1.2, 4e-4
# Clipping also shifts the level a little, which the fit leaves: this share of the kink's effect.
_LEFT_OVER_SHARE = 0.2
# A blow is alone if no other within reach has this share of its height. If not, each sees about the same
# kink, and this share of it from each adds up to the whole.
_LONE_SHARE, _CROWDED_SHARE = 0.7, 0.6


def _fit_weights() -> tuple[Floats, Floats]:
    """Their products with the steps around a cell are the kink there, and the heights that the fit leaves."""
    lags = np.arange(-_REACH, _REACH + 1.0)
    # A dip at the inner end of the fit bends it most, and shows only in what lies nearer still.
    judged = lags[np.abs(lags) >= _NEAR_CELLS // 2]
    shapes = np.array([judged**0, judged, judged**2, np.abs(judged) / 2])
    # A step raises each later height by its distance from it.
    heights = np.maximum(judged - lags[:, None], 0)
    sizes = heights @ np.linalg.pinv(shapes * (np.abs(judged) >= _NEAR_CELLS))
    return sizes[:, -1], (heights - sizes @ shapes) * CELL_M * 1000


_WEIGHTS, _MISFIT_MM = _fit_weights()
# D1 of a kink, faded out where the cells that give the kink would not yet be known.
_RESPONSE_MM = D1.kernel.taps[D1.reach - _REACH : D1.reach + _REACH + 1] * np.minimum(
    3 * np.hanning(2 * _REACH + 1), 1
)


# The error that is left does not pass through zero where the response does, since the kink's place is not
# exact.
_ENVELOPE_MM = sliding_max(np.abs(_RESPONSE_MM), _NEAR_CELLS, _NEAR_CELLS) * np.minimum(
    3 * np.hanning(2 * _REACH + 1), 1
)


def kink_errors(
    cells: SlopeCells, boxes: list[int], bogie: list[int], false_mm: Floats, variance: Floats
) -> None:
    """Adds to the false D1 and its variance, which are by channel and lack `D1.reach` cells at each end.

    `boxes` and `bogie` are the rows of those that are fitted.
    """
    heights_mps2 = cells.blow_mps2[boxes]
    if not (struck := heights_mps2[:, _REACH:-_REACH] > 0).any():
        return
    side, start = np.nonzero(struck)
    blow, row, other = np.arange(len(side)), np.array(boxes)[side], np.array(boxes)[side - 1]
    # Each of these is (channel, blow).
    around = start[:, None] + np.arange(2 * _REACH + 1)
    sound, fitted = cells.status[:, around].max(axis=-1) == 0, cells.step[:, around] @ _WEIGHTS
    struck_mps2 = np.sort(cells.blow_mps2[:, around])
    kink, error = fitted[row, blow], np.full(len(blow), _TRACK_KINK)
    # The other box shows what the track does, unless it was struck too, and so does the bogie.
    has_other = (other != row) & sound[other, blow]
    witnesses = [(fitted[other, blow], has_other & (struck_mps2[other, blow, -1] == 0))]
    for each in bogie:
        # It follows the mean of the rails, so a dip in this rail alone is twice its own less the other's.
        this_rail = 2 * fitted[each] - fitted[other, blow]
        witnesses += [(fitted[each], sound[each]), (this_rail, sound[each] & has_other)]
    for of_track, usable in witnesses:
        apart = fitted[row, blow] - of_track
        kink = np.where(usable & (np.abs(apart) < np.abs(kink)), apart, kink)
        error[usable] = _WITNESSED_KINK
    misfit_mm2 = (cells.step[row[:, None], around] @ _MISFIT_MM).var(axis=1)
    error = np.sqrt(error**2 + _KINK_PER_MISFIT_MM**2 * np.maximum(misfit_mm2 - _USUAL_MISFIT_MM**2, 0))
    # Among other blows nearly as hard, the fit cannot tell whose the kink is, so it only widens the error.
    lone = struck_mps2[row, blow, -2] < _LONE_SHARE * heights_mps2[side, start + _REACH]
    for each in np.flatnonzero(sound[row, blow] & (np.abs(kink) > _SURE_SIGMAS * error)).tolist():
        offset = start[each] - D1.reach
        first, stop = max(offset, 0), min(offset + len(_RESPONSE_MM), false_mm.shape[1])
        if first < stop:
            reached = slice(first - offset, stop - offset)
            left_over = kink[each] * (_LEFT_OVER_SHARE if lone[each] else _CROWDED_SHARE)
            false_mm[row[each], first:stop] += lone[each] * kink[each] * _RESPONSE_MM[reached]
            variance[row[each], first:stop] += (error[each] ** 2 + left_over**2) * _ENVELOPE_MM[reached] ** 2
