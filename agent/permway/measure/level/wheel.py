"""Finds an out-of-round wheel's wave and takes it out of the track's.

The wave repeats with each turn, so it is a sharp line in the spectrum of the last 512 m, where the track
has none. The line is carried forward over the next 40 m, which adds no delay.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from permway.config.settings import Settings
from permway.dsp.window import Past, sliding_sum
from permway.measure.health.episodes import Episodes
from permway.measure.level.records import SlopeCells
from permway.model.arrays import Bools, Floats
from permway.model.measurement import CELL_M
from permway.model.records import Finding, Recovery
from permway.model.sensors import AXLE_BOXES

_BLOCK = 16  # cells that are summed before the FFT
_HISTORY_BLOCKS = 128  # 512 m
_RECENT_BLOCKS = 32  # 128 m, over which the phase holds even with a poor distance
_TILE_BLOCKS = 10  # 40 m, for which one fit is used
_TILE = _BLOCK * _TILE_BLOCKS
_LINES = 2 * _HISTORY_BLOCKS
_DIAMETER_SHARE = 0.16  # wear and odometer error, either way
_PAST_CELLS = _HISTORY_BLOCKS * _BLOCK + _TILE
_FEWEST_CELLS = 150  # a dozen turns of the wheel
_STANDS_OUT = 4.0  # times the median of the spectrum, which chance reaches once in 60,000 lines
_LARGEST_BLOCK = 2.2  # times the mean block, so that a dip in the history does not drown the line
_WANDER_SIGMAS = 2.5  # the recent phase differs from the steady one by more than chance
_SMALLEST_MM = 0.04  # removing a smaller wave adds as much error as it takes away
_LARGEST_MM = 1.5  # a larger wave is left in, since it may be the track's
# A wave of 1 mm that stays in gives D1 the error of steps with this variance.
_VARIANCE_PER_MM2 = 8e-9
_LEFT_OVER_MM = 0.04  # of a wave that was removed
# The track can imitate a wheel for a few hundred metres, but not for most of 800.
_ALERT_TILES, _ALERT_SHARE = 20, 0.8
_ROUND_AGAIN_SHARE = 0.7  # of the limit, so that a wheel at the limit does not come and go
_DETAIL = "the wheel is out of round; its wave has been removed from the level"


class WheelWave:
    """Fits the wave for each axle box, and for the bogie, which it reaches through the springs."""

    def __init__(self, settings: Settings, channels: list[str]) -> None:
        self._rows = [row for row, name in enumerate(channels) if name in (*AXLE_BOXES, "bogie_z")]
        self._turns_per_cell = CELL_M / (math.pi * settings.vehicle.wheel_diameter_m)
        self._offsets = np.fft.fftfreq(_LINES, _BLOCK)
        self._possible = np.abs(self._offsets) < _DIAMETER_SHARE * self._turns_per_cell
        self._steps, self._usable, self._first_cell = Past(_PAST_CELLS), Past(_PAST_CELLS), 0
        self._other = settings.vehicle.outboard_share
        self._limit_mm = settings.limits.wheel_out_of_round_mm
        self._episodes = {
            index: Episodes(channels[row], ["wheel_out_of_round"], 10 * _ALERT_TILES, self._limit_mm, _DETAIL)
            for index, row in enumerate(self._rows)
            if channels[row] != "bogie_z"
        }
        self._amplitudes = Past(_ALERT_TILES)
        self._recent = Past(_ALERT_TILES)
        self._left_overs_mm: Floats = np.zeros((len(self._rows), 1))
        self._slips, self._slip_turns = Past(_PAST_CELLS), 0.0
        self._next_tile = 0
        self._fits: list[Floats] = []
        self._last_heights: Floats = np.zeros((len(self._rows), 2))

    def push(self, cells: SlopeCells) -> list[Finding | Recovery]:
        """Corrects `step` and `variance` in place."""
        usable = (cells.status[self._rows] == 0) & ~cells.suspect[self._rows]
        if not self._rows:
            return []
        steps, all_usable = self._steps.before(cells.step[self._rows] * usable), self._usable.before(usable)
        # The wheel keeps time with the odometer's own count, not with the distance whose scale is being
        # learnt.
        slip_turns = self._slip_turns + np.cumsum(1 / cells.scale - 1) * self._turns_per_cell
        self._slip_turns, all_slip_turns = slip_turns[-1], self._slips.before(slip_turns)
        count, first = len(cells), self._first_cell
        self._first_cell += count
        tiles = np.arange(first // _TILE, (first + count - 1) // _TILE + 1)
        lead = first - tiles[0] * _TILE
        start = _PAST_CELLS - lead - _HISTORY_BLOCKS * _BLOCK
        history = slice(start, start + (_HISTORY_BLOCKS + (len(tiles) - 1) * _TILE_BLOCKS) * _BLOCK)
        if tiles[-1] >= self._next_tile:
            usable_by_block = self._by_tile(all_usable[:, history], np.ones(_BLOCK, np.float32))
            self._fits = [
                *self._fit(steps[:, history], usable_by_block, all_slip_turns[history]),
                usable_by_block.sum(axis=-1),
            ]
        turns_per_cell, wave, amplitude_mm, wandered, usable_cells = (
            values[:, -len(tiles) :] for values in self._fits
        )
        if amplitude_mm.any() or self._last_heights.any():
            # Taken away as a height, so that a change of fit from tile to tile leaves no kink.
            height = -wave / (2 * np.sin(np.pi * turns_per_cell)) ** 2
            turns = turns_per_cell[..., None] * np.arange(1, _TILE + 1) + np.angle(height)[..., None] / (
                2 * np.pi
            )
            cells_of_tiles = slice(lead, lead + count)
            turns = turns.reshape(len(height), -1)[:, cells_of_tiles] + (slip_turns - np.floor(slip_turns))
            heights = np.repeat(np.abs(height), _TILE, axis=1)[:, cells_of_tiles] * np.cos(
                (2 * np.pi * turns).astype(np.float32)
            )
            heights = np.concatenate([self._last_heights, heights], axis=1)
            self._last_heights = heights[:, -2:]
            cells.step[self._rows] -= np.diff(heights, 2) * usable
        new = tiles >= self._next_tile
        left_over_mm = self._left_over_mm(amplitude_mm, wandered, new)
        if left_over_mm.any():
            variance = np.repeat(_VARIANCE_PER_MM2 * left_over_mm**2, _TILE, axis=1)[:, lead : lead + count]
            cells.variance[self._rows] += variance * usable
        self._next_tile = tiles[-1] + 1
        time_s = cells.time_s[tiles[new] * _TILE - first]
        return (
            self._report(
                time_s,
                self._at_wheels(wave[:, new], amplitude_mm[:, new]),
                usable_cells[:, new] > 2 * _FEWEST_CELLS,
            )
            if new.any()
            else []
        )

    def _at_wheels(self, wave: Floats, amplitude_mm: Floats) -> Floats:
        """Each wheel's own amplitude. Its box lies outboard, and also feels the other wheel."""
        if len(self._episodes) < 2 or not amplitude_mm.any():
            return amplitude_mm
        wheels = (1 - self._other) * wave[:2] + self._other * wave[1::-1]
        return np.vstack([amplitude_mm[:2] * np.abs(wheels) / (np.abs(wave[:2]) + 1e-20), amplitude_mm[2:]])

    def _left_over_mm(self, amplitude_mm: Floats, wandered: Floats, new: Bools) -> Floats:
        """A wheel stays out of round. So where the fit has lost its phase, its whole wave may be left in."""
        if new.any():
            usual_mm = sliding_sum(self._recent.before(amplitude_mm[:, new]), _ALERT_TILES - 1)[
                :, _ALERT_TILES:
            ]
            usual_mm = np.maximum(usual_mm / _ALERT_TILES, amplitude_mm[:, new])
            lost = (wandered[:, new] > 0) | (amplitude_mm[:, new] < _ROUND_AGAIN_SHARE * usual_mm)
            left_over_mm = np.where(lost, usual_mm, _LEFT_OVER_MM) * (usual_mm > _SMALLEST_MM)
            self._left_overs_mm = np.hstack([self._left_overs_mm[:, -1:], left_over_mm])
        return self._left_overs_mm[:, -len(new) :]

    @staticmethod
    def _by_tile(values: Floats, weights: Floats, factors: Floats | float = 1.0) -> Floats:
        """Weighted sums of blocks, each times its factor, arranged as each tile's history."""
        sums = values.reshape(len(values), -1, _BLOCK) @ weights * factors
        return sliding_window_view(sums, _HISTORY_BLOCKS, axis=1)[:, ::_TILE_BLOCKS]

    def _fit(
        self, steps: Floats, usable_by_block: Floats, slip_turns: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Each tile's frequency, complex wave at its first cell, amplitude, and whether its phase wanders."""
        usable_cells = usable_by_block.sum(axis=-1)
        within = np.arange(_BLOCK) - (_BLOCK - 1) / 2
        centres = (np.arange(_HISTORY_BLOCKS) - _HISTORY_BLOCKS + 0.5) * _BLOCK - 0.5
        turn = -2j * np.pi * self._turns_per_cell
        slip = np.exp(-2j * np.pi * slip_turns[_BLOCK // 2 :: _BLOCK]).astype(np.complex64)
        blocks = self._by_tile(steps, np.exp(turn * within).astype(np.complex64), slip)
        blocks = blocks * np.exp(turn * centres).astype(np.complex64)
        sizes = np.abs(blocks) + 1e-12
        typical = sizes.sum(axis=-1, keepdims=True) * _BLOCK / np.maximum(usable_cells, _BLOCK)[..., None]
        blocks *= np.minimum(1, _LARGEST_BLOCK * typical / sizes)
        # NumPy stays in single precision only if it is asked to scale.
        spectra = np.abs(np.fft.fft(blocks, _LINES, norm="forward")) * _LINES
        best = (spectra * self._possible).argmax(axis=-1)
        left, top, right = np.moveaxis(
            np.take_along_axis(spectra, (best[..., None] + [-1, 0, 1]) % _LINES, -1), -1, 0
        )
        floor = np.sort(spectra[..., ::2])[..., _LINES // 4]
        found = (top > _STANDS_OUT * floor) & (usable_cells >= _FEWEST_CELLS)
        # The side lobe of a stronger wave outside the range is no wheel.
        found &= top >= spectra.max(axis=-1)
        between = np.clip((left - right) / np.minimum(2 * (left + right - 2 * top), -1e-12), -0.5, 0.5)
        offset = self._offsets[best] + between / (_LINES * _BLOCK)
        wave = np.zeros(found.shape, complex)
        angle = (-2 * np.pi * offset[found, None] * centres).astype(np.float32)
        turned = blocks[found] * (np.cos(angle) + 1j * np.sin(angle))
        cells, recent_cells = (
            usable_cells[found],
            usable_by_block[found][:, -_RECENT_BLOCKS:].sum(axis=-1) + 1e-3,
        )
        steady, recent = turned.sum(axis=-1) / cells, turned[:, -_RECENT_BLOCKS:].sum(axis=-1) / recent_cells
        # The phase wanders when the distance comes from GNSS, or from a wheel that creeps.
        wandered = np.abs(recent - steady) > _WANDER_SIGMAS * floor[found] / np.sqrt(cells * recent_cells)
        unsteady = np.zeros(found.shape)
        unsteady[found] = wandered
        wave[found] = 2 * np.where(wandered, recent, steady) / np.sinc(offset[found] * _BLOCK)
        turns_per_cell = self._turns_per_cell + offset
        amplitude_mm = np.abs(wave) * 1e3 * CELL_M / (2 * np.sin(np.pi * turns_per_cell)) ** 2
        found &= (amplitude_mm > _SMALLEST_MM) & (amplitude_mm < _LARGEST_MM)
        return turns_per_cell, wave * found, amplitude_mm * found, unsteady

    def _report(self, time_s: Floats, amplitude_mm: Floats, measured: Bools) -> list[Finding | Recovery]:
        over = sliding_sum(self._amplitudes.before(amplitude_mm) > self._limit_mm, _ALERT_TILES - 1)
        lasting = over[:, _ALERT_TILES:] > _ALERT_SHARE * _ALERT_TILES
        faulty = lasting & (amplitude_mm > self._limit_mm)
        round_again = measured & (amplitude_mm < _ROUND_AGAIN_SHARE * self._limit_mm)
        return [
            news
            for index, episodes in self._episodes.items()
            for news in episodes.update(time_s, faulty[index, None], round_again[index], amplitude_mm[index])
        ]
