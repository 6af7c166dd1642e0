"""A whole forecast, from the user's files to everything that is written out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from permway.config.limits import Limits
from permway.config.logs import TextOptions
from permway.config.units import Units
from permway.errors import InputError
from permway.forecast import planning
from permway.forecast.auto.model import fit_auto
from permway.forecast.backtest import backtest, verdicts
from permway.forecast.histories import Histories, from_frame
from permway.forecast.inputs import read_passes, read_tamping
from permway.forecast.models import ModelSettings
from permway.forecast.outlook import HORIZON_YEARS, Fitted
from permway.forecast.table import forecast_table
from permway.forecast.tamping_records import with_tamping
from permway.forecast.two_cores import EachPiece
from permway.locate.route import Route
from permway.model.progress import Progress, no_progress
from permway.model.records import ASSUMED_LINE_SPEED_KMH
from permway.model.units import SECONDS_PER_DAY, SECONDS_PER_YEAR
from permway.tables.rows import look_alike_tracks, spelt_as
from permway.tables.segments import left_out

# About this share of a large forecast's time goes into the fit.
_FITTING_SHARE = 0.8


@dataclass(frozen=True, slots=True, kw_only=True)
class PlanRequest:
    """`limit_mm` overrules a table's own limits; `limits` fill in where it has none.

    They are taken at the line speed of the `route`, or else at `line_speed_kmh`.
    """

    at_s: float
    model: str = "auto"
    settings: ModelSettings = field(default_factory=ModelSettings)
    limit_mm: float | None = None
    line_speed_kmh: float | None = None
    limits: Limits = field(default_factory=Limits)
    units: Units = field(default_factory=Units)
    route: Route | None = None
    over_tonnage: bool = False
    mgt_per_year: float | None = None
    tamping: Path | None = None
    include_estimates: bool = False
    least_probability: float = 0.1
    join_m: float = 0.0
    backtest: bool = True
    reading: TextOptions = field(default_factory=TextOptions)


@dataclass(frozen=True, slots=True)
class Plan:
    """`forecasts` has a row for each segment, `listed` those at risk, and `sites` those joined into work
    sites.

    `ranking` is the backtest, if one was asked for. `records` are those of tamping up to the date.
    """

    request: PlanRequest
    histories: Histories
    model: Fitted
    forecasts: pd.DataFrame
    listed: pd.DataFrame
    sites: pd.DataFrame
    ranking: pd.DataFrame | None
    notes: list[str]
    records: pd.DataFrame


def make_plan(
    paths: Sequence[Path],
    request: PlanRequest,
    progress: Progress = no_progress,
    each_piece: EachPiece = map,
) -> Plan:
    """Read the passes, fit the chosen model, and list what will be over its limit at the date."""
    fitters = request.settings.fitters()
    if request.model not in fitters:
        raise InputError(f"--model {request.model}: choose from {', '.join(fitters)}")
    histories, notes = _histories(paths, request)
    notes += look_alike_tracks(histories.segments["track"])
    histories = _with_limits(planning.with_extents(histories), request, notes)
    records = pd.DataFrame(columns=["track", "start_m", "end_m", "time_s", "work"])
    if request.tamping is not None:
        # In a workbook that holds both tables, --sheet names that of the passes.
        other_sheet = {"sheet": None} if request.tamping in paths else {}
        records = read_tamping(request.tamping, request.reading.model_copy(update=other_sheet))
        records["track"], unknown = spelt_as(records["track"], set(histories.segments["track"]))
        if unknown:
            names = ", ".join(unknown)
            notes.append(f"Tracks in {request.tamping.name} without a pass; check their spelling: {names}.")
        records = records[records["time_s"] <= request.at_s]
        histories = with_tamping(histories, records)
        if histories.segments["tamped_s"].isna().all():
            notes.append(f"No record in {request.tamping.name} covers a segment before the forecast date.")
    progress("Fitting", 0.0)
    if request.model == "auto":
        model: Fitted = fit_auto(
            histories, lambda share: progress("Fitting", _FITTING_SHARE * share), each_piece
        )
    else:
        model = fitters[request.model](histories)
    progress("Finding the due dates", _FITTING_SHARE)
    forecasts = forecast_table(histories, model, request.at_s, each_piece)
    listed = planning.maintenance_list(forecasts, request.least_probability, request.join_m)
    for reason, count in forecasts["note"][forecasts["low_mm"].isna()].value_counts().items():
        notes.append(f"Segments with {reason} ({count}).")
    for season, count in forecasts["limit_season"].str.extract(r"^(\w+)")[0].value_counts().items():
        notes.append(f"Segments over their limit only in {season}: {count}.")
    ranking = None
    if request.backtest:
        progress("Backtesting", 1.0)
        ranking = backtest(histories, fitters, request.at_s - histories.time_s.max())
        notes += verdicts(ranking, request.model)
    sites = planning.work_sites(listed)
    return Plan(request, histories, model, forecasts, listed, sites, ranking, notes, records)


def _histories(paths: Sequence[Path], request: PlanRequest) -> tuple[Histories, list[str]]:
    where = ", ".join(map(str, paths))
    passes, skipped = read_passes(
        paths,
        request.reading,
        tonnage=request.over_tonnage,
        estimates=request.include_estimates,
        tracks=request.route.by_name if request.route else (),
    )
    later = passes["time_s"] >= request.at_s + SECONDS_PER_DAY
    if later.all():
        raise InputError(f"{where}: every pass is later than the date given with --at")
    if request.at_s - passes["time_s"].max() > HORIZON_YEARS * SECONDS_PER_YEAR:
        raise InputError(f"{where}: --at is more than {HORIZON_YEARS:g} years after the latest pass")
    passes = passes[~later] if later.any() else passes
    try:
        histories = from_frame(passes, over_tonnage=request.over_tonnage, mgt_per_year=request.mgt_per_year)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    skipped["passes after the forecast date"] = int(later.sum())
    skipped["repeated rows"] = len(passes) - len(histories.time_s)
    return histories, left_out(skipped)


def _route_limits_mm(segments: pd.DataFrame, route: Route, limits: Limits) -> pd.Series:
    middle_m = (segments["start_m"] + segments["end_m"]) / 2
    speeds_kmh = pd.Series(map(route.line_speed_at_kmh, segments["track"], middle_m), segments.index, float)
    known = speeds_kmh.dropna().unique()
    return speeds_kmh.map({kmh: next(iter(limits.for_speed(kmh).level_sd_mm), math.nan) for kmh in known})


def _stretch_limits_mm(segments: pd.DataFrame, limits: Limits) -> pd.Series:
    """The limits that stretches set. They count before the table's own, which may be older."""
    middle_m = (segments["start_m"] + segments["end_m"]) / 2
    stated = map(limits.stated_at, segments["track"], middle_m)
    return pd.Series([min(each.get("level_sd_mm", ()), default=math.nan) for each in stated], segments.index)


def _with_limits(histories: Histories, request: PlanRequest, notes: list[str]) -> Histories:
    limit_mm = histories.segments["limit_mm"]
    if request.route is not None:
        limit_mm = limit_mm.fillna(_route_limits_mm(histories.segments, request.route, request.limits))
    if request.limits.stretches:
        limit_mm = _stretch_limits_mm(histories.segments, request.limits).fillna(limit_mm)
        notes += filter(None, [request.limits.unknown_tracks(set(histories.segments["track"]))])
    if request.limit_mm is not None:
        limit_mm = request.limit_mm
    elif (unknown := limit_mm.isna()).any():
        speed_kmh = request.line_speed_kmh or ASSUMED_LINE_SPEED_KMH
        if request.line_speed_kmh is None:
            limit_mm = limit_mm.fillna(histories.segments["assumed_limit_mm"])
        limit_mm = limit_mm.fillna(next(iter(request.limits.for_speed(speed_kmh).level_sd_mm), math.nan))
        if limit_mm.hasnans:
            raise InputError(f"the configuration has no level_sd_mm at {speed_kmh:g} km/h; give --limit-mm")
        if request.line_speed_kmh is None:
            notes.append(
                f"The limit of {limit_mm[unknown].iloc[0]:g} mm rests on an assumed line speed of "
                f"{speed_kmh:g} km/h; give --line-speed-kmh or --limit-mm."
            )
    return replace(histories, segments=histories.segments.assign(limit_mm=limit_mm))
