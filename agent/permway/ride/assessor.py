"""Turns filtered ride signals into sections, comfort values and verdicts."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from permway.condition.matching import GOOD_SHARE
from permway.config.settings import Settings
from permway.dsp.window import Columns, cut, length
from permway.measurement import WORKING_RATE_HZ, Signals
from permway.position.legs import Leg
from permway.position.locator import Locator
from permway.records import UNMAPPED_TRACK, Comfort, Finding, GoodStretch, RideSection, Source, Verdict
from permway.ride.backlog import Backlog
from permway.ride.blame import HUNTING, Blame, Passage
from permway.ride.comfort import AXES, ComfortMeter, Period
from permway.ride.estimators import HUNTING_WINDOW_M, Estimates
from permway.ride.spans import Span, SpanCutter, locate
from permway.ride.zones import SHORTEST_M, UNKNOWN_ZONE
from permway.samples import KMH_PER_MPS, Bools

_RUNNING_MPS = 1.0
_SHORTEST_REPORTED_M = 20.0
_TIMED_SAMPLES = round(10 * WORKING_RATE_HZ)
# Until a first fix gives a speed, a phone is still being put down. So these timed sections raise nothing.
_UNJUDGED_TIMED_SECTIONS = 3
# The body rings for about this far after one jolt.
_JOLT_M = 40.0
_PLACING = ("time_s", "distance_m", "speed_mps")


class _Rule(NamedTuple):
    kind: str
    unit: str
    source: Source
    steady: bool = False


_RULES = {
    "y_qst_mps2": _Rule("ride_y_qst", "m/s²", "body", steady=True),
    "y_max_mps2": _Rule("ride_y_max", "m/s²", "body"),
    "y_rms_mps2": _Rule("ride_y_rms", "m/s²", "body"),
    "z_max_mps2": _Rule("ride_z_max", "m/s²", "body"),
    "z_rms_mps2": _Rule("ride_z_rms", "m/s²", "body"),
    "bogie_y_max_mps2": _Rule("ride_bogie_y_max", "m/s²", "bogie"),
    "hunting_rms_mps2": _Rule(HUNTING, "m/s²", "bogie"),
    "cant_deficiency_mm": _Rule("ride_cant_deficiency", "mm", "body", steady=True),
    "sum_y_max_kn": _Rule("ride_sum_y_max", "kN", "axle"),
    "sum_y_rms_kn": _Rule(HUNTING, "kN", "axle"),
    "y_qst_kn": _Rule("ride_y_qst_force", "kN", "axle", steady=True),
}


@dataclass(slots=True)
class RideResults:
    """On the stream's own time."""

    sections: list[RideSection] = field(default_factory=list)
    comfort: list[Comfort] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)


def _chosen(samples: Columns, wanted: Bools) -> Columns:
    return samples if wanted.all() else {name: values[wanted] for name, values in samples.items()}


def _good(rule: _Rule, section: RideSection, span: Span) -> GoodStretch:
    start_m, end_m = sorted(span.chainage_m)
    return GoodStretch(
        kind=rule.kind,
        time_s=section.time_s,
        track=section.track,
        start_m=start_m,
        end_m=end_m,
        source=rule.source,
    )


class RideAssessor:
    """Samples taken at rest are dropped on entry. Those without a speed are cut by time."""

    def __init__(self, settings: Settings, locator: Locator) -> None:
        self._settings, self._locator = settings, locator
        self._cutter = SpanCutter(settings.ride, locator)
        self._meter = ComfortMeter()
        self._blame = Blame()
        self._running, self._timed = Backlog(), Backlog()
        self._spans: deque[Span] = deque()
        self._periods: deque[Period] = deque()
        self._legs: list[Leg] = []
        self._reached_m = 0.0
        self._timed_sections = 0

    def push(self, ride: Signals, legs: list[Leg], halted: bool) -> RideResults:
        results = RideResults()
        if not ride.channels:
            return results
        if len(ride.time_s):
            self._take(ride)
        self._spans += self._cutter.push(legs)
        self._legs += legs
        self._complete(results, np.inf if halted else self._reached_m)
        if halted:
            results.verdicts += self._blame.release()
        return results

    def finish(self) -> RideResults:
        results = RideResults()
        self._spans += self._cutter.finish()
        self._complete(results, np.inf, last=True)
        results.verdicts += self._blame.release()
        return results

    def _take(self, ride: Signals) -> None:
        placing = dict(zip(_PLACING, (ride.time_s, ride.distance_m, ride.speed_mps), strict=True))
        comfort = {name: values for name, values in ride.channels.items() if name in AXES}
        samples = placing | {name: values for name, values in ride.channels.items() if name not in AXES}
        running, unknown = ride.speed_mps >= _RUNNING_MPS, np.isnan(ride.speed_mps)
        self._reached_m = float(ride.distance_m[-1])
        self._running.add(_chosen(samples, running))
        if unknown.any():
            self._timed.add(_chosen(samples, unknown))
        if comfort:
            self._periods += self._meter.push(_chosen(placing | comfort, running | unknown))

    def _complete(self, results: RideResults, until_m: float, last: bool = False) -> None:
        while self._spans and self._spans[0].distance_m[1] <= until_m:
            self._close_span(self._spans.popleft(), results)
        while self._timed.count >= (_TIMED_SAMPLES // 2 if last else _TIMED_SAMPLES):
            self._close_timed(results)
        results.sections.sort(key=lambda section: section.time_s)
        settled_m = float(self._legs[-1].distance_m[-1]) if self._legs else -np.inf
        while self._periods and (until_m == np.inf or (self._periods[0].distance_m or -np.inf) <= settled_m):
            results.comfort.append(self._comfort(self._periods.popleft()))
        # A period's middle lies at most 2.5 s behind the signals.
        needed_m = (self._periods[0].distance_m or 0.0) if self._periods else self._reached_m
        while len(self._legs) > 1 and self._legs[0].distance_m[-1] < min(needed_m, self._reached_m - 500):
            del self._legs[0]

    def _comfort(self, period: Period) -> Comfort:
        track, chainage_m = UNMAPPED_TRACK, None
        if period.distance_m is not None and self._legs:
            leg, chainage_m = locate(self._legs, period.distance_m)
            track = leg.track
        x, y, z = period.rms_mps2
        return Comfort(
            time_s=period.time_s,
            track=track,
            chainage_m=chainage_m,
            x_mps2=x,
            y_mps2=y,
            z_mps2=z,
            n_mv=period.n_mv,
        )

    def _close_span(self, span: Span, results: RideResults) -> None:
        if not self._running.count:
            return
        held, (from_m, to_m) = self._running.joined(), span.distance_m
        marks_m = [from_m - HUNTING_WINDOW_M, from_m, to_m - HUNTING_WINDOW_M, to_m]
        # A constant speed puts samples right on the marks, where rounding must not decide their side.
        lead, first, keep, end = held["distance_m"].searchsorted(np.array(marks_m) - 1e-6).tolist()
        self._running.drop(keep)
        total_mps = float(held["speed_mps"][first:end].sum())
        if total_mps / WORKING_RATE_HZ < max(_SHORTEST_REPORTED_M, (to_m - from_m) / 2):
            return
        samples = cut(held, lead, end)
        estimates = Estimates(samples, first - lead, self._settings)
        if not estimates.values:
            return
        section = RideSection(
            track=span.legs[0].track,
            start_m=round(min(span.chainage_m), 2),
            end_m=round(max(span.chainage_m), 2),
            time_s=float(held["time_s"][(first + end) // 2]),
            zone=span.zone,
            speed_kmh=total_mps / (end - first) * KMH_PER_MPS,
            **estimates.values,
        )
        results.sections.append(section)
        self._judge(section, estimates, samples, span, results)

    def _close_timed(self, results: RideResults) -> None:
        samples = cut(self._timed.joined(), 0, _TIMED_SAMPLES)
        self._timed.drop(length(samples))
        self._timed_sections += 1
        estimates = Estimates(samples, 0, self._settings)
        if not estimates.values:
            return
        time_s = float(samples["time_s"][length(samples) // 2])
        section = RideSection(
            track=UNMAPPED_TRACK,
            start_m=None,
            end_m=None,
            time_s=time_s,
            zone=UNKNOWN_ZONE,
            speed_kmh=None,
            **estimates.values,
        )
        results.sections.append(section)
        if self._timed_sections > _UNJUDGED_TIMED_SECTIONS:
            self._judge(section, estimates, samples, None, results)

    def _judge(
        self,
        section: RideSection,
        estimates: Estimates,
        samples: Columns,
        span: Span | None,
        results: RideResults,
    ) -> None:
        length_m = span.distance_m[1] - span.distance_m[0] if span else 0.0
        may_clear = span is not None and all(leg.placement == "mapped" for leg in span.legs)
        dynamic, worst_share = [], 0.0
        for name, rule in _RULES.items():
            if (value := estimates.values.get(name)) is None:
                continue
            # Outside a known curve, this only says again what y*qst says.
            if name == "cant_deficiency_mm" and "curve" not in section.zone:
                continue
            # Over a scrap of a section, one jolt would pass for a rough ride.
            if span and length_m < 0.9 * SHORTEST_M and "_max" not in name:
                continue
            share = abs(value) / getattr(self._settings.ride, name)
            worst_share = worst_share if rule.steady else max(worst_share, share)
            if share > 1:
                finding = self._finding(name, estimates, samples, span)
                (dynamic.append if span and not rule.steady else results.verdicts.append)(finding)
            elif (
                span
                and may_clear
                and share < GOOD_SHARE
                and rule.kind != HUNTING
                and name not in estimates.patchy
            ):
                results.verdicts.append(_good(rule, section, span))
        if span and worst_share:
            passage = Passage(dynamic, worst_share, section.time_s, length_m, section.speed_kmh or 0.0)
            results.verdicts += self._blame.judge(passage)

    def _finding(self, name: str, estimates: Estimates, samples: Columns, span: Span | None) -> Finding:
        rule, worst = _RULES[name], estimates.worst_sample(name)
        value, limit = abs(estimates.values[name]), getattr(self._settings.ride, name)
        place = length_m = None
        if span:
            leg, chainage_m = locate(span.legs, float(samples["distance_m"][worst]))
            place = self._locator.place_on(leg, chainage_m)
            # Reaching both ends of the section makes one alert of a rough stretch.
            length_m = (
                _JOLT_M if "_max" in name else 2 * max(abs(end - chainage_m) for end in span.chainage_m)
            )
        return Finding(
            kind=rule.kind,
            severity="immediate"
            if rule.kind == HUNTING
            else "intervention"
            if value > 1.5 * limit
            else "alert",
            time_s=float(samples["time_s"][worst]),
            value=value,
            limit=limit,
            unit=rule.unit,
            place=place,
            source=rule.source,
            length_m=length_m,
        )
