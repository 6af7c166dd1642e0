"""Which numbers of each vehicle's stream have arrived: tells duplicates apart, and asks for the gaps."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, select, update

from permway.centre.bulk_rows import add_rows, added_rows
from permway.centre.database import among, count, insert_new, upsert
from permway.centre.schema import digests, receipts, requests, streams, vehicles
from permway.uplink.messages import Request, Resend, Topic

# Inclusive, sorted and apart.
Ranges = list[tuple[int, int]]

# Alerts overtake other messages, so a hole is given this long to fill by itself.
FIRST_WAIT_S = 2.0
# The wait doubles up to this, so that a vehicle that cannot answer is not asked without pause.
_LONGEST_WAIT_S = 900.0
# Bounds the burst that a vehicle's link must carry.
_GAPS_PER_ASK = 50


class Arrival(NamedTuple):
    """A numbered message. It is a repeat only if all three are the same as another's."""

    stream_id: int
    seq: int
    digest: int


def digest_of(payload: bytes) -> int:
    """A hash that fits a 64-bit column."""
    return int.from_bytes(hashlib.sha256(payload).digest()[:8], signed=True)


def merged(*groups: Iterable[Sequence[int]] | None) -> Ranges:
    """The union of ranges, with those that touch joined."""
    result: Ranges = []
    for first, last in sorted(tuple(span) for group in groups for span in group or ()):
        if result and first <= result[-1][1] + 1:
            result[-1] = (result[-1][0], max(last, result[-1][1]))
        elif first <= last:
            result.append((first, last))
    return result


def holes(ranges: Ranges, last_seq: int) -> Ranges:
    """What `ranges` lack of 1 to `last_seq`."""
    edges = zip(
        [0, *(last for _, last in ranges)], [*(first for first, _ in ranges), last_seq + 1], strict=True
    )
    spans = ((before + 1, min(after - 1, last_seq)) for before, after in edges)
    return [(first, last) for first, last in spans if first <= last]


def size(ranges: Iterable[Sequence[int]] | None) -> int:
    """How many numbers the ranges hold."""
    return sum(last - first + 1 for first, last in ranges or ())


def gaps(stream: Row[Any]) -> Ranges:
    """The numbers of a stream that have not arrived, and that its vehicle may still have."""
    return holes(merged(stream.received, stream.gone), stream.last_seq or 0)


def admit(connection: Connection, arrivals: Collection[Arrival], now_s: float) -> set[Arrival]:
    """Record messages as received. Returns those that were not before."""
    if not arrivals:
        return set()
    # Sorted, so that collectors holding the same duplicates wait for each other in one order.
    rows = [arrival._asdict() for arrival in sorted(arrivals)]
    added = {Arrival(*row) for row in added_rows(connection, digests, rows)}
    note_arrived(connection, [(arrival.stream_id, arrival.seq) for arrival in added], now_s)
    return added


def note_arrived(connection: Connection, numbers: Iterable[tuple[int, int]], now_s: float) -> None:
    """Record numbers, each as its stream's id and its seq, that need not be asked for."""
    rows = [{"stream_id": stream_id, "seq": seq, "received_s": now_s} for stream_id, seq in sorted(numbers)]
    add_rows(connection, receipts, rows)


def take_turn(connection: Connection) -> None:
    """Wait for other collectors, before changing the rows of streams or vehicles."""
    count(connection, "ledger_turn")


def note_issued(connection: Connection, stream_id: int, last_seq: int) -> None:
    """A vehicle's word on its highest number, which is how a lost tail shows. Call it after `take_turn`."""
    behind = streams.c.last_seq.is_(None) | (streams.c.last_seq < last_seq)
    connection.execute(
        update(streams).where(streams.c.id == stream_id, behind).values(last_seq=last_seq, unsettled=True)
    )


def note_earlier_issued(connection: Connection, last_seqs: Mapping[int, int]) -> None:
    """The same for the streams of earlier runs, by id. Every status repeats these, so few are news."""
    known = select(streams.c.id, streams.c.last_seq).where(among(connection, streams.c.id, last_seqs))
    for stream_id, last_seq in connection.execute(known).all():
        if last_seqs[stream_id] > (last_seq or 0):
            note_issued(connection, stream_id, last_seqs[stream_id])


def note_gone(connection: Connection, stream_id: int, gone: Ranges) -> None:
    """Record numbers that a vehicle can no longer resend. Call it after `take_turn`."""
    this = streams.c.id == stream_id
    known = connection.scalar(select(streams.c.gone).where(this))
    connection.execute(update(streams).where(this).values(gone=merged(known, gone), unsettled=True))


def ask_soon(connection: Connection, now_s: float, *conditions: ColumnElement[bool]) -> None:
    """Stop backing off, because a link is back."""
    take_turn(connection)
    waiting = update(streams).where(streams.c.ask_s > now_s + FIRST_WAIT_S, *conditions)
    connection.execute(waiting.values(ask_s=now_s + FIRST_WAIT_S, ask_wait_s=FIRST_WAIT_S))


def settle(connection: Connection, now_s: float) -> None:
    """Move receipts into their streams' ranges, and start the wait for each new gap."""
    take_turn(connection)
    arrived: dict[int, Ranges] = defaultdict(list)
    latest_s: dict[int, float] = {}
    for stream_id, seq, received_s in connection.execute(delete(receipts).returning(*receipts.c)):
        arrived[stream_id].append((seq, seq))
        latest_s[stream_id] = max(received_s, latest_s.get(stream_id, 0.0))
    changes, contact_s = [], {}
    for stream in connection.execute(
        select(streams).where(among(connection, streams.c.id, arrived) | streams.c.unsettled)
    ):
        received = merged(stream.received, arrived.get(stream.id))
        last_seq = max(stream.last_seq or 0, received[-1][1] if received else 0)
        missing = holes(merged(received, stream.gone), last_seq)
        missing_seq = missing[0][0] if missing else None
        ask_s, wait_s = stream.ask_s, stream.ask_wait_s
        if missing_seq != stream.missing_seq:
            ask_s, wait_s = (now_s + FIRST_WAIT_S if missing else None), FIRST_WAIT_S
        numbers = {"received": received, "last_seq": last_seq, "missing_seq": missing_seq}
        changes.append(
            {"key": stream.id, "ask_s": ask_s, "ask_wait_s": wait_s, "unsettled": False, **numbers}
        )
        if stream.id in latest_s:
            contact_s[stream.vehicle] = latest_s[stream.id]
    if changes:
        connection.execute(update(streams).where(streams.c.id == bindparam("key")), changes)
    upsert(connection, vehicles, [{"name": name, "contact_s": contact_s[name]} for name in sorted(contact_s)])


def ask_for_gaps(connection: Connection, now_s: float) -> None:
    """Queue a resend request for the gaps that did not fill by themselves. Call it after `settle`."""
    due = (
        select(streams, vehicles.c.status)
        .outerjoin(vehicles, vehicles.c.name == streams.c.vehicle)
        .where(streams.c.ask_s <= now_s)
    )
    for stream in connection.execute(due).all():
        if stream.status is None or stream.status["online"]:
            for first, last in gaps(stream)[:_GAPS_PER_ASK]:
                resend = Resend(stream=stream.stream, first_seq=first, last_seq=last)
                queue_request(connection, stream.vehicle, resend=resend)
        wait_s = min(2 * stream.ask_wait_s, _LONGEST_WAIT_S)
        later = update(streams).values(ask_s=now_s + wait_s, ask_wait_s=wait_s)
        connection.execute(later.where(streams.c.id == stream.id))


def queue_request(connection: Connection, vehicle: str, resend: Resend) -> None:
    """Leave a request to a vehicle for a collector to publish."""
    request = Request(request_id=secrets.token_hex(6), resend=resend)
    insert_new(connection, requests, [{"topic": Topic.REQUESTS.of(vehicle), "payload": request.encode()}])


def take_requests(connection: Connection) -> list[tuple[str, bytes]]:
    """Remove the waiting requests, and return each as its topic and payload."""
    taken = delete(requests).returning(requests.c.topic, requests.c.payload)
    return [(topic, payload) for topic, payload in connection.execute(taken)]
