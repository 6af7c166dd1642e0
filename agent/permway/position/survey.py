"""Draws a track's centre line from the fixes of one run."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.ndimage import median_filter
from scipy.signal import savgol_filter

from permway.errors import InputError
from permway.position.earth import edges_m, lengths_m, metres_per_degree, offsets_m
from permway.position.fixes import WORST_ACCURACY_M
from permway.position.track import LONGEST_SURVEYED_EDGE_M
from permway.samples import Floats, Series

SHORTEST_LINE_M = 100.0
_FASTEST_MPS = 120.0
_SPIKE_M = 25.0
_LONGEST_SPIKE_FIXES = 4
# Wider than the wander of a train that stands.
_CLUSTER_M = 15.0
_LONGEST_WOBBLE_M = 100.0
_VERTEX_SPACING_M = 10.0
# In vertices. The wide window gives a usable curvature, but would cut a tram's corners.
_WIDE_WINDOW, _NARROW_WINDOW = 25, 5
_LARGEST_CUT_M = 3.0


@dataclass(frozen=True, slots=True)
class Survey:
    """`gaps_m` are the stretches without fixes, in metres along the line. Their course is a guess."""

    lon: Floats
    lat: Floats
    length_m: float
    gaps_m: list[tuple[float, float]]
    refused_fixes: int
    left_out_m: float


def survey(fixes: Series) -> Survey:
    """The longest stretch that was travelled in one direction."""
    points = _plausible(fixes)
    legs = _one_way_legs(_clustered(points))
    legs_m = [float(lengths_m(*leg)[-1]) for leg in legs]
    if max(legs_m, default=0) < SHORTEST_LINE_M:
        raise InputError(f"the usable fixes cover less than {SHORTEST_LINE_M:g} m, too little for a route")
    longest = legs[int(np.argmax(legs_m))]
    cuts = np.flatnonzero(np.hypot(*edges_m(*longest)) > LONGEST_SURVEYED_EDGE_M) + 1
    runs = [_smoothed(run) for run in np.split(longest, cuts, axis=1)]
    parts = [runs[0], *(part for before, after in pairwise(runs) for part in (_bridge(before, after), after))]
    lon, lat = np.hstack(parts)
    along_m, ends = lengths_m(lon, lat), np.cumsum([part.shape[1] for part in parts])
    gaps_m = list(zip(along_m[ends[:-1:2] - 1].tolist(), along_m[ends[1::2]].tolist(), strict=True))
    refused = len(fixes.time_s) - points.shape[1]
    return Survey(lon, lat, float(along_m[-1]), gaps_m, refused, sum(legs_m) - max(legs_m))


def _plausible(fixes: Series) -> Floats:
    """Longitude and latitude as two rows, without void, poor and leaping fixes."""
    lon, lat = fixes.channels["lon"], fixes.channels["lat"]
    accuracy_m = fixes.channels.get("gnss_accuracy", np.zeros(len(lon)))
    usable = (
        (np.abs(lon) <= 180)
        & (np.abs(lat) < 89)
        & ((lon != 0) | (lat != 0))
        & ~(accuracy_m > WORST_ACCURACY_M)
    )
    rows = np.array([lon, lat, fixes.time_s])[:, usable]
    if rows.shape[1] < 2:
        return rows[:2]
    # The running median of a steady course is the course itself.
    middle = median_filter(rows[:2], (1, 2 * _LONGEST_SPIKE_FIXES + 1), mode="nearest")
    rows = rows[:, np.hypot(*offsets_m(rows[0], rows[1], *middle)) < _SPIKE_M]
    leaps = np.hypot(*edges_m(rows[0], rows[1])) > _FASTEST_MPS * np.diff(rows[2]) + _SPIKE_M
    runs = np.split(rows[:2], np.flatnonzero(leaps) + 1, axis=1)
    return np.hstack(
        [rows[:2, :0], *(run for run in runs if run.shape[1] > _LONGEST_SPIKE_FIXES or len(runs) == 1)]
    )


def _clustered(points: Floats) -> Floats:
    """The mean of each group of fixes that lie close together, so that standing adds no length."""
    scales = np.array(metres_per_degree(points[1]))
    means: list[list[float]] = []
    count = 0
    for lon, lat, east_scale, north_scale in np.vstack([points, scales]).T.tolist():
        mean = means[-1] if means else [np.inf, np.inf]
        if ((lon - mean[0]) * east_scale) ** 2 + ((lat - mean[1]) * north_scale) ** 2 > _CLUSTER_M**2:
            means.append([lon, lat])
            count = 1
        else:
            count += 1
            mean[0] += (lon - mean[0]) / count
            mean[1] += (lat - mean[1]) / count
    return np.array(means).reshape(-1, 2).T


def _one_way_legs(points: Floats) -> list[Floats]:
    """Cut where the train reverses. A short step back or aside is the receiver's, and is dropped."""
    if points.shape[1] < 2:
        return []
    legs: list[list[int]] = [[0, 1]]
    for index in range(2, points.shape[1]):
        leg = legs[-1]
        course = offsets_m(*points[:, leg[-min(4, len(leg))]], *points[:, leg[-1]])
        step = offsets_m(*points[:, leg[-1]], *points[:, index])
        step_m = float(np.hypot(*step))
        cosine = float(course @ step) / max(float(np.hypot(*course)) * step_m, 1e-9)
        if step_m > _LONGEST_WOBBLE_M and cosine < -0.5:
            legs.append([leg[-1], *range(leg[-1] + 1, index + 1)])
        elif step_m > _LONGEST_WOBBLE_M or cosine > 0.3:
            leg.append(index)
    return [points[:, leg] for leg in legs]


def _smoothed(run: Floats) -> Floats:
    along_m = lengths_m(*run)
    even_m = np.linspace(0, along_m[-1], round(along_m[-1] / _VERTEX_SPACING_M) + 1)
    even = np.array([np.interp(even_m, along_m, row) for row in run])
    if len(even_m) < _NARROW_WINDOW:
        return even
    origin = even[:, :1]
    wide, narrow = (
        origin + savgol_filter(even - origin, min(window, len(even_m) - 1 | 1), 2)
        for window in (_WIDE_WINDOW, _NARROW_WINDOW)
    )
    is_cut = np.hypot(*offsets_m(*wide, *narrow)) > _LARGEST_CUT_M
    share = np.convolve(is_cut, np.hanning(_WIDE_WINDOW))[_WIDE_WINDOW // 2 :][: len(even_m)].clip(0, 1)
    return np.asarray(wide + share * (narrow - wide))


def _bridge(before: Floats, after: Floats) -> Floats:
    """An even curve between the headings on both sides of a gap, in edges long enough to show the guess."""
    chord = after[:, 0] - before[:, -1]
    chord_m = float(np.hypot(*offsets_m(*before[:, -1], *after[:, 0])))
    tangents = []
    for run in (before[:, -15:], after[:, :15]):
        run_m = lengths_m(*run)[-1]
        tangents.append((run[:, -1] - run[:, 0]) * chord_m / run_m if run_m >= SHORTEST_LINE_M else chord)
    shares = np.linspace(0, 1, int(chord_m / (1.1 * LONGEST_SURVEYED_EDGE_M)) + 1)[1:-1]
    return np.asarray(CubicHermiteSpline([0, 1], [before[:, -1], after[:, 0]], tangents)(shares).T)
