"""`permway forecast`."""

import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from permway.cli.options import Estimates, Out, listed_numbers, number
from permway.cli.progress import progress_bar
from permway.cli.reading import Flags, table_options, takes_table_options
from permway.errors import InputError, require_extra

Over = Literal["time", "tonnage"]
# About this share of the time goes by before the plan is written.
_FORECAST_SHARE = 0.8
CsvStyle = Literal["comma", "semicolon"]


def register(app: typer.Typer) -> None:
    """Add the `forecast` command."""
    app.command()(forecast)


@takes_table_options
def forecast(
    tables: Annotated[
        list[Path],
        typer.Argument(
            metavar="TABLE...",
            help="track, start_m, date, sd_mm; or a segments.csv, or an output or state folder.",
        ),
    ],
    at: Annotated[str, typer.Option(metavar="DATE", help="The date to forecast for, e.g. 2027-06-01.")],
    out: Out,
    model: Annotated[
        str, typer.Option(help="auto, linear, markov, kriging, kalman or kalman-paper.")
    ] = "auto",
    limit_mm: Annotated[float | None, number("One limit for all segments.")] = None,
    line_speed_kmh: Annotated[float | None, number("Sets the limit where the table has none.")] = None,
    config: Annotated[Path | None, typer.Option(help="Take limits and line speed from this file.")] = None,
    over: Annotated[Over, typer.Option(help="Tonnage needs the accumulated column tonnage_mgt.")] = "time",
    mgt_per_year: Annotated[float | None, number("Traffic to come. Default: as in the last year.")] = None,
    tamping: Annotated[Path | None, typer.Option(help="Records of track, start_m, end_m, date.")] = None,
    include_estimates: Estimates = False,
    probability: Annotated[float, number("List segments with at least this chance.", 0, 1)] = 0.1,
    join_m: Annotated[float, number("Join listed segments across gaps up to this long.", 0)] = 0.0,
    route: Annotated[
        Path | None, typer.Option(help="Gives posts, coordinates, assets and line speeds.")
    ] = None,
    track: Annotated[list[str] | None, typer.Option(help="Plan for this track only. Repeatable.")] = None,
    from_m: Annotated[float | None, number("Plan from this chainage on.", -1e8)] = None,
    to_m: Annotated[float | None, number("Plan up to this chainage.", -1e8)] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="PLACE", help="As --from-m, but such as '12m 34ch'.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="PLACE", help="As --to-m, but such as 'km 12+300'.")
    ] = None,
    metres_per_shift: Annotated[float | None, number("What the machine tamps in a shift.", 1, 1e6)] = None,
    shifts: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="Shifts available before the date.")
    ] = None,
    orders: Annotated[
        Path | None, typer.Option(help="Carry on the work_orders.csv of an earlier run.")
    ] = None,
    month: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM", help="For the monthly report. Default: that of the latest pass."),
    ] = None,
    csv_style: Annotated[
        CsvStyle, typer.Option(help="semicolon suits an Excel that uses decimal commas.")
    ] = "comma",
    markov_bounds: Annotated[
        str, typer.Option(metavar="MM,MM,MM", help="Between the states.")
    ] = "0.9,1.8,2.7",
    markov_step_days: Annotated[float, number("The Markov chain's step.")] = 28.0,
    kalman_step_days: Annotated[float, number("The fixed step of kalman-paper.")] = 1.5,
    backtest: Annotated[bool, typer.Option(help="Rank all models on these passes.")] = True,
    charts: Annotated[int, typer.Option(min=1, help="Chart this many segments in the report.")] = 1000,
    *,
    reading: Flags,
) -> None:
    """Forecast degradation, and plan the tamping of what will pass its limit."""
    require_extra("forecast", "pandas")
    from permway.config.file import load_config
    from permway.config.settings import Settings
    from permway.forecast.models import ModelSettings
    from permway.forecast.output import summary, write_plan
    from permway.forecast.plan import PlanRequest, make_plan
    from permway.forecast.two_cores import on_two_cores
    from permway.forecast.work.from_forecast import WorkRequest, plan_work
    from permway.forecast.work.monthly import Month
    from permway.forecast.work.places import Section
    from permway.forecast.work.proposal import Machine
    from permway.model.places import parse_place
    from permway.sources.route_file import load_route

    try:
        date = datetime.fromisoformat(at)
    except ValueError:
        raise InputError(f"--at {at}: write the date as year-month-day, such as 2027-06-01") from None
    bounds_mm = listed_numbers("--markov-bounds", [markov_bounds])
    settings = load_config(config) if config else Settings()
    if (metres_per_shift is None) != (shifts is None):
        raise InputError("a proposal needs both --metres-per-shift and --shifts")
    try:
        from_m = parse_place(start, settings.units.places) if start else from_m
        to_m = parse_place(end, settings.units.places) if end else to_m
    except ValueError as error:
        raise InputError(f"--from and --to: {error}") from None
    work_request = WorkRequest(
        section=Section(
            tuple(track or ()), -math.inf if from_m is None else from_m, math.inf if to_m is None else to_m
        ),
        machine=Machine(metres_per_shift, shifts) if metres_per_shift and shifts else None,
        month=Month.named(month) if month else None,
        orders=orders,
        csv_style=csv_style,
    )
    request = PlanRequest(
        at_s=date.replace(tzinfo=date.tzinfo or UTC).timestamp(),
        model=model,
        settings=ModelSettings(bounds_mm, markov_step_days, kalman_step_days),
        limit_mm=limit_mm,
        line_speed_kmh=line_speed_kmh or settings.line_speed_kmh,
        limits=settings.limits,
        units=settings.units,
        route=load_route(route) if route else None,
        over_tonnage=over == "tonnage" or mgt_per_year is not None,
        mgt_per_year=mgt_per_year,
        tamping=tamping,
        include_estimates=include_estimates,
        least_probability=probability,
        join_m=join_m,
        backtest=backtest,
        reading=table_options({"places": settings.units.places, **reading}),
    )
    with progress_bar("Reading the passes") as progress:
        plan = make_plan(
            tables, request, lambda step, share: progress(step, _FORECAST_SHARE * share), on_two_cores
        )
        progress("Writing the plan and the report", _FORECAST_SHARE)
        work = plan_work(plan, work_request, tables)
        write_plan(plan, work, out, charts, [*tables, tamping, route, orders])
    typer.echo("\n".join([*summary(plan, work), f"Report: {out / 'report.html'}"]))
