"""Isolated defects: the worst point within 25 m, whichever lobe or rail it is on, and cyclic top."""

import math

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import Columns, View, Window, sliding_max, widen
from permway.geometry.bands import WORST_D1_ERROR_MM
from permway.measurement import CELL_M, Peak, Profile
from permway.records import SOURCES
from permway.samples import Floats

_REACH = 100
_D2_REACH = 200
_RAILS = ("left", "right", None)
_DOUBTFUL_SIGMAS = 4.0
_GAIN_SIGMAS = 2.0
_CYCLIC_LOBES = 7  # four dips, and the humps between them
_CYCLIC_LOBE_CELLS = (8, 40)
_CYCLIC_REACH = 640


def _worst_points(
    view: View, kind: str, values: Floats, allowance: Floats, smallest: float, reach: int
) -> list[Peak]:
    """`values` has a row per rail over the whole padded view, with zero where it is not measured."""
    proven = np.maximum(np.abs(values) - allowance, 0)
    envelope = proven.max(axis=0)
    peaks = []
    if envelope[view.ready].max() <= smallest:
        return []
    tops = (envelope > smallest) & (envelope >= sliding_max(envelope, reach, reach))
    for cell in view.ready.start + np.flatnonzero(tops[view.ready]):
        row = int(proven[:, cell].argmax())
        over = np.flatnonzero(envelope[cell - reach : cell + reach + 1] > envelope[cell] / 2)
        both = row < 2 <= len(values) and proven[1 - row, cell] > 0.75 * envelope[cell]
        peaks.append(
            Peak(
                kind=kind,
                time_s=float(view.padded["time_s"][cell]),
                distance_m=float(view.first + cell - view.ready.start) * CELL_M,
                value=float(values[row, cell]),
                allowance=float(np.broadcast_to(allowance, values.shape)[row, cell]),
                length_m=float(over[-1] - over[0] + 1) * CELL_M,
                rail=None if len(values) == 1 else "both" if both else _RAILS[row],
                source=SOURCES[view.padded["source"][cell] if row == 2 else 0],
            )
        )
    return peaks


def _cyclic_top(view: View, level_mm: Floats, rail: str, smallest_mm: float) -> list[Peak]:
    """Runs of evenly spaced dips. The value is the smallest lobe of the worst run, placed at its middle."""
    if np.abs(level_mm).max() <= smallest_mm:
        return []
    starts = np.flatnonzero(np.diff(level_mm > 0)) + 1
    if len(starts) <= _CYCLIC_LOBES:
        return []
    heights_mm = np.maximum.reduceat(np.abs(level_mm), starts)[:-1]
    lengths = np.diff(starts)
    heights_mm[(lengths < _CYCLIC_LOBE_CELLS[0]) | (lengths > _CYCLIC_LOBE_CELLS[1])] = 0
    run_mm = np.lib.stride_tricks.sliding_window_view(heights_mm, _CYCLIC_LOBES).min(axis=1)
    found = []
    for first in np.flatnonzero(run_mm > smallest_mm):
        cycles = np.diff(starts[first : first + _CYCLIC_LOBES + 1 : 2])
        if cycles.max() < 1.35 * cycles.min():
            start, stop = starts[first], starts[first + _CYCLIC_LOBES]
            found.append((float(run_mm[first]), int(start + stop) // 2, int(stop - start)))
    return [
        Peak(
            kind="cyclic_top",
            time_s=float(view.padded["time_s"][cell]),
            distance_m=(view.first + cell - view.ready.start) * CELL_M,
            value=height_mm,
            allowance=0.0,
            length_m=cells * CELL_M,
            rail=rail,
            source="axle",
        )
        for height_mm, cell, cells in found
        if view.ready.start <= cell < view.ready.stop
        and max(run for run in found if abs(run[1] - cell) <= _CYCLIC_REACH // 2)[1] == cell
    ]


class PeakFinder:
    """Offers every peak over the lowest limit of any line speed, since the place is not known yet."""

    def __init__(self, settings: Settings) -> None:
        self._limits = settings.limits
        self._described = settings.vehicle.suspension is not None
        self._short = Window(_REACH, _REACH, {"variance": math.inf})
        self._long = Window(_CYCLIC_REACH, _CYCLIC_REACH)

    def push_short(self, table: Columns | None, flush: bool) -> list[Peak]:
        names = (
            "time_s",
            "level_mm",
            "variance",
            "gain_error",
            "source",
            "suspect",
            "twist_mm_per_m",
            "alignment_mm",
        )
        view = self._short.push(table and {name: table[name] for name in names}, flush)
        if view is None:
            return []
        padded, lowest = view.padded, self._limits.lowest
        peaks = []
        suspect = widen(padded["suspect"], _REACH, 0)
        if np.abs(view["level_mm"]).max() > lowest("level_d1_mm"):
            variance = padded["variance"]
            allowance_mm = np.where(
                variance > WORST_D1_ERROR_MM**2, _DOUBTFUL_SIGMAS * np.sqrt(np.abs(variance)), 0
            )
            allowance_mm[2] += _GAIN_SIGMAS * padded["gain_error"] * np.abs(padded["level_mm"][2])
            allowance_mm[2, (padded["source"] == 0) | (not self._described)] = np.inf
            found = _worst_points(
                view, "level_d1_peak", padded["level_mm"], allowance_mm, lowest("level_d1_mm"), _REACH
            )
            rows = {"left": [0], "right": [1], "both": [0], None: []}
            peaks += [peak for peak in found if not suspect[rows[peak.rail], self._cell(view, peak)].any()]
        for kind, column, limit, row in (
            ("twist_estimate", "twist_mm_per_m", "twist_mm_per_m", [0, 1]),
            ("alignment_estimate", "alignment_mm", "alignment_d1_mm", [3]),
        ):
            if (np.abs(view[column]) > lowest(limit)).any():
                found = _worst_points(
                    view, kind, np.nan_to_num(padded[column])[None], np.zeros(1), lowest(limit), _REACH
                )
                peaks += [peak for peak in found if not suspect[row, self._cell(view, peak)].any()]
        return peaks

    @staticmethod
    def _cell(view: View, peak: Peak) -> int:
        return round(peak.distance_m / CELL_M) - view.first + view.ready.start

    def push_long(self, profile: Profile | None, flush: bool) -> list[Peak]:
        names = ("time_s", "d1_left_mm", "d1_right_mm", "d2_left_mm", "d2_right_mm")
        view = self._long.push(profile and {name: profile.columns[name] for name in names}, flush)
        if view is None:
            return []
        peaks = []
        lowest_mm = self._limits.lowest("level_d2_mm")
        if any((np.abs(view[name]) > lowest_mm).any() for name in names[3:]):
            d2_mm = np.nan_to_num([view.padded[name] for name in names[3:]])
            peaks += _worst_points(view, "level_d2_peak", d2_mm, np.zeros(1), lowest_mm, _D2_REACH)
        for rail in ("left", "right"):
            level_mm = view.padded[f"d1_{rail}_mm"]
            level_mm = np.where(level_mm == level_mm, level_mm, 0)
            peaks += _cyclic_top(view, level_mm, rail, min(self._limits.cyclic_top_mm, default=math.inf))
        return peaks
