"""What the steps of the level estimator hand to each other. A cell is 0.25 m of odometer distance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from permway.measure.level.bands import WORST_D1_ERROR_MM, WORST_D1_NOISE_MM
from permway.measure.records import SensorNoise
from permway.model.arrays import ArrayRecord, Bools, Floats, Ints
from permway.model.records import STATUSES, Status

CODES = {status: code for code, status in enumerate(STATUSES)}
# The variance of a real track's step of slope, which is the error of a cell that has to be left out.
UNKNOWN_VARIANCE = 3e-7
TWIST_BASE_M = 3.0
# Rows of `D1Level`.
LEFT, RIGHT, MEAN, LATERAL = range(4)


@dataclass
class SlopeCells(ArrayRecord):
    """The path of each sensor, as the change of its slope from one cell to the next."""

    time_s: Floats  # (cell,)
    speed_mps: Floats  # (cell,)
    reversing: Bools  # (cell,)
    scale: Floats  # (cell,): the learnt factor on the odometer
    step: Floats  # (channel, cell), in m/m
    variance: Floats  # (channel, cell), of the step, apart from steady noise
    noise: SensorNoise
    valley_density: Floats  # (channel, cell): the vibration of which `noise.aliased_share` is noise
    blow_mps2: Floats  # (channel, cell): the height of a hard blow in the cell where it struck, and else zero
    hammered: Bools  # (channel, cell): such blows come in every frame
    traction_mps2: Floats  # (cell,): the train's acceleration, less what the sensors' zeros have taken up
    lean: Floats  # (channel, cell): the tangent of a tilt that gravity shows, or zero
    gain_error: Floats  # (channel, cell): relative, from what gravity leaves open about the tilt
    status: Ints  # (channel, cell), from `CODES`
    suspect: Bools  # (channel, cell): a fault was found late
    drifting: Bools  # (channel, cell): that fault is a box whose long waves part from the other's

    def blank(self, rows: int) -> Self:
        """Track that was not travelled."""
        cells = super().blank(rows)
        cells.variance[:], cells.status[:], cells.speed_mps[:] = UNKNOWN_VARIANCE, CODES[Status.PARTIAL], 1.0
        return cells


@dataclass
class D1Level(ArrayRecord):
    """D1 before it is masked: a value with a large variance may still prove a large defect."""

    time_s: Floats  # (cell,)
    level_mm: Floats  # (3, cell): LEFT, RIGHT and MEAN
    variance: Floats  # (3, cell), in mm², apart from steady noise; infinite where there is no value
    noise_variance: Floats  # (3, cell), in mm²
    suspect: Bools  # (4, cell): the three levels, and LATERAL
    gain_error: Floats  # (cell,): relative, of a wave's size
    shape_error: Floats  # (cell,): relative, of a wave's whole shape
    source: Ints  # (cell,): the mount that gives MEAN, as an index of `SOURCES`

    @property
    def known(self) -> Bools:
        """(3, cell): whether each level is sure enough to be published."""
        return (self.variance < WORST_D1_ERROR_MM**2) & (self.noise_variance < WORST_D1_NOISE_MM**2)

    def blank(self, rows: int) -> Self:
        """Track that was not travelled."""
        return replace(super().blank(rows), variance=np.full((3, rows), np.inf, np.float32))


@dataclass
class ShortWaveCells(ArrayRecord):
    """D1 and its estimates, with what D2 still needs of the two axle boxes."""

    d1: D1Level
    speed_mps: Floats  # (cell,)
    status: Ints  # (cell,), from `CODES`
    twist_mm_per_m: Floats  # (cell,)
    alignment_mm: Floats  # (cell,)
    alignment_error_mm: Floats  # (cell,)
    box_step: Floats  # (2, cell)
    box_variance: Floats  # (2, cell)
    drifting: Bools  # (2, cell)
    noise: SensorNoise  # what `d1.noise_variance` rests on

    def blank(self, rows: int) -> Self:
        """Track that was not travelled."""
        return replace(super().blank(rows), box_variance=np.full((2, rows), UNKNOWN_VARIANCE))


@dataclass
class ChordCells(ShortWaveCells):
    """With what a mid-chord offset needs besides."""

    bogie_step: Floats  # (cell,)
    bogie_variance: Floats  # (cell,)
    blow_mps2: Floats  # (2, cell), on each box
    relative_error: Floats  # (cell,), of the boxes
