"""Decides which blows are defects, since joints and crossings strike every wheel and are no fault.

A blow over the limit is reported if it

- has grown since earlier passes, or is new where they felt none;
- stands out from its neighbours on plain line, where it may be a broken rail; or
- is one of a row that is far worse than ordinary jointed track. The whole row is one alert.

A blow that recurs unchanged keeps its alert open, if it has one, and is no news. A clipped blow has no known
size, so it is reported only if it has grown even so, or if the wheel also ran through a deep dip.
"""

from dataclasses import replace

from permway.assess.alert_book import AlertBook
from permway.assess.blow_history import BlowHistory, Passage
from permway.assess.judging import track_rail
from permway.config.limits import Limits, exceedance
from permway.locate.route import Route
from permway.model.alert_kinds import ALERT_KINDS
from permway.model.blows import Blow, ClippedDip
from permway.model.records import AlertEvent, Finding, Place
from permway.model.units import KMH_PER_MPS

_IMPACT, _SHOCK, _LEVEL = (ALERT_KINDS[name] for name in ("axle_impact", "track_shock", "level_d1_peak"))
# Ordinary joints differ among themselves, but none is twice as hard as the hardest few.
_STANDS_OUT_RATIO = 2.0
# Like blows read differently by about this share, according to where the samples fall on their peaks.
_SAMPLING_SHARE = 0.1
# Where its own past is the evidence, a blow need only be the worst around. That shows it is not a hard
# neighbour that was misplaced, nor a change in the sensors.
_WORST_AROUND_RATIO = 1.25
# Vibration adds up to this many of its deviations to a blow's height.
_VIBRATION_SIGMAS = 2.0
# Of the alert limit, at the reference speed. By default that is 41 g, where ordinary joints give 15 to 35.
_BAD_ROW_RATIO = 1.6
# Each blow of a bad row stands for this much track, so that they all join one alert.
_ROW_M = 300.0
# A turnout's crossing lies within this distance of where the route's lines meet.
_TURNOUT_M = 60.0
# Tracks that come this close to a place are part of the same layout.
_BESIDE_M = 3.0


def judge_clipped_dip(dip: ClippedDip, time_s: float, place: Place, limits: Limits) -> Finding | None:
    """The finding, if what the clipped signal still shows is over the limit on the level."""
    levels = limits.at(place.track, place.chainage_m).levels(_LEVEL, place.line_speed_kmh)
    if exceedance(dip.depth_mm, levels) is None:
        return None
    return Finding(
        kind=_SHOCK.name,
        severity="intervention",
        time_s=time_s,
        value=dip.value or None,
        limit=None,
        unit=_SHOCK.unit,
        source=dip.source,
        detail=f"a sensor was overloaded in a short dip or hump of about {dip.depth_mm:.0f} mm or more",
    )


def _has_junction(route: Route, place: Place) -> bool:
    """Whether a track divides near a place. Two lines that only join end to end are plain line."""
    if place.lon is None or place.lat is None:
        return False
    for track, along_m, _ in route.near(place.lon, place.lat, _BESIDE_M):
        for direction in (1, -1):
            ways = [
                way for way in route.turnouts(track, direction) if abs(way.along_m - along_m) < _TURNOUT_M
            ]
            branches = any(
                0 < way.along_m < track.length_m or 0 < way.onto.along_m < way.onto.track.length_m
                for way in ways
            )
            if branches or len(ways) > 1:
                return True
    return False


class BlowAlerts:
    """Enters blows in the alert book. `history` must be told of every blow, once its place is settled."""

    def __init__(self, limits: Limits, book: AlertBook, route: Route | None) -> None:
        self.history = BlowHistory(book.vehicle_id, book.memory)
        self._levels, self._book, self._route = limits.impact_mps2, book, route

    def may_be_defect(self, blow: Blow) -> bool:
        """False for most joints, which then need no place until it has settled."""
        if not self._levels or blow.value <= self._levels[0]:
            return False
        return blow.size_mps2 > _WORST_AROUND_RATIO * blow.neighbours_mps2 or self._is_in_bad_row(blow)

    def judge(self, blow: Blow, passage: Passage, place: Place, facing: int) -> list[AlertEvent] | None:
        """The events from a blow that `may_be_defect`, or None if it is ordinary or already known."""
        past = self.history.past(blow, passage)
        finding = self._finding(blow, passage.time_s, facing)
        if past.has_grown and self._is_beyond_welds(blow) and not self._is_in_bad_row(blow):
            grown = replace(finding, detail="the blow is clearly harder than on earlier passes")
            return self._book.report(grown, place, has_grown=True)
        if past.is_usual:
            # It was reported, then seemed to be gone, and is back.
            is_back = past.is_as_reported and not self._book.keep_open(finding, place)
            if not is_back:
                return None
        if self._is_in_bad_row(blow):
            detail = "a row of blows, far harder than ordinary joints give"
            row = replace(
                finding, severity="alert", limit=self._levels[0], rail=None, length_m=_ROW_M, detail=detail
            )
            # However hard one blow is, the row is a matter for the engineer.
            graded_mps2 = min([blow.value, *self._levels[1:]])
            return self._book.report(replace(row, graded_value=graded_mps2), place)
        is_crossover = blow.in_pair and not past.is_new
        if past.is_usual or (not is_crossover and self._is_lone_on_plain_line(blow, place)):
            return self._book.report(
                replace(finding, detail="a lone blow, far harder than any near it"), place
            )
        return None

    def keep_open(self, blow: Blow, passage: Passage, place: Place) -> None:
        """Take a blow that is as hard as when it was reported, so that this pass cannot clear its alert."""
        self._book.keep_open(self._finding(blow, passage.time_s, 1), place)

    def _finding(self, blow: Blow, time_s: float, facing: int) -> Finding:
        over = exceedance(blow.value, self._levels)
        return Finding(
            kind=_IMPACT.name,
            severity=over.severity if over else "alert",
            time_s=time_s,
            value=blow.value,
            limit=over.limit if over else None,
            unit=_IMPACT.unit,
            source=blow.source,
            rail=track_rail(blow.rail, facing),
            error=blow.error,
            speed_kmh=blow.speed_mps * KMH_PER_MPS,
        )

    def _is_beyond_welds(self, blow: Blow) -> bool:
        """A sound weld passes the limit on a fast train, but not at the reference speed."""
        return blow.size_mps2 * (1 - _VIBRATION_SIGMAS * blow.error / blow.value) > self._levels[0]

    def _is_in_bad_row(self, blow: Blow) -> bool:
        stands_out = blow.size_mps2 > _STANDS_OUT_RATIO * blow.neighbours_mps2
        return not stands_out and min(blow.size_mps2, blow.row_mps2) > _BAD_ROW_RATIO * self._levels[0]

    def _is_lone_on_plain_line(self, blow: Blow, place: Place) -> bool:
        if blow.clipped or blow.in_group or place.asset or not self._is_beyond_welds(blow):
            return False
        stands_out = blow.size_mps2 * (1 - _SAMPLING_SHARE) > _STANDS_OUT_RATIO * blow.neighbours_mps2
        return stands_out and not (self._route and _has_junction(self._route, place))
