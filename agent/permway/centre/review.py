"""Works a defect's state out from its evidence, and tells people when that is news.

Callers hold `lock_defects`.
"""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Row, select, update

from permway.centre import audit, evidence
from permway.centre.database import lock_defects
from permway.centre.evidence import Sighting, has_grown, rank
from permway.centre.gains import RECORDING_CAR, load_calibrations
from permway.centre.merging import spot_of
from permway.centre.schema import defects, passes, reports, segments
from permway.condition.matching import may_clear, stretch_to_clear_m
from permway.config.limits import Limits
from permway.records import SegmentResult

PAGED_SEVERITIES = ("intervention", "immediate")
UNACKNOWLEDGED = {"acknowledged_by": None, "acknowledged_s": None}
UNSHELVED = {"shelved_until_s": None, "shelved_reason": None, "shelved_value": None}
_PLACE = (
    "track",
    "chainage_m",
    "placement",
    "position_error_m",
    "lat",
    "lon",
    "post",
    "post_offset_m",
    "asset",
)
_RESULT_COLUMNS = [column for column in passes.c if column.name in SegmentResult.__dataclass_fields__]
_NEWEST_RESULTS = 400
_LONGEST_SEGMENT_M = 1000.0
_REVIEWS_PER_ROUND = 10


def is_paged(defect: Any) -> bool:
    """Whether a defect, given as a mapping, belongs before the controller."""
    is_shown = defect["state"] == "open" and defect["shelved_until_s"] is None and not defect["trial"]
    return bool(is_shown and defect["severity"] in PAGED_SEVERITIES)


def notice(reason: str, now_s: float) -> dict[str, Any]:
    """The columns that make the webhook carry a defect."""
    return {"notice": reason, "notice_s": now_s, "notice_attempts": 0, "notice_id": secrets.token_hex(8)}


def review_stale(connection: Connection, limits: Limits, now_s: float) -> int:
    """Review some of the defects that new passes have touched. Returns how many."""
    stale = select(defects.c.id).where(defects.c.stale).order_by(defects.c.reviewed_s)
    ids = connection.scalars(stale.limit(_REVIEWS_PER_ROUND)).all()
    if ids:
        lock_defects(connection)
        review(connection, ids, limits, now_s)
    return len(ids)


def review(connection: Connection, defect_ids: Iterable[int], limits: Limits, now_s: float) -> None:
    for defect_id in defect_ids:
        this = defects.c.id == defect_id
        defect = connection.execute(select(defects).where(this)).one()
        found = _weigh(connection, defect, limits)
        changes = found | _consequences(connection, defect, found, now_s)
        connection.execute(update(defects).where(this), changes | {"stale": False, "reviewed_s": now_s})


def _weigh(connection: Connection, defect: Row[Any], limits: Limits) -> dict[str, Any]:
    of_defect = (
        select(reports).where(reports.c.defect_id == defect.id).order_by(reports.c.time_s, reports.c.id)
    )
    filed = connection.execute(of_defect).all()
    filed = [report for report in filed if not report.trial] or filed
    raised = [report for report in filed if report.event["event"] != "cleared"]
    if not raised:
        return {}  # The clearing overtook the alert, which is still to come.
    sightings = [_sighting(report) for report in raised]
    since_closure = [report for report in raised if report.time_s > (defect.closed_s or 0.0)] or raised
    worst_report = max(since_closure, key=lambda report: _sighting(report).badness)
    best_placed = min(raised, key=_place_doubt).event
    summary = worst_report.event | {name: best_placed[name] for name in _PLACE}
    summary["id"] = raised[0].alert_id if defect.state == "new" else defect.summary["id"]
    cleared_s = max(
        (
            report.time_s
            for report in filed
            if report.event["event"] == "cleared" and may_clear(summary["source"], report.event["source"])
        ),
        default=0.0,
    )
    if defect.owner is None and defect.kind in evidence.MEASURES and summary["placement"] != "ambiguous":
        seen, good_s = _from_passes(connection, defect, summary, sightings, limits)
        sightings += seen
        cleared_s = max(cleared_s, evidence.cleared_by_passes_s(sightings, good_s))
    cleared_s = max(cleared_s, defect.cleared_s or 0.0)
    live = evidence.standing(sightings, defect.closed_s or 0.0, cleared_s)
    if not live:
        # An immediate defect's passes can grow too old to be read, and that must not end it.
        stays = defect.state == "closed" or (defect.state == "open" and _is_immediate(defect))
        if defect.state != "new":
            return {"cleared_s": cleared_s, "state": defect.state if stays else "cleared"}
    shown = live or sightings
    worst = max(shown, key=lambda sighting: sighting.badness)
    if defect.state == "open" and _is_immediate(defect) and worst.severity != "immediate":
        worst = worst._replace(**{name: defect.summary[name] for name in ("severity", "value", "limit")})
    first_s, last_s = min(seen.time_s for seen in shown), max(seen.time_s for seen in shown)
    summary |= {"severity": worst.severity, "value": worst.value, "limit": worst.limit}
    summary |= {"vehicles": sorted({seen.vehicle for seen in shown}), "passes": evidence.count_passes(shown)}
    return {
        "state": "open" if live else "cleared",
        "severity": worst.severity,
        "value": worst.value,
        "chainage_m": summary["chainage_m"],
        "trial": worst.trial,
        "first_s": min(first_s, defect.first_s) if defect.state == "open" else first_s,
        "last_s": last_s,
        "cleared_s": cleared_s,
        "summary": summary,
    }


def _is_immediate(defect: Row[Any]) -> bool:
    return bool(defect.severity == "immediate" and not defect.trial)


def _sighting(report: Row[Any]) -> Sighting:
    event = report.event
    return Sighting(
        report.time_s, report.vehicle, event["severity"], event["value"], event["limit"], report.trial
    )


def _place_doubt(report: Row[Any]) -> tuple[bool, float]:
    error_m = report.event["position_error_m"]
    return report.event["placement"] == "ambiguous", float("inf") if error_m is None else error_m


def _from_passes(
    connection: Connection,
    defect: Row[Any],
    summary: dict[str, Any],
    reported: Sequence[Sighting],
    limits: Limits,
) -> tuple[list[Sighting], list[float]]:
    """The passes that saw the defect, and the times of those that found its track good."""
    spot = spot_of(summary)
    start_m, end_m = stretch_to_clear_m(defect.kind, spot)
    since_s = max(defect.closed_s or 0.0, min(seen.time_s for seen in reported) - evidence.SAME_PASS_S)
    query = (
        select(passes.c.vehicle, segments.c.start_m, segments.c.end_m, *_RESULT_COLUMNS)
        .join(segments, segments.c.id == passes.c.segment_id)
        .where(segments.c.track == defect.track, segments.c.end_m > start_m, passes.c.trusted)
        .where(segments.c.start_m.between(start_m - _LONGEST_SEGMENT_M, end_m), passes.c.time_s > since_s)
        .order_by(passes.c.time_s.desc())
    )
    rows, results = connection.execute(query.limit(_NEWEST_RESULTS)).all(), []
    # Gains matter only to the deviation, whose good and bad lie a few per cent apart.
    calibrations = load_calibrations(
        connection, {row.vehicle for row in rows if defect.kind == "level_d1_sd"}
    )
    for row in reversed(rows):
        vehicle = (fields := row._asdict()).pop("vehicle")
        result = SegmentResult(track=defect.track, **fields)
        if calibration := calibrations.get((vehicle, row.source)):
            result = replace(result, sd_mm=row.sd_mm / calibration.gain)
        results.append((vehicle, result))
    levels = {seen.severity: seen.limit for seen in reported}
    own = [pair for pair in results if pair[1].start_m <= spot.chainage_m < pair[1].end_m]
    seen = [
        sighting
        for vehicle, result in own
        if vehicle != RECORDING_CAR
        and (sighting := evidence.sighting_in(defect.kind, vehicle, result, limits, levels))
    ]
    if seen:
        neighbours = _neighbours(connection, defect, own[0][1])
        seen = [sighting for sighting in seen if not any(_explains(other, sighting) for other in neighbours)]
    able = [pair for pair in results if may_clear(summary["source"], pair[1].source)]
    return seen, list(evidence.good_passes_s(defect.kind, able, start_m, end_m))


def _neighbours(connection: Connection, defect: Row[Any], segment: SegmentResult) -> Sequence[Row[Any]]:
    """Other defects of the kind in the segment, whose one peak value does not say which of them it is."""
    inside = defects.c.chainage_m.between(segment.start_m, segment.end_m)
    others = select(defects).where(defects.c.track == defect.track, inside, defects.c.id != defect.id)
    return connection.execute(
        others.where(defects.c.kind == defect.kind, defects.c.severity.is_not(None))
    ).all()


def _explains(other: Row[Any], sighting: Sighting) -> bool:
    ended_s = {"closed": other.closed_s, "cleared": other.last_s}.get(other.state, float("inf"))
    return bool(sighting.time_s <= ended_s and not has_grown(sighting.value, other.value))


def _consequences(
    connection: Connection, defect: Row[Any], found: dict[str, Any], now_s: float
) -> dict[str, Any]:
    """Writes the trail, and returns what a change does to acknowledgement, shelving and the webhook."""
    before = defect._asdict()
    after = before | found

    def note(action: str, text: str) -> None:
        audit.record(connection, now_s, audit.THE_CENTRE, action, text, defect.id)

    if after["state"] != "open":
        if after["state"] == "cleared" and before["state"] != "cleared":
            note("cleared", "Later passes found it good.")
        return {}
    summary = after["summary"]
    reading = "" if after["value"] is None else f", {after['value']:.3g} {summary['unit']}"
    text = f"{after['severity']}{reading}, seen by {', '.join(summary['vehicles'])}"
    changes: dict[str, Any] = {}
    news = None
    if before["state"] != "open":
        news = "raised" if before["state"] == "new" else "reopened"
    elif rank(after["severity"]) > rank(before["severity"]):
        news = "escalated"
    elif before["trial"] and not after["trial"]:
        news = "raised"
    # A known feature that comes and goes at its limit stays on the shelf, unless it is worse than it was.
    is_worse = rank(after["severity"]) > rank(before["severity"])
    if before["shelved_until_s"] is not None and (
        is_worse or has_grown(after["value"], before["shelved_value"])
    ):
        changes |= UNSHELVED
        news = news or "grown"
    if news is not None:
        note(news, text)
        changes |= UNACKNOWLEDGED
        if is_paged(after | changes):
            changes |= notice(news, now_s)
    return changes


def return_from_shelf(connection: Connection, now_s: float) -> None:
    expired = select(defects.c.id).where(defects.c.shelved_until_s <= now_s)
    if connection.scalar(expired.limit(1)) is None:
        return
    lock_defects(connection)
    for defect_id in connection.scalars(expired).all():
        changes = UNSHELVED | UNACKNOWLEDGED | notice("returned", now_s)
        connection.execute(update(defects).where(defects.c.id == defect_id), changes)
        audit.record(
            connection, now_s, audit.THE_CENTRE, "returned", "Its time on the shelf ended.", defect_id
        )
