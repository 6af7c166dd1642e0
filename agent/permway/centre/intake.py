"""Commits what the broker delivered, many messages to a transaction. What cannot be used is set aside."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, delete, func, select
from sqlalchemy.exc import InterfaceError, OperationalError

from permway.centre import ledger, results, schema
from permway.centre.database import (
    Database,
    cause,
    count,
    execute_plainly,
    insert,
    insert_new,
    lock_defects,
    upsert,
)
from permway.centre.merging import file_report, is_usable_time
from permway.centre.review import review
from permway.config.limits import Limits
from permway.config.settings import VehicleId
from permway.uplink import messages
from permway.uplink.messages import Alert, Batch, Message, Numbered, Reply, Trace, VehicleStatus

log = logging.getLogger(__name__)

# The database is away or busy. That is no fault of a message, so the broker must keep it.
UNAVAILABLE = (OperationalError, InterfaceError)
REFUSALS = ("malformed", "oversized", "unknown_version", "misdated")
# An alert is shown whole on every page, so it gets far less room than a batch.
MAX_ALERT_BYTES = 32_000
_KEPT_REFUSALS, _KEPT_BYTES = 1000, 4096
_vehicle_id = TypeAdapter[str](VehicleId)


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    # The broker's stored copy of a status, which says nothing about contact now.
    retained: bool = False


class _Results(Batch):
    """A batch without the checking of what the centre does not keep, which is half of its cost."""

    states: Any = None
    comfort: Any = None


class Refusal(NamedTuple):
    delivery: Delivery
    reason: str
    detail: str


@dataclass(slots=True)
class _Item:
    delivery: Delivery
    vehicle: str
    message: Message
    passes: list[results.Row] = field(default_factory=list)


def _parse(delivery: Delivery) -> _Item | Refusal:
    try:
        vehicle, topic = messages.split_topic(delivery.topic)
        kind = messages.MESSAGE_TYPES[topic]
        most = MAX_ALERT_BYTES if kind in (Alert, VehicleStatus) else messages.MAX_PAYLOAD_BYTES
        if len(delivery.payload) > most:
            return Refusal(delivery, "oversized", f"{len(delivery.payload)} bytes, over the limit of {most}")
        message = (_Results if kind is Batch else kind).decode(delivery.payload)
        if getattr(message, "vehicle", vehicle) != _vehicle_id.validate_python(vehicle):
            # The broker checks who may write to a topic. Nobody checks the payload.
            message = message.model_copy(update={"vehicle": vehicle})
        if isinstance(message, Numbered) and not {"stream", "seq"} <= message.model_fields_set:
            raise ValueError("it lacks its stream or seq")
        item = _Item(delivery, vehicle, message)
        if isinstance(message, Batch):
            item.passes = [results.pass_row(vehicle, result) for result in message.segments]
        return item
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        reason = "unknown_version" if problem["loc"] == ("schema",) else "malformed"
        return Refusal(
            delivery, reason, f"{'.'.join(map(str, problem['loc'])) or 'message'}: {problem['msg']}"
        )
    except (ValueError, TypeError) as error:
        return Refusal(delivery, "malformed", str(error) or type(error).__name__)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f]", " ", text[:300])


class Intake:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits

    def take(self, deliveries: Sequence[Delivery], now_s: float) -> None:
        """Once this returns, every delivery is dealt with for good and may be acknowledged."""
        # An empty retained message is how an operator removes a scrapped vehicle from the broker.
        wanted = [one for one in deliveries if one.payload or not one.topic.endswith("/status")]
        try:
            self._commit(list(map(_parse, wanted)), now_s)
        except UNAVAILABLE:
            raise
        except Exception as error:
            # One message that the database cannot hold must not block the fleet's behind it.
            if len(wanted) == 1:
                log.warning("set aside a message on %s: %s", _printable(wanted[0].topic), cause(error))
                self._commit([Refusal(wanted[0], "malformed", cause(error))], now_s)
            else:
                self.take(wanted[: len(wanted) // 2], now_s)
                self.take(wanted[len(wanted) // 2 :], now_s)

    def _commit(self, parsed: list[_Item | Refusal], now_s: float) -> None:
        items = [item for item in parsed if isinstance(item, _Item)]
        refusals = [item for item in parsed if isinstance(item, Refusal)]
        keys = [(item.vehicle, getattr(item.message, "stream", None)) for item in items]
        stream_ids = self._database.ids(
            schema.streams, ("vehicle", "stream"), [key for key in keys if key[1]]
        )
        segment_ids = results.segment_ids(self._database, (row for item in items for row in item.passes))
        numbered: dict[ledger.Number, _Item] = {}
        tally = Counter[str]()
        for item, key in zip(items, keys, strict=True):
            if isinstance(item.message, Numbered):
                numbered.setdefault((stream_ids[key], item.message.seq), item)
                tally["duplicates"] += 1
        with self._database.write() as connection:
            fresh = ledger.admit(connection, numbered, now_s)
            tally["duplicates"] -= len(fresh)
            new = [item for number, item in numbered.items() if number in fresh]
            tally.update(f"messages_{item.message.topic}" for item in new)
            on_trial = set(connection.scalars(_ON_TRIAL))
            on_trial |= {item.vehicle for item in items if _says_commissioning(item.message)}
            refusals += _store_results(connection, new, on_trial, segment_ids, now_s)
            tally["segment_results"] = sum(len(item.passes) for item in new)
            # From here on, collectors take turns.
            for item, key in zip(items, keys, strict=True):
                if isinstance(item.message, VehicleStatus):
                    _take_status(connection, item.message, stream_ids.get(key), item.delivery.retained, now_s)
                elif isinstance(item.message, Reply) and item.message.gone and key[1]:
                    ledger.note_gone(connection, stream_ids[key], item.message.gone)
            tally.update(f"set_aside_{refusal.reason}" for refusal in refusals)
            _set_aside(connection, refusals, now_s)
            if alerts := [item.message for item in new if isinstance(item.message, Alert)]:
                lock_defects(connection)
            for alert in alerts:
                defect_id = file_report(
                    connection, alert, alert.commissioning or alert.vehicle in on_trial, now_s
                )
                review(connection, [defect_id], self._limits, now_s)
            for name, amount in sorted((+tally).items()):
                count(connection, name, amount)


_TRIAL = {"trial": True, "trusted": False}
_ON_TRIAL = select(schema.vehicles.c.name).where(
    schema.vehicles.c.commissioning | schema.vehicles.c.says_commissioning
)


def _says_commissioning(message: Message) -> bool:
    return isinstance(message, VehicleStatus) and message.commissioning


def _store_results(
    connection: Connection,
    items: list[_Item],
    on_trial: set[str],
    segment_ids: Mapping[tuple[Any, ...], int],
    now_s: float,
) -> list[Refusal]:
    pass_rows: list[results.Row] = []
    ride_rows, refusals = [], []
    for item in items:
        if isinstance(message := item.message, Trace):
            insert_new(connection, schema.traces, [_trace_row(message, item.delivery, now_s)])
        elif isinstance(message, Batch) and not _has_usable_times(message, now_s):
            refusals.append(Refusal(item.delivery, "misdated", "the vehicle's clock is unset or ahead"))
        elif isinstance(message, Batch):
            trial = message.commissioning or item.vehicle in on_trial
            pass_rows += [row | _TRIAL for row in item.passes] if trial else item.passes
            ride_rows += [results.ride_row(item.vehicle, section) for section in message.ride]
    results.store_passes(connection, pass_rows, segment_ids)
    execute_plainly(connection, insert(connection, schema.rides).on_conflict_do_nothing(), ride_rows)
    return refusals


def _has_usable_times(batch: Batch, now_s: float) -> bool:
    times_s = [*(result.time_s for result in batch.segments), *(section.time_s for section in batch.ride)]
    return batch.dated and all(is_usable_time(time_s, now_s) for time_s in times_s)


def _trace_row(trace: Trace, delivery: Delivery, now_s: float) -> results.Row:
    last_m = trace.start_m + trace.step_m * max(map(len, trace.columns.values()), default=0)
    start_m, end_m = sorted((trace.start_m, last_m))
    names = {"vehicle": trace.vehicle, "track": trace.track, "alert_id": trace.alert_id}
    return names | {"start_m": start_m, "end_m": end_m, "time_s": now_s, "payload": delivery.payload}


def _take_status(
    connection: Connection, status: VehicleStatus, stream_id: int | None, retained: bool, now_s: float
) -> None:
    if stream_id is not None:
        ledger.note_issued(connection, stream_id, max(status.issued_seq or 0, status.last_seq or 0))
    vehicles = schema.vehicles
    before = connection.execute(select(vehicles).where(vehicles.c.name == status.vehicle)).first()
    known = (before and before.status) or {}
    row: results.Row = {"name": status.vehicle}
    if status.online or status.time is not None:
        row |= {"status": status.model_dump(mode="json"), "says_commissioning": status.commissioning}
        if not retained:
            row["contact_s"] = now_s
        elif status.time is not None and not (before and before.contact_s):
            row["contact_s"] = min(status.time.timestamp(), now_s)
    else:
        # A last will has no figures, so the last known ones are kept.
        row["status"] = (known or status.model_dump(mode="json")) | {"online": False, "health": "offline"}
    if status.online and not known.get("online"):
        ledger.ask_soon(connection, now_s, schema.streams.c.vehicle == status.vehicle)
    upsert(connection, vehicles, [row])


def _set_aside(connection: Connection, refusals: list[Refusal], now_s: float) -> None:
    if not refusals:
        return
    table = schema.set_aside
    rows = [
        {"received_s": now_s, "topic": _printable(delivery.topic), "payload": delivery.payload[:_KEPT_BYTES]}
        | {"reason": reason, "detail": _printable(detail)}
        for delivery, reason, detail in refusals
    ]
    insert_new(connection, table, rows)
    newest = select(func.max(table.c.id)).scalar_subquery()
    connection.execute(delete(table).where(table.c.id <= newest - _KEPT_REFUSALS))
