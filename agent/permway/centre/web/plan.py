"""The API of the tamping plan and its work orders. docs/plan.md describes it."""

import math
import time
from datetime import UTC, date, datetime
from typing import Annotated, Literal

import pandas as pd
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import Field

from permway.centre import plan, plan_inputs, work_orders
from permway.centre.web.changes import Body, Chainage, Needed, Text, Time, acting
from permway.centre.web.context import Reading, SignedInOperator, TheCentre, reply, viewer
from permway.centre.web.views import RowId
from permway.errors import InputError
from permway.forecast.outlook import HORIZON_YEARS
from permway.forecast.work import files
from permway.forecast.work.monthly import Month
from permway.forecast.work.order_page import LONGEST_NOTE
from permway.forecast.work.orders import PLANNED
from permway.forecast.work.pages import monthly_page
from permway.forecast.work.places import Section
from permway.forecast.work.programme import Scope
from permway.forecast.work.proposal import Machine
from permway.model.units import SECONDS_PER_DAY, SECONDS_PER_YEAR

router = APIRouter(prefix="/api", dependencies=[Depends(viewer)])

# About the time that it takes to book a machine and a possession.
_USUAL_HORIZON_DAYS = 180
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def _epoch_s(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


def _section(
    centre: TheCentre,
    connection: Reading,
    track: Annotated[list[str] | None, Query()] = None,
    start_m: Annotated[float | None, Query(ge=-1e8, le=1e8)] = None,
    end_m: Annotated[float | None, Query(ge=-1e8, le=1e8)] = None,
) -> Section:
    section = Section(
        tuple(track or ()), -math.inf if start_m is None else start_m, math.inf if end_m is None else end_m
    )
    return section.spelt_as(plan_inputs.plannable_tracks(connection, centre.route))


TheSection = Annotated[Section, Depends(_section)]


def _scope(
    section: TheSection,
    at: date | None = None,
    probability: Annotated[float, Query(ge=0, le=1)] = 0.1,
    join_m: Annotated[float, Query(ge=0, le=1e6)] = 0.0,
    metres_per_shift: Annotated[float | None, Query(ge=1, le=1e6)] = None,
    shifts: Annotated[int | None, Query(ge=1, le=10**6)] = None,
) -> Scope:
    now_s = time.time()
    today_s = now_s - now_s % SECONDS_PER_DAY
    at_s = _epoch_s(at) if at else today_s + _USUAL_HORIZON_DAYS * SECONDS_PER_DAY
    if not today_s <= at_s <= now_s + HORIZON_YEARS * SECONDS_PER_YEAR:
        raise InputError(f"at: must be within the next {HORIZON_YEARS:g} years")
    if (metres_per_shift is None) != (shifts is None):
        raise InputError("a proposal needs both the metres per shift and the shifts")
    machine = Machine(metres_per_shift, shifts) if metres_per_shift and shifts else None
    # Today means now: this morning's passes count.
    return Scope(
        now_s=now_s,
        at_s=max(at_s, now_s),
        section=section,
        least_probability=probability,
        join_m=join_m,
        machine=machine,
    )


TheScope = Annotated[Scope, Depends(_scope)]


def _rows(tables: dict[str, pd.DataFrame]) -> dict[str, object]:
    return {name: files.plain_rows(table) for name, table in tables.items()}


def _download(content: bytes, name: str, media_type: str) -> Response:
    return Response(
        content, media_type=media_type, headers={"content-disposition": f'attachment; filename="{name}"'}
    )


@router.get("/plan/tracks")
def list_tracks(centre: TheCentre, connection: Reading) -> Response:
    """The tracks that a section may name."""
    return reply({"tracks": sorted(plan_inputs.plannable_tracks(connection, centre.route))})


@router.get("/plan")
def show_plan(centre: TheCentre, connection: Reading, scope: TheScope) -> Response:
    """The whole tamping list and, for a machine, the proposal and the track that is over its limit."""
    programme = plan.programme(connection, scope, centre.route)
    return reply(_rows(files.programme_tables(programme)) | {"notes": programme.notes})


@router.get("/plan/jobs")
def list_jobs(centre: TheCentre, connection: Reading, section: TheSection) -> Response:
    """What each job did, newest first, and the repeat sites."""
    return reply(_rows(plan.outcomes(connection, section, centre.route)))


@router.get("/plan/{name}.csv")
def export_csv(
    centre: TheCentre,
    connection: Reading,
    scope: TheScope,
    name: Literal["tamping_list", "proposal", "over_limit", "jobs", "repeat_sites", "work_orders"],
    style: files.CsvStyle = "comma",
) -> Response:
    """One table, as Excel opens it."""
    if name == "work_orders":
        table = work_orders.listed(connection, scope.section, centre.route)
    elif name in ("jobs", "repeat_sites"):
        table = plan.outcomes(connection, scope.section, centre.route)[name]
    elif name == "tamping_list" or scope.machine:
        table = files.programme_tables(plan.programme(connection, scope, centre.route))[name]
    else:
        raise InputError("a proposal needs the metres per shift and the shifts")
    return _download(files.excel_csv(table, style), f"{name}.csv", "text/csv")


@router.get("/plan/tamping_list.xlsx")
def export_workbook(centre: TheCentre, connection: Reading, scope: TheScope) -> Response:
    """The list and the proposal."""
    programme = plan.programme(connection, scope, centre.route)
    return _download(files.workbook(files.programme_tables(programme), programme), "tamping_list.xlsx", _XLSX)


@router.get("/plan/tamping_list.geojson")
def export_geojson(centre: TheCentre, connection: Reading, scope: TheScope) -> Response:
    """A line for each site."""
    sites = plan.programme(connection, scope, centre.route).sites
    content = files.geojson(sites, plan_inputs.ground(connection, centre.route, sites["track"]))
    return _download(content, "tamping_list.geojson", "application/geo+json")


@router.get("/plan/monthly_report.html")
def show_month(
    centre: TheCentre, connection: Reading, section: TheSection, month: str | None = None
) -> Response:
    """A page that can be printed or saved. The month is by default the last whole one."""
    chosen = Month.named(month) if month else Month.holding(time.time()).before
    if chosen.start_s > time.time():
        raise InputError(f"month {chosen.name}: it has not begun")
    report = plan.monthly(connection, chosen, section, centre.route, centre.config.limits)
    return HTMLResponse(monthly_page(report, centre.config.units).plain_document())


class NewOrder(Body):
    """A stretch to be tamped, with the list's due date and reason."""

    track: Needed
    start_m: Chainage
    end_m: Chainage
    limit_date: date | None = None
    reason: Text = ""
    note: Annotated[Text, Field(max_length=LONGEST_NOTE)] = ""


class Done(Body):
    """When the work was done, by default now."""

    date: Time | None = None


class Cancellation(Body):
    """Why an order is given up."""

    text: Text = ""


_NOW, _NO_TEXT = Done(), Cancellation()


def _order(centre: TheCentre, number: int) -> Response:
    with centre.database.read() as connection:
        section = work_orders.section_of(connection, number)
        return reply(files.plain_rows(work_orders.listed(connection, section, centre.route, number))[0])


@router.get("/work-orders")
def list_orders(centre: TheCentre, connection: Reading, section: TheSection) -> Response:
    """The section's orders, newest first."""
    return reply(_rows({"work_orders": work_orders.listed(connection, section, centre.route)}))


@router.get("/work-orders.html")
def print_planned(centre: TheCentre, connection: Reading, section: TheSection) -> Response:
    """A page for each order that is still to be done."""
    orders = work_orders.listed(connection, section, centre.route)[::-1]
    return HTMLResponse(
        plan.printed(
            connection, orders[orders["state"] == PLANNED], section, time.time(), centre.config.units
        )
    )


@router.get("/work-orders/{number}.html")
def print_order(centre: TheCentre, connection: Reading, number: RowId) -> Response:
    """One order on one A4 page."""
    section = work_orders.section_of(connection, number)
    order = work_orders.listed(connection, section, centre.route, number)
    return HTMLResponse(plan.printed(connection, order, section, time.time(), centre.config.units))


@router.get("/work-orders/{number}")
def show_order(centre: TheCentre, number: RowId) -> Response:
    """One order, with its state."""
    return _order(centre, number)


@router.post("/work-orders")
def issue_order(centre: TheCentre, user: SignedInOperator, body: NewOrder) -> Response:
    """Plan work on a stretch that no planned order touches."""
    stretch = Section((body.track,), body.start_m, body.end_m)
    due_s = _epoch_s(body.limit_date) if body.limit_date else None
    with acting(centre, user) as operator:
        number = work_orders.issue(operator, stretch, reason=body.reason, note=body.note, due_s=due_s)
    return _order(centre, number)


@router.post("/work-orders/{number}/done")
def mark_done(centre: TheCentre, user: SignedInOperator, number: RowId, body: Done = _NOW) -> Response:
    """Record the work. Later passes then verify it."""
    with acting(centre, user) as operator:
        work_orders.mark_done(operator, number, body.date.timestamp() if body.date else operator.now_s)
    return _order(centre, number)


@router.post("/work-orders/{number}/cancel")
def cancel_order(
    centre: TheCentre, user: SignedInOperator, number: RowId, body: Cancellation = _NO_TEXT
) -> Response:
    """Give up a planned order."""
    with acting(centre, user) as operator:
        work_orders.cancel(operator, number, body.text)
    return _order(centre, number)
