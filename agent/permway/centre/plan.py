"""The tamping plan from the centre's database. `permway.forecast.work` does the working out."""

from dataclasses import replace

import pandas as pd
from sqlalchemy import Connection

from permway.centre import plan_inputs, work_orders
from permway.config.limits import Limits
from permway.config.units import Units
from permway.forecast.planning import unconfirmed
from permway.forecast.work.jobs import judge_works
from permway.forecast.work.monthly import Month, MonthlyReport, monthly_report
from permway.forecast.work.order_page import order_pages
from permway.forecast.work.places import Section, on_the_ground, overlapping_rows
from permway.forecast.work.programme import Programme, Scope, make_programme
from permway.locate.route import Route


def programme(connection: Connection, scope: Scope, route: Route | None) -> Programme:
    """The list and the proposal. Each of their rows also names the planned `order` that touches it."""
    section = scope.section
    forecasts = plan_inputs.forecasts(connection, section, scope.at_s, scope.least_probability)
    listed, works = scope.listed(forecasts), plan_inputs.works(connection, section)
    readings = plan_inputs.readings(connection, section, works, under=listed)
    defects = plan_inputs.track_defects(connection, section)
    ground = plan_inputs.ground(connection, route, listed["track"])
    made = make_programme(scope, listed, judge_works(readings, works), defects, ground)
    if waiting := plan_inputs.unforecast_segments(connection, section):
        made.notes.append(f"The list is not whole yet. Segments that await their forecast: {waiting}.")
    if count := len(unconfirmed(forecasts, listed)):
        made.notes.append(
            f"Segments off the list that read over their limit on the latest pass alone: {count}."
        )
    planned = work_orders.planned(connection, section)
    orders = planned["order"].tolist()

    def with_orders(table: pd.DataFrame) -> pd.DataFrame:
        numbers = [orders[rows[0]] if len(rows) else None for rows in overlapping_rows(table, planned)]
        return table.assign(order=pd.array(numbers, "Int64"))

    proposal = made.proposal and replace(made.proposal, work=with_orders(made.proposal.work))
    return replace(made, sites=with_orders(made.sites), proposal=proposal)


def outcomes(connection: Connection, section: Section, route: Route | None) -> dict[str, pd.DataFrame]:
    """The tables `jobs` and `repeat_sites`."""
    works = plan_inputs.works(connection, section)
    judged = judge_works(plan_inputs.readings(connection, section, works, under=section.cut(works)), works)
    repeats = section.cut(judged.repeats)
    ground = plan_inputs.ground(connection, route, repeats["track"])
    return {"jobs": section.cut(judged.jobs), "repeat_sites": on_the_ground(repeats, ground)}


def monthly(
    connection: Connection, month: Month, section: Section, route: Route | None, limits: Limits
) -> MonthlyReport:
    """The report of a month, which may still be running."""
    works = plan_inputs.works(connection, section)
    readings = plan_inputs.readings(connection, section, works, between_s=(month.before.start_s, month.end_s))
    defects = plan_inputs.track_defects(connection, section, month.start_s)
    ground = plan_inputs.ground(
        connection, route, section.tracks or plan_inputs.plannable_tracks(connection, route)
    )
    return monthly_report(month, section, readings, works=works, defects=defects, route=ground, limits=limits)


def printed(
    connection: Connection, orders: pd.DataFrame, section: Section, now_s: float, units: Units
) -> bytes:
    """The pages of some of the section's orders, with the track as it is now."""
    section = section.narrowed_to(orders)
    segments = plan_inputs.forecasts(connection, section, now_s)
    return order_pages(orders, segments, plan_inputs.track_defects(connection, section), units)
