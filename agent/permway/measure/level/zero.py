"""What each sensor reads at rest: gravity and offset, from the last 30 s or since a stop or a fault."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from permway.dsp.fir import Kernel
from permway.dsp.window import View, Window, last_true, lasts, sliding_sum
from permway.measure.records import FrameMotion, Soundness
from permway.model.arrays import ArrayRecord, Bools, Floats
from permway.model.measurement import FRAME_S

_FRAMES = round(30 / FRAME_S)  # longer than any wave of D1 lasts, and shorter than a bias takes to drift
_STOP_FRAMES = 12  # 3 s at rest give the zero better than 30 s of running
# A few frames cannot tell a zero from the wheel's own vertical velocity.
_WHEEL_VELOCITY_MPS = 0.04
_SETTLING_FRAMES = 20  # after 5 s, the wheel's velocity has averaged out
_SETTLED_WEIGHT = 8.0  # after a long break, the frames on either side weigh less than this
_FAST_MPS = 15.0  # from here on, the wheel has all of that velocity
_USUAL_ERROR_MPS2 = 0.002  # of a zero from 30 s without a break


def _hann(frames: int) -> Floats:
    return np.hanning(frames + 2)[1:-1]


_TAPS = _hann(_FRAMES)
# By the number of frames since a restart. After a stop the window is cut short, and after a fault it shrinks.
_RESTARTED_TAPS = np.zeros((2, _FRAMES, _FRAMES))
for _count in range(1, _FRAMES):
    _RESTARTED_TAPS[:, _count, -_count:] = _TAPS[-_count:], _hann(_count)


class Zero(NamedTuple):
    """By channel and frame. `break_variance` is what breaks leave, in units of the usual variance."""

    mps2: Floats
    unknown: Bools
    unsettled_m2_per_s2: Floats
    break_variance: Floats


@dataclass
class _ZeroTerms(ArrayRecord):
    terms: Floats  # (2, channel, frame): the weighted value, and its weight
    # (channel, frame): the wheel's share of its full velocity, squared, where a break begins or ends.
    edges: Floats
    suspect: Bools  # (channel, frame)
    standing: Bools  # (frame,)

    def blank(self, rows: int) -> Self:
        """The start is like the end of a fault."""
        return replace(super().blank(rows), suspect=np.ones((len(self.suspect), rows), bool))


class ZeroTracker:
    """The zero is a mean of the sound frames, weighted by a Hann window so that no wave leaks into it."""

    def __init__(self) -> None:
        self._window: Window[_ZeroTerms] = Window(_FRAMES - 1, 0)
        self._kernel, self._edge_kernel = Kernel(_TAPS), Kernel(_TAPS**2)

    def push(self, motion: FrameMotion, soundness: Soundness) -> Zero:
        """The zero of each frame, from that frame and those before it."""
        sound = ~soundness.spoilt
        # The first frame after a break holds the vibration's velocity there, so it is only a stopgap.
        weight = np.where(soundness.sound_before, 1, 1e-3) * sound
        fast = np.minimum(motion.end_mps / _FAST_MPS, 1)
        view = self._window.push(
            _ZeroTerms(
                terms=np.array([np.where(sound, soundness.steady, 0) * weight, weight]),
                edges=(sound != soundness.sound_before) * fast**2,
                suspect=soundness.suspect,
                standing=motion.end_m == motion.start_m,
            )
        )
        assert view is not None
        sums = self._kernel.apply(view.padded.terms)
        counts = sliding_sum(view.padded.terms[1], _FRAMES - 1)[:, view.ready]
        edges = np.zeros(counts.shape)
        if view.padded.edges.any():
            edges = np.abs(self._edge_kernel.apply(view.padded.edges))
        if view.padded.suspect.any() or view.padded.standing.any():
            edges[self._restart(view, sound, sums, counts)] = 0
        weights = np.maximum(sums[1], 1e-9)
        edge_m2_per_s2 = np.minimum(edges / weights**2, 1) * _WHEEL_VELOCITY_MPS**2
        settling_m2_per_s2 = _WHEEL_VELOCITY_MPS**2 / np.maximum(counts, 1) ** 3
        return Zero(
            mps2=sums[0] / weights,
            # The first frame after a fault could only be its own zero.
            unknown=sound & (counts < 0.5),
            unsettled_m2_per_s2=np.where(
                counts < _SETTLING_FRAMES - 0.5,
                settling_m2_per_s2,
                edge_m2_per_s2 * (weights < _SETTLED_WEIGHT),
            ),
            break_variance=edge_m2_per_s2 / (_USUAL_ERROR_MPS2 * FRAME_S) ** 2,
        )

    @staticmethod
    def _restart(view: View[_ZeroTerms], sound: Bools, sums: Floats, counts: Floats) -> Bools:
        """A fault may have moved the zero. The end of a stop shows it exactly, however it has wandered.

        Corrects `sums` and `counts`, and returns where it did.
        """
        stood = lasts(view.padded.standing, _STOP_FRAMES)
        fault, stop = last_true(view.padded.suspect)[:, view.ready], last_true(stood)[view.ready]
        stop = np.where(stop < 0, -1, stop - _STOP_FRAMES)
        since = np.arange(view.ready.start, view.ready.stop) - np.maximum(fault, stop)
        recent = (since > 0) & (since < _FRAMES) & sound & ~view.rows.standing
        if recent.any():
            row, frame = np.nonzero(recent)
            count, after_fault = since[recent], fault[recent] > stop[frame]
            terms = sliding_window_view(view.padded.terms, _FRAMES, -1)[:, row, frame]
            sums[:, recent] = np.einsum("tnf,nf->tn", terms, _RESTARTED_TAPS[after_fault * 1, count])
            since_fault = np.einsum("nf,nf->n", terms[1], _RESTARTED_TAPS[1, count] > 0)
            counts[recent] = np.where(after_fault, since_fault, counts[recent])
        return np.asarray(recent)
