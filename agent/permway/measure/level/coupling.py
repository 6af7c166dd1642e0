"""Undoes the AC coupling of IEPE sensors.

A first-order coupling with its corner at f gives y = a·s / (s + 2πf), so a = y + 2πf·∫y dt. The integral
drifts, and has its own zero taken off. The inverse raises the noise and is only as right as the stated
corner, which `noise_gain` and `corner_errors` carry into the stated errors.
"""

from dataclasses import replace

import numpy as np

from permway.measure.level.zero import ZeroTracker
from permway.measure.records import FrameMotion, Soundness
from permway.model.arrays import Floats
from permway.model.measurement import FRAME_SAMPLES, WORKING_RATE_HZ

# Data sheets give the corner to about 20 %. This is the standard deviation of an even spread that wide.
_CORNER_ERROR = 0.115
# The track's D1 level is spread about a wave of this length.
_TYPICAL_WAVE_M = 15.0


def noise_gain(corner_hz: Floats, speed_mps: Floats, wavelength_m: float) -> Floats:
    """The factor by which the inverse raises the variance of noise at one wavelength."""
    return np.asarray(1 + (corner_hz * wavelength_m / speed_mps) ** 2)


def corner_errors(corner_hz: float, speed_mps: Floats) -> tuple[Floats, Floats]:
    """The relative errors that the corner's tolerance leaves: of a wave's size, and of its whole shape."""
    lost_share = 1 - 1 / (1 + (corner_hz * _TYPICAL_WAVE_M / speed_mps) ** 2)
    return _CORNER_ERROR * lost_share, _CORNER_ERROR * np.sqrt(lost_share)


class CouplingInverse:
    """`corners_hz` has one value for each channel, and zero for those that pass a steady value."""

    def __init__(self, corners_hz: Floats) -> None:
        self._rows = np.flatnonzero(corners_hz)
        self._per_sample = 2 * np.pi * corners_hz[self._rows, None] / WORKING_RATE_HZ
        self._integral = np.zeros((len(self._rows), 1))
        self._zero = ZeroTracker()

    def restore(self, acceleration: Floats, motion: FrameMotion, soundness: Soundness) -> None:
        """Corrects samples, as (channel, frame, sample) with their zero taken off, in place."""
        if not len(self._rows):
            return
        steps = acceleration[self._rows].reshape(len(self._rows), -1) * self._per_sample
        integral = self._integral + np.cumsum(steps, axis=1)
        self._integral = integral[:, -1:].copy()
        by_frame = (integral - steps / 2).reshape(len(self._rows), -1, FRAME_SAMPLES)
        own = soundness.each(lambda values: values[self._rows])
        # What the integral missed during any break is lost, so its zero must be found anew.
        zero = self._zero.push(
            motion, replace(own, steady=by_frame.mean(axis=-1), suspect=own.suspect | own.spoilt)
        )
        by_frame -= zero.mps2[..., None]
        by_frame[own.spoilt] = 0
        acceleration[self._rows] += by_frame
