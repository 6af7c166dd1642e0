"""Work orders. Only the order is stored: its state follows from the records of work and the passes."""

from typing import Any

import pandas as pd
from sqlalchemy import BigInteger, Column, Connection, Double, Integer, Table, Text, insert, select, update

from permway.centre import plan_inputs
from permway.centre.actions import ConflictError, NotFoundError, Operator
from permway.centre.network import track_names
from permway.centre.schema import metadata
from permway.centre.work_records import Work, lock_records
from permway.errors import InputError
from permway.forecast.work.orders import done_dates_s, order_states
from permway.forecast.work.places import Section
from permway.locate.route import Route
from permway.model.places import format_stretch

work_orders = Table(
    "work_orders",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("track", "planned_by", "reason", "note")),
    *(Column(name, Double, nullable=False) for name in ("start_m", "end_m", "planned_s")),
    # When the site was due as the order was written, and when the order was cancelled.
    *(Column(name, Double) for name in ("due_s", "cancelled_s")),
    # The record that was made when the order was marked as done.
    Column("maintenance_id", BigInteger),
)


def _stored(connection: Connection, section: Section, number: int | None = None) -> pd.DataFrame:
    """Newest first, with the `done_date`. An order whose record was withdrawn is no longer done."""
    own = work_orders.c
    query = (
        select(own.id.label("order"), own.track, own.start_m, own.end_m, own.planned_by, own.reason, own.note)
        .add_columns(own.planned_s.label("planned_date"), own.due_s.label("limit_date"), own.maintenance_id)
        .add_columns(own.cancelled_s.is_not(None).label("cancelled"))
        .where(*plan_inputs.within(section, own.track), *([] if number is None else [own.id == number]))
    )
    orders = section.cut(plan_inputs.frame(connection, query.order_by(own.id.desc())))
    records = plan_inputs.records(connection, section)
    done_s = (
        orders["maintenance_id"].map(dict(zip(records["id"], records["time_s"], strict=True))).astype(float)
    )
    # Work that was imported, or recorded by hand, does an order too.
    unmarked = orders[done_s.isna() & ~orders["cancelled"].astype(bool)]
    done_s[unmarked.index] = done_dates_s(unmarked, records)
    return orders.drop(columns="maintenance_id").assign(done_date=done_s)


def planned(connection: Connection, section: Section, number: int | None = None) -> pd.DataFrame:
    """The orders that are still to be done."""
    orders = _stored(connection, section, number)
    return orders[orders["done_date"].isna() & ~orders["cancelled"].astype(bool)]


def listed(
    connection: Connection, section: Section, route: Route | None, number: int | None = None
) -> pd.DataFrame:
    """The section's orders, or one, with their states and results."""
    orders = _stored(connection, section, number)
    section = section.narrowed_to(orders)
    works = plan_inputs.works(connection, section)
    readings = plan_inputs.readings(connection, section, works, under=orders[orders["done_date"].notna()])
    return order_states(orders, readings, works, plan_inputs.ground(connection, route, orders["track"]))


def section_of(connection: Connection, number: int) -> Section:
    """The stretch of one order."""
    if (order := connection.execute(select(work_orders).where(work_orders.c.id == number)).first()) is None:
        raise NotFoundError(f"there is no work order {number}")
    return Section((order.track,), order.start_m, order.end_m)


def _described(number: int, stretch: Section) -> str:
    return f"Order {number}: {stretch.tracks[0]}, {format_stretch(stretch.start_m, stretch.end_m)}"


def issue(operator: Operator, stretch: Section, *, reason: str, note: str, due_s: float | None) -> int:
    """Write an order for a stretch of one track, and return its number."""
    connection, (track,) = operator.connection, stretch.tracks
    lock_records(connection)
    if track not in track_names(connection):
        raise InputError(f"track: no train has measured {track}")
    if len(others := planned(connection, stretch)):
        raise ConflictError(f"work order {others['order'].iloc[0]} is already planned there")
    values: dict[str, Any] = {"track": track, "start_m": stretch.start_m, "end_m": stretch.end_m}
    values |= {"planned_s": operator.now_s, "planned_by": operator.name}
    values |= {"reason": reason, "note": note, "due_s": due_s}
    number: int = connection.execute(insert(work_orders).returning(work_orders.c.id), values).scalar_one()
    operator.note("planned work", _described(number, stretch))
    return number


def _still_planned(operator: Operator, number: int) -> Section:
    lock_records(operator.connection)
    stretch = section_of(operator.connection, number)
    if planned(operator.connection, stretch, number).empty:
        raise ConflictError(f"work order {number} is already done or cancelled")
    return stretch


def mark_done(operator: Operator, number: int, time_s: float) -> None:
    """Record the tamping, which restarts the trends of its segments."""
    stretch = _still_planned(operator, number)
    operator.note("marked work as done", _described(number, stretch))
    record = operator.record_maintenance(Work(stretch.tracks[0], stretch.start_m, stretch.end_m, time_s))
    operator.connection.execute(
        update(work_orders).where(work_orders.c.id == number), {"maintenance_id": record}
    )


def cancel(operator: Operator, number: int, text: str) -> None:
    """Give up an order that is not done. It stays on the list."""
    stretch = _still_planned(operator, number)
    change = update(work_orders).where(work_orders.c.id == number)
    operator.connection.execute(change, {"cancelled_s": operator.now_s})
    operator.note("cancelled work", ". ".join(filter(None, (_described(number, stretch), text))))
