"""Evidence on the scale of the speed: GNSS, what a train can do, and the spacing of the sleepers.

GNSS has the last word. Without it, a speed in km/h or mph shows as an acceleration that no train reaches,
or as a train too fast for its line whose sleepers seem 3.6 or 2.24 times too far apart. A line in the
spectrum is no evidence alone, since a small or oval wheel draws one at the same wavelength.
"""

import math
from collections import deque
from collections.abc import Collection

import numpy as np

from permway.config.settings import Settings
from permway.dsp.window import TimeQueue
from permway.measure.scale.spans import LINES_HZ, SPAN_S, ScaleEvidence, Spans
from permway.model.arrays import Bools, Floats
from permway.model.earth import edges_m
from permway.model.measurement import Fixes
from permway.model.records import ASSUMED_LINE_SPEED_KMH, Finding, Recovery
from permway.model.units import KMH_PER_MPS

MPH_PER_MPS = KMH_PER_MPS / 1.609344

# Over a shorter chord the fixes' scatter hides its length, and over a longer time the track curves.
_SHORTEST_CHORD_M, _LONGEST_CHORD_S, _WORST_FIX_M = 15.0, 20.0, 30.0
# Wear and slip stay within the first ratio. Knots, the nearest wrong unit, give 1.94.
_RIGHT_RATIO, _WRONG_RATIO = 1.25, 1.5
# A wrong unit gives a steady ratio, and a leap of the fix or a failing odometer does not.
_RIGHT_CHORDS, _WRONG_CHORDS, _STEADY_RATIO = 2, 5, 1.4
# A ratio this near that of km/h or mph needs no more chords than a right one does.
_SAME_UNIT_RATIO = 1.08

# Acceleration times speed. The most powerful multiple units have half of this.
_MOST_POWER_W_PER_KG = 50.0
# Track brakes reach this, but not for two spans, which would take 80 km/h off the speed.
_MOST_ACCELERATION_MPS2 = 2.8
_BRISK_MPS2 = 1.0  # a tram does this, and so does a goods train in km/h
_FASTEST_IN_SERVICE_MPS = 420 / KMH_PER_MPS
_OVERSPEED_SHARE = 1.1
# With no sign against it over a quarter of an hour of running, a speed is taken to be right.
_BLAMELESS_SPANS, _RUNNING_MPS = round(900 / SPAN_S), 5.0
# A train that is merely brisk is suspected for this many spans of a journey, and then believed.
_PATIENT_SPANS = 20

# Main lines space their sleepers within the first pair, and any railway within the second.
_USUAL_SLEEPERS_M, _ANY_SLEEPERS_M = (0.575, 0.66), (0.5, 0.8)
_WAVES_M = np.geomspace(0.4, 3.6, 550)  # 0.4 % apart, which is the width of a line
_FLANKS = (slice(-30, -8), slice(9, 31))  # 3 to 12 % to either side of it
# Real recordings hum at the frequency of the mains, which at some speeds would pass for sleepers.
_MAINS = np.flatnonzero(np.minimum(abs(LINES_HZ - 50), abs(LINES_HZ - 60)) < 0.3)
_BESIDE_MAINS = _MAINS - 4
# A change of speed by more than this share within a span smears the line.
_STEADY_SPEED_SHARE = 0.03
# In the mean of at least four spectra, chance reaches this many times the flanks once in 50,000 lines.
_FEWEST_SPECTRA, _MOST_SPECTRA, _STANDS_OUT = 4, 8, 5.0


def _has_line(power: Floats, bounds_m: tuple[float, float], factor: float = 1.0) -> bool:
    """Whether a sharp line stands between two wavelengths, when both are stretched by the factor."""
    first, stop = _WAVES_M.searchsorted([factor * bounds_m[0], factor * bounds_m[1]])
    top = first + int(np.fmax(power[first:stop], 0).argmax())
    flanks = np.sort([power[top + flank.start : top + flank.stop] for flank in _FLANKS])
    return bool(power[top] > _STANDS_OUT * flanks[:, flanks.shape[1] // 2].max())


class SpeedScale:
    """`name` is the channel that gives the speed, if any does. `boxes` are rows of the spans."""

    def __init__(self, settings: Settings, channels: Collection[str], boxes: list[int]) -> None:
        self.name = "speed" if "speed" in channels or "gnss_speed" not in channels else "gnss_speed"
        self._is_odometer, self._boxes = "speed" in channels, boxes
        line_speed_mps = (settings.line_speed_kmh or ASSUMED_LINE_SPEED_KMH) / KMH_PER_MPS
        self._allowed_mps = _OVERSPEED_SHARE * line_speed_mps
        self._fastest_mps = max(self._allowed_mps, _FASTEST_IN_SERVICE_MPS)
        self._fixes, self._last_fix = TimeQueue(Fixes.none()), Fixes.none()
        self._odometer_news: deque[Finding | Recovery] = deque()
        self._is_replaced = False
        self._is_fitted = self.name in channels
        self._ratios: deque[float] = deque(maxlen=_WRONG_CHORDS)
        self._spectra: deque[Floats] = deque(maxlen=_MOST_SPECTRA)
        self._proven = self._doubted = self._was_impossible = False
        self._blameless_spans = self._suspect_spans = self._fast_spans = 0

    def add(self, fixes: Fixes, news: list[Finding | Recovery]) -> None:
        """Queue fixes, and the odometry's news, until their span has ended."""
        self._odometer_news += (each for each in news if each.kind == "sensor_odometer")
        if len(fixes):
            self._fixes.add(fixes)

    def judge(self, spans: Spans) -> tuple[ScaleEvidence, Bools]:
        """The evidence, and the spans whose speed is good enough to give wavelengths."""
        rows = []
        for index, ratio in enumerate(self._chord_ratios(spans.end_s).tolist()):
            while self._odometer_news and self._odometer_news[0].time_s <= spans.end_s[index]:
                self._is_replaced = isinstance(self._odometer_news.popleft(), Finding)
            if self._is_replaced:
                # The speed is the receiver's, and says nothing of the odometer.
                self._ratios.clear()
                rows.append((0.0, False, False, not self._doubted))
                continue
            factor, right, suspect = self._by_gnss(ratio)
            if self._is_odometer and not (self._proven or factor or right):
                factor, right, also_suspect = self._by_motion(spans, index)
                suspect |= also_suspect and not self._ratios
                if math.isinf(factor) and self._ratios and self._ratios[-1] > _WRONG_RATIO:
                    factor = self._ratios[-1]
            self._doubted = bool(factor) or (self._doubted and not right)
            self._suspect_spans += suspect
            believed = self._proven or not (self._doubted or spans.speed_mps[index] > self._allowed_mps)
            rows.append((factor, right, suspect and self._suspect_spans <= _PATIENT_SPANS, believed))
        factors, *flags = np.array(rows, float).T[:, None]
        rights, suspects, believeds = (values > 0 for values in flags)
        return ScaleEvidence(factors, rights, suspects), believeds[0]

    def _chord_ratios(self, ends_s: Floats) -> Floats:
        """The distance run over the straight line, between the last fixes of each span and the one before."""
        new = self._fixes.take(ends_s[-1])
        fixes = self._last_fix.followed_by(new.each(lambda values: values[~(new.accuracy_m > _WORST_FIX_M)]))
        if not (len(fixes) and self._is_fitted):
            return np.full(len(ends_s), np.nan)
        self._last_fix = fixes.cut(-1, None)
        last = np.append(0, fixes.time_s.searchsorted(ends_s, "right") - 1).clip(0)
        chord_m = np.hypot(*edges_m(np.unwrap(fixes.lon[last], period=360), fixes.lat[last]))
        run_m = np.diff(fixes.distance_m[last])
        usable = (
            (chord_m > _SHORTEST_CHORD_M) & (np.diff(fixes.time_s[last]) < _LONGEST_CHORD_S) & (run_m > 0)
        )
        return np.asarray(run_m / np.where(usable, chord_m, np.nan))

    def _by_gnss(self, ratio: float) -> tuple[float, bool, bool]:
        """The three fields of `ScaleEvidence`."""
        if math.isnan(ratio):
            return 0.0, False, False
        self._ratios.append(ratio)
        latest, ranked = list(self._ratios)[-_RIGHT_CHORDS:], sorted(self._ratios)
        if len(latest) == _RIGHT_CHORDS and all(1 / _RIGHT_RATIO < each < _RIGHT_RATIO for each in latest):
            self._proven = True
            return 0.0, True, False
        for factor in () if self._proven or len(latest) < _RIGHT_CHORDS else (KMH_PER_MPS, MPH_PER_MPS):
            if all(1 / _SAME_UNIT_RATIO < each / factor < _SAME_UNIT_RATIO for each in latest):
                return factor, False, False
        steady = len(ranked) == _WRONG_CHORDS and ranked[-1] < _STEADY_RATIO * ranked[0]
        if steady and (ranked[0] > _WRONG_RATIO or ranked[-1] < 1 / _WRONG_RATIO):
            self._proven = False
            return ranked[_WRONG_CHORDS // 2], False, False
        return 0.0, False, not (self._proven or 1 / _WRONG_RATIO < ratio < _WRONG_RATIO)

    def _by_motion(self, spans: Spans, index: int) -> tuple[float, bool, bool]:
        """The three fields of `ScaleEvidence`."""
        speed_mps, acceleration_mps2 = spans.speed_mps.item(index), spans.acceleration_mps2.item(index)
        impossible = (
            acceleration_mps2 * speed_mps > _MOST_POWER_W_PER_KG
            or abs(acceleration_mps2) > _MOST_ACCELERATION_MPS2
            or speed_mps > self._fastest_mps
        )
        # A wheel that spins or slides does so for less than two spans.
        lasting, self._was_impossible = impossible and self._was_impossible, impossible
        too_fast = speed_mps > self._allowed_mps
        steady = abs(acceleration_mps2) * SPAN_S < _STEADY_SPEED_SHARE * speed_mps
        by_sleepers = 0.0
        if self._blameless_spans > _BLAMELESS_SPANS and not (too_fast or impossible):
            # The sleepers could only confirm what is believed already.
            self._spectra.clear()
        elif steady and speed_mps > _RUNNING_MPS:
            by_sleepers = self._by_sleepers(spans, index)
        if lasting or (too_fast and by_sleepers > 1):
            self._blameless_spans = 0
            return by_sleepers if by_sleepers > 1 else math.inf, False, False
        self._blameless_spans = 0 if too_fast else self._blameless_spans + (speed_mps > _RUNNING_MPS)
        # Corrugation can pass for sleepers, so they do not outweigh any sign against the speed.
        right = by_sleepers == 1 and not (too_fast or self._doubted)
        right |= self._blameless_spans > _BLAMELESS_SPANS
        self._fast_spans += too_fast
        awaits_sleepers = too_fast and self._fast_spans <= _MOST_SPECTRA
        return 0.0, right, awaits_sleepers or impossible or acceleration_mps2 > _BRISK_MPS2

    def _by_sleepers(self, spans: Spans, index: int) -> float:
        """The speed over the truth, if the line that the sleepers draw shows it, and else zero."""
        if not (self._boxes and spans.intact[self._boxes, index].all()):
            return 0.0
        # Both wheels pass a sleeper together.
        power = np.abs(spans.lines[self._boxes, :, index].sum(axis=0)) ** 2
        power[_MAINS] = power[_BESIDE_MAINS]
        waves_hz = spans.speed_mps[index] / _WAVES_M
        self._spectra.append(np.interp(waves_hz, LINES_HZ, power / (power.mean() or 1), right=np.nan))
        # Looking once in every few spectra is soon enough, and costs less.
        if len(self._spectra) % _FEWEST_SPECTRA:
            return 0.0
        mean = np.sum(self._spectra, axis=0)
        if len(self._spectra) == _MOST_SPECTRA:
            self._spectra.clear()
        if _has_line(mean, _ANY_SLEEPERS_M):
            return 1.0
        if _has_line(mean, _USUAL_SLEEPERS_M, KMH_PER_MPS):
            return KMH_PER_MPS
        # A wheel that draws its second harmonic there also draws its first.
        is_wheel = _has_line(mean, _USUAL_SLEEPERS_M, 2 * MPH_PER_MPS)
        return MPH_PER_MPS if _has_line(mean, _USUAL_SLEEPERS_M, MPH_PER_MPS) and not is_wheel else 0.0
