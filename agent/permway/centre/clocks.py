"""Measures each vehicle's clock and the centre's own, so that one wrong clock misdates no message.

A status that has just been sent gives `ahead = its time - its arrival`. If most vehicles agree on that, it is
the centre's clock that is wrong. The rest is the vehicle's own error, and is taken off its messages' times.
Each stream remembers which of its numbers were issued under which error, so a backlog keeps its age.
"""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from sqlalchemy import Connection, null, select, update

from permway.centre.database import among, counter, upsert
from permway.centre.schema import counters, streams, vehicles
from permway.uplink.messages import VehicleStatus

# A link that stalls in a tunnel can hold a status back for nearly this long, so less is not a clock's fault.
CLOCK_TOLERANCE_S = 120.0
# Before 2000, a time is a clock that was never set.
EARLIEST_DATE_S = 946_684_800.0
# Ten of the usual statuses. An older reading may be from before somebody set the centre's clock.
_RECENT_S = 600.0
# Bounds a stream's row, if its clock keeps jumping.
_KEPT_SPANS = 20
_CENTRE_BEHIND = "centre_clock_behind_ms"


class ClockSpan(NamedTuple):
    """Statuses that agreed on a clock's error, from one `issued_seq` to another."""

    first_seq: int
    last_seq: int
    ahead_s: float


def _agree(one_s: float, other_s: float) -> bool:
    return abs(one_s - other_s) <= CLOCK_TOLERANCE_S


def centre_behind_s(connection: Connection) -> float:
    """What must be added to the centre's clock to give the time that its fleet agrees on."""
    return counter(connection, _CENTRE_BEHIND) / 1000


def vehicle_error_s(ahead_of_centre_s: float | None, behind_s: float) -> float:
    """How far a vehicle's clock is ahead of the agreed time. Zero if it is right, or was never read."""
    if ahead_of_centre_s is None or _agree(ahead_of_centre_s, behind_s):
        return 0.0
    return ahead_of_centre_s - behind_s


def read_clock(
    connection: Connection, status: VehicleStatus, stream_id: int | None, may_be_old: bool, now_s: float
) -> None:
    """Learn from a status. One that may have waited can show a clock to be fast, but not to be slow."""
    if status.time is None:
        return
    ahead_s, behind_s = status.time.timestamp() - now_s, centre_behind_s(connection)
    if may_be_old:
        known_s = connection.scalar(select(vehicles.c.clock_ahead_s).where(vehicles.c.name == status.vehicle))
        if ahead_s <= (behind_s if known_s is None else known_s) + CLOCK_TOLERANCE_S:
            return
    upsert(connection, vehicles, [{"name": status.vehicle, "clock_ahead_s": ahead_s, "clock_read_s": now_s}])
    if not _agree(ahead_s, behind_s):
        behind_s = _agree_on_time(connection, behind_s, now_s)
    if stream_id is not None:
        _extend_spans(connection, stream_id, status.issued_seq or 0, vehicle_error_s(ahead_s, behind_s))


def _agree_on_time(connection: Connection, behind_s: float, now_s: float) -> float:
    """The centre's error by most of the clocks that are set, its own included. In a tie it stays."""
    recent = vehicles.c.clock_read_s.between(now_s - _RECENT_S, now_s + _RECENT_S)
    readings_s = [0.0, *connection.scalars(select(vehicles.c.clock_ahead_s).where(recent))]
    votes_s = [ahead_s for ahead_s in readings_s if now_s + ahead_s > EARLIEST_DATE_S]
    middle_s: float = median_low(votes_s or [behind_s])
    has_majority = 2 * sum(_agree(ahead_s, middle_s) for ahead_s in votes_s) > len(votes_s)
    if not has_majority or _agree(middle_s, behind_s):
        return behind_s
    behind_s = 0.0 if _agree(middle_s, 0.0) else middle_s
    upsert(connection, counters, [{"name": _CENTRE_BEHIND, "value": round(1000 * behind_s)}])
    # These were measured against a time that has turned out wrong.
    connection.execute(update(streams).where(streams.c.clock.is_not(None)).values(clock=null()))
    return behind_s


def _spans(connection: Connection, stream_id: int) -> list[ClockSpan]:
    stored = connection.scalar(select(streams.c.clock).where(streams.c.id == stream_id))
    return [ClockSpan(*span) for span in stored or ()]


def _extend_spans(connection: Connection, stream_id: int, issued_seq: int, ahead_s: float) -> None:
    spans = _spans(connection, stream_id)
    if spans and _agree(spans[-1].ahead_s, ahead_s) and issued_seq >= spans[-1].last_seq:
        if issued_seq == spans[-1].last_seq:
            return
        spans[-1] = spans[-1]._replace(last_seq=issued_seq)
    else:
        spans.append(ClockSpan(issued_seq, issued_seq, ahead_s))
    connection.execute(update(streams).where(streams.c.id == stream_id).values(clock=spans[-_KEPT_SPANS:]))


def _errors_at(spans: Sequence[ClockSpan], seq: int) -> list[float]:
    """The clock's error when a number was issued. Between two spans it can be that of either."""
    # The newest first, since a restored agent issues its numbers again.
    for index in reversed(range(len(spans))):
        if spans[index].first_seq < seq:
            count = 1 if seq <= spans[index].last_seq else 2
            return [span.ahead_s for span in spans[index : index + count]]
    return [spans[0].ahead_s]


class MessageDating:
    """Finds the error in the times of messages that arrived together. `now_s` is the agreed time.

    A status carries the computer's clock, while measurements are dated by GNSS if there is a receiver.
    So a wrong clock may or may not be in a message's time. Live messages show which, and the vehicle's row
    keeps that for its backlog.
    """

    def __init__(self, connection: Connection, stream_ids: set[int], centre_now_s: float) -> None:
        self._connection, self._behind_s = connection, centre_behind_s(connection)
        self.now_s = centre_now_s + self._behind_s
        query = (
            select(streams.c.id, streams.c.clock, vehicles.c.clock_ahead_s)
            .add_columns(vehicles.c.name, vehicles.c.has_own_time)
            .join(vehicles, vehicles.c.name == streams.c.vehicle)
            .where(among(connection, streams.c.id, stream_ids))
        )
        self._streams = {row.id: row for row in connection.execute(query).all()}
        self._has_own_time = {row.name: bool(row.has_own_time) for row in self._streams.values()}
        self._learnt: set[str] = set()

    def error_s(self, stream_id: int, seq: int, time_s: float) -> float:
        """How far ahead a message's time is."""
        if (stream := self._streams.get(stream_id)) is None:
            return 0.0
        if stream.clock:
            errors_s = _errors_at([ClockSpan(*span) for span in stream.clock], seq)
        else:
            errors_s = [vehicle_error_s(stream.clock_ahead_s, self._behind_s)]
        if not any(errors_s):
            return 0.0
        # Nothing is measured after it arrives. The first of these dates it latest.
        latest_s = self.now_s + CLOCK_TOLERANCE_S
        possible_s = sorted(one for one in {0.0, *errors_s} if EARLIEST_DATE_S < time_s - one <= latest_s)
        if not possible_s:
            return max(errors_s)
        if len(possible_s) == 1 or _agree(time_s - possible_s[0], self.now_s):
            if all(errors_s) and self._has_own_time[stream.name] != (possible_s[0] == 0):
                self._has_own_time[stream.name] = possible_s[0] == 0
                self._learnt.add(stream.name)
            return possible_s[0]
        if self._has_own_time[stream.name] and 0.0 in possible_s:
            return 0.0
        # If the clock changed meanwhile, the later date is the one that cannot hide a defect.
        return next(one for one in possible_s if one in errors_s)

    def save(self) -> None:
        """Keep what the messages showed of their vehicles' source of time."""
        rows = [{"name": name, "has_own_time": self._has_own_time[name]} for name in sorted(self._learnt)]
        upsert(self._connection, vehicles, rows)
