"""The plan as `permway forecast` makes it. It has no clock, so today is the day of the latest pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from permway.config.units import Units
from permway.errors import InputError
from permway.forecast.histories import Histories
from permway.forecast.plan import Plan
from permway.forecast.table import found_tampings, learnt_seasons_mm
from permway.forecast.work import files
from permway.forecast.work.inputs import read_defects, read_orders
from permway.forecast.work.jobs import judge_works
from permway.forecast.work.monthly import Month, MonthlyReport, monthly_report
from permway.forecast.work.order_page import order_pages
from permway.forecast.work.orders import CANCELLED, done_dates_s, order_states
from permway.forecast.work.pages import monthly_page
from permway.forecast.work.places import STRETCH, Section, on_the_ground, overlapping_rows
from permway.forecast.work.programme import Programme, Scope, make_programme, with_found_work
from permway.forecast.work.proposal import Machine
from permway.forecast.work.readings import Readings, covered
from permway.forecast.work.sites import defect_table
from permway.locate.route import Route
from permway.model.arrays import Bools, Floats
from permway.model.units import SECONDS_PER_DAY
from permway.recording_car import RECORDING_CAR
from permway.tables.rows import spelt_as


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkRequest:
    """`orders` is the work_orders.csv of an earlier run. `month` is by default that of the latest pass."""

    section: Section = field(default_factory=Section)
    machine: Machine | None = None
    month: Month | None = None
    orders: Path | None = None
    csv_style: files.CsvStyle = "comma"


@dataclass(frozen=True, slots=True)
class WorkPlan:
    """All that is written besides the forecasts. The tables are those of the section."""

    request: WorkRequest
    route: Route | None
    programme: Programme
    jobs: pd.DataFrame
    repeats: pd.DataFrame
    orders: pd.DataFrame
    monthly: MonthlyReport
    defects: pd.DataFrame
    # For each row of the forecasts.
    is_repeat_site: Bools


def plan_work(plan: Plan, request: WorkRequest, inputs: Sequence[Path] = ()) -> WorkPlan:
    """`inputs` are those of the forecast, which may also hold alerts."""
    readings, route = _readings(plan.histories, learnt_seasons_mm(plan.model)), plan.request.route
    section = request.section.spelt_as({*plan.forecasts["track"], *(route.by_name if route else ())})
    if section.cut(plan.forecasts).empty:
        raise InputError(f"no segment was measured on {section}")
    records = plan.records
    works = with_found_work(records, found_tampings(plan.histories, plan.model))
    outcomes, known_defects = judge_works(readings, works), read_defects(inputs)
    defects = defect_table([]) if known_defects is None else known_defects
    latest_s = float(readings.time_s.max())
    scope = Scope(
        # After the day of the latest work, which must not count towards the new orders.
        now_s=max(latest_s, records["time_s"].to_numpy(float).max(initial=0.0) + SECONDS_PER_DAY),
        at_s=plan.request.at_s,
        section=section,
        least_probability=plan.request.least_probability,
        join_m=plan.request.join_m,
        machine=request.machine,
    )
    programme = make_programme(scope, scope.listed(plan.forecasts), outcomes, defects, route)
    monthly = monthly_report(
        request.month or Month.holding(latest_s),
        section,
        readings,
        works=works,
        defects=known_defects,
        route=route,
        limits=plan.request.limits,
        line_speed_kmh=plan.request.line_speed_kmh,
    )
    orders = order_states(_orders(plan, request, programme, records), readings, works, route)
    repeats = on_the_ground(section.cut(outcomes.repeats), route)
    is_repeat = np.isin(np.arange(len(plan.forecasts)), covered(plan.forecasts, outcomes.repeats)[1])
    return WorkPlan(
        request, route, programme, section.cut(outcomes.jobs), repeats, orders, monthly, defects, is_repeat
    )


def _readings(histories: Histories, seasons_mm: Floats | None) -> Readings:
    by_car = np.array([name == RECORDING_CAR for name in histories.sources])[histories.source]
    once = np.broadcast_to(1, len(by_car))
    return Readings(
        histories.segments, histories.segment, histories.time_s, histories.sd_mm, once, by_car, seasons_mm
    )


def _orders(plan: Plan, request: WorkRequest, programme: Programme, records: pd.DataFrame) -> pd.DataFrame:
    """The earlier orders, and one for each stretch of the proposal, or else each site, that has none open."""
    wanted = programme.sites
    if programme.proposal:
        wanted = programme.proposal.work.join(wanted.set_index("site")["reason"], on="site")
    new = wanted[[*STRETCH, "limit_date", "reason"]].astype({"track": object})
    new = new.assign(planned_date=programme.scope.now_s, done_date=np.nan, cancelled=False)
    if request.orders is None:
        return new.assign(order=np.arange(len(new)) + 1).reset_index(drop=True)
    earlier = read_orders(request.orders, plan.request.reading)
    earlier["track"], _ = spelt_as(earlier["track"], set(plan.forecasts["track"]))
    earlier["done_date"] = pd.Series(done_dates_s(earlier, records), earlier.index).fillna(
        earlier["done_date"]
    )
    still_open = earlier[earlier["done_date"].isna() & ~earlier["cancelled"]]
    new = new.loc[[not len(rows) for rows in overlapping_rows(new, still_open)]]
    new = new.assign(order=np.arange(len(new)) + 1 + earlier["order"].to_numpy().max(initial=0))
    return pd.concat([earlier, new], ignore_index=True)


def work_files(work: WorkPlan, forecasts: pd.DataFrame, units: Units) -> dict[str, bytes | None]:
    """By file name. None stands for a file that this run does not make."""
    tables = files.programme_tables(work.programme)
    tables |= {"jobs": work.jobs, "repeat_sites": work.repeats, "work_orders": work.orders}
    to_print = work.orders[work.orders["state"] != CANCELLED]
    return {
        "proposal.csv": None,
        "over_limit.csv": None,
        **{f"{name}.csv": files.excel_csv(table, work.request.csv_style) for name, table in tables.items()},
        "tamping_list.xlsx": files.workbook(tables, work.programme),
        "tamping_list.geojson": files.geojson(work.programme.sites, work.route),
        "work_orders.html": order_pages(to_print, forecasts, work.defects, units),
        "monthly_report.html": monthly_page(work.monthly, units).plain_document(),
    }
