"""Writes a plan as CSV files and one report."""

from pathlib import Path

import numpy as np
import pandas as pd

from permway.forecast import charts
from permway.forecast.outlook import HORIZON_YEARS
from permway.forecast.plan import Plan
from permway.forecast.planning import LIMIT_DATES, by_urgency, unconfirmed
from permway.report.page import Badge, Page
from permway.tables.writing import write_csv

MOST_ROWS, MOST_TRACKS = 500, 12
_DATES = ("date", *LIMIT_DATES, "last_pass", "last_maintenance")
# Column: heading and format.
_SHOWN = {
    "rank": ("Rank", ".0f"),
    "site": ("Site", "d"),
    "track": ("Track", ""),
    "model": ("Model", ""),
    "start_m": ("From, m", ",.0f"),
    "end_m": ("To, m", ",.0f"),
    "segments": ("Segments", "d"),
    "limit_date": ("Limit date", ""),
    "limit_earliest": ("Earliest", ""),
    "limit_latest": ("Latest", ""),
    "p_over_limit": ("Chance", ".0%"),
    "last_pass": ("Latest pass", ""),
    "last_sd_mm": ("It read, mm", ".2f"),
    "sd_mm": ("Forecast, mm", ".2f"),
    "worst_sd_mm": ("Worst forecast, mm", ".2f"),
    "limit_mm": ("Limit, mm", ".2f"),
    "mae_mm": ("Mean absolute error, mm", ".3f"),
    "rmse_mm": ("RMSE, mm", ".3f"),
    "bias_mm": ("Bias, mm", "+.3f"),
    "forecasts": ("Forecasts", ".0f"),
    "days_ahead": ("Days ahead", ".0f"),
    "note": ("Note", ""),
}


def write_plan(plan: Plan, folder: Path, most_charts: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"forecast": plan.forecasts, "maintenance": plan.listed, "work_sites": plan.sites}
    for name, table in (tables | {"backtest": plan.ranking}).items():
        if table is None:
            # An earlier run's ranking must not pass for this one's.
            (folder / f"{name}.csv").unlink(missing_ok=True)
        else:
            write_csv(folder / f"{name}.csv", table.columns, _readable(table).itertuples(index=False))
    _report(plan, most_charts).write(folder / "report.html")


def summary(plan: Plan) -> list[str]:
    lines = [
        f"{len(plan.listed)} of {len(plan.forecasts)} segments may pass their limit by {_day(plan)}, "
        f"in {len(plan.sites)} work sites ({plan.request.model})."
    ]
    if count := len(unconfirmed(plan.forecasts, plan.listed)):
        lines.append(f"{count} more read over their limit on the latest pass alone: see the report.")
    if plan.ranking is not None and len(ranked := plan.ranking.dropna(subset="rank")):
        errors = ", ".join(f"{row.model} {row.mae_mm:.3f}" for row in ranked.itertuples())
        lines.append(f"Backtest, mean absolute error in mm: {errors}.")
    return lines + plan.notes


def _day(plan: Plan) -> str | None:
    return charts.day_texts(np.array([plan.request.at_s]))[0]


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: charts.day_texts(table[name]) for name in _DATES if name in table}).round(4)


def _show(page: Page, table: pd.DataFrame, empty: str) -> None:
    names = [name for name in _SHOWN if name in table]
    rows = _readable(table.head(MOST_ROWS))[names].itertuples(index=False)
    page.table([_SHOWN[name][0] for name in names], rows, dict(_SHOWN.values()), empty)
    if len(table) > MOST_ROWS:
        page.text(f"The first {MOST_ROWS} of {len(table)}. The CSV files hold them all.")


def _report(plan: Plan, most_charts: int) -> Page:
    request, forecasts = plan.request, plan.forecasts
    over = "tonnage" if request.over_tonnage else "time"
    page = Page("Degradation forecast", f"For {_day(plan)}, by the model '{request.model}' over {over}")
    already = int((forecasts["limit_date"] <= forecasts["last_pass"]).sum())
    page.facts(
        {
            "Segments": len(forecasts),
            "Already over the limit": Badge(str(already), "intervention" if already else "good"),
            "On the list": Badge(str(len(plan.listed)), "alert" if len(plan.listed) else "good"),
            "Work sites": len(plan.sites),
            "Length to tamp, km": round(plan.sites["length_m"].sum() / 1000, 2),
        }
    )
    for note in plan.notes:
        page.note(note)

    ranked = by_urgency(forecasts)
    curves = charts.forecast_curves(plan.histories, plan.model, request.at_s)
    for name in ("sd_mm", "low_mm", "high_mm"):
        curves[name][forecasts[name].isna()] = np.nan
    page.heading("Along the line")
    tracks = ranked["track"].unique()
    for track in tracks[:MOST_TRACKS]:
        page.figure(
            charts.heat_map(plan.histories, curves, track), "Measured below the dashed line, forecast above."
        )
    if len(tracks) > MOST_TRACKS:
        page.text(f"These are the {MOST_TRACKS} most urgent of {len(tracks)} tracks.")
    page.heading("Segment histories")
    charted = ranked.index[:most_charts].tolist()
    scope = "all segments" if len(charted) == len(ranked) else f"{len(charted)} segments (see --charts)"
    page.figure(
        charts.history_chart(plan.histories, curves, charted), f"The menu has {scope}, most urgent first."
    )

    page.heading("Work sites")
    _show(page, plan.sites, "No work is due.")
    page.heading("Maintenance list")
    page.text(
        f"Segments with a chance of at least {request.least_probability:.0%} of being over their limit by "
        f"{_day(plan)}. Earliest and latest are when the 95 % bounds reach it; a dash is more than "
        f"{HORIZON_YEARS:g} years away. A segment already over has the date of its latest pass."
    )
    _show(page, plan.listed.drop(columns=["last_pass", "last_sd_mm"]), "No segment is at risk.")
    if len(doubtful := unconfirmed(forecasts, plan.listed)):
        page.subheading("To confirm")
        page.text("These read over their limit on the latest pass, but are not on the list.")
        _show(page, doubtful.drop(columns=list(LIMIT_DATES)), "")
    if plan.ranking is not None:
        page.heading("Backtest")
        page.text(
            "Each model forecast your later passes from earlier ones. Errors include measurement noise."
        )
        _show(page, plan.ranking, "The histories are too short for a backtest.")
    return page
