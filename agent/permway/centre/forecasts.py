"""The centre's one forecast of each segment, as it is stored. Pages, plans and exports only read it."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, Row, Select, case, func, select

from permway.centre.alerts import Json
from permway.centre.bulk_rows import plain_rows
from permway.centre.database import among, iso
from permway.centre.forecast_schema import forecasts
from permway.centre.schema import segments
from permway.forecast.auto.seasons import FORTNIGHTS
from permway.forecast.outlook import HORIZON_YEARS, TAIL
from permway.forecast.work.places import STRETCH
from permway.model.arrays import Floats
from permway.model.units import SECONDS_PER_YEAR

# A curve has a point for each fortnight of three years from the latest pass, and then one for each year.
_FORTNIGHTLY_YEARS = 3
CURVE_YEARS = np.r_[
    np.arange(_FORTNIGHTLY_YEARS * FORTNIGHTS) / FORTNIGHTS, np.arange(_FORTNIGHTLY_YEARS, HORIZON_YEARS + 1)
]
CURVES = ("sd_mm", "low_mm", "high_mm", "p_over_limit")
# Half precision holds a deviation to a thousandth of itself.
CURVE_VALUE, FOUND_TIME = np.dtype("<f2"), np.dtype("<f8")
_CHARTED = CURVE_YEARS <= 1
_PLACE = (segments.c.track, segments.c.start_m, segments.c.end_m)


def _of_tracks(query: Select[Any], tracks: Collection[str]) -> Select[Any]:
    query = query.join_from(segments, forecasts, segments.c.id == forecasts.c.segment_id)
    query = query.where(segments.c.state.is_not(None))
    return query.where(segments.c.track.in_(tracks)) if tracks else query


def _curves(packed: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(packed), CURVE_VALUE).reshape(-1, len(CURVES), len(CURVE_YEARS))


def _at_risk(at_s: float) -> ColumnElement[bool]:
    """Due or last read over the limit, or the upper bound passes it by the curve's next point."""
    is_yearly = forecasts.c.last_pass < at_s - (_FORTNIGHTLY_YEARS - 1) * SECONDS_PER_YEAR
    step_s = case((is_yearly, SECONDS_PER_YEAR), else_=SECONDS_PER_YEAR / FORTNIGHTS)
    over = (segments.c.limit_s <= at_s) | (forecasts.c.last_sd_mm > segments.c.limit_mm)
    return over | (forecasts.c.limit_earliest <= at_s + step_s)


def stored_forecasts(
    connection: Connection, at_s: float, tracks: Collection[str] = (), least_probability: float = 0.0
) -> pd.DataFrame:
    """The columns of `forecast.table.forecast_table` at a date, and `segment_id`, `lat` and `lon`.

    No `tracks` means all. Sound segments may be left out if their chance is under `least_probability`.
    """
    stored = [column for column in forecasts.c if column.name not in ("made_s", "found_s", "season_mm")]
    own: tuple[Any, ...] = (
        segments.c.limit_s.label("limit_date"),
        segments.c.limit_mm,
        segments.c.lat,
        segments.c.lon,
    )
    own += (func.coalesce(segments.c.limit_season, "").label("limit_season"),)
    query = _of_tracks(select(*_PLACE, *own, *stored), tracks)
    # Under its upper bound a segment has less than the tail's chance. Twice that allows for approximations.
    if least_probability >= 2 * TAIL:
        query = query.where(_at_risk(at_s))
    table = pd.DataFrame(plain_rows(connection, query), columns=list(query.selected_columns.keys()))
    table = table.sort_values(STRETCH, ignore_index=True)
    kinds = {column.name: column.type.python_type for column in (*_PLACE, *own, *stored)}
    table = table.astype({name: kind for name, kind in kinds.items() if kind in (float, int, bool)})
    curves, rows = _curves(table.pop("curves").tolist()), np.arange(len(table))
    lead_years = (at_s - table["last_pass"].to_numpy()) / SECONDS_PER_YEAR
    place = np.interp(lead_years, CURVE_YEARS, np.arange(len(CURVE_YEARS)))
    before = np.minimum(place.astype(int), len(CURVE_YEARS) - 2)
    share = (place - before)[:, None]
    values = curves[rows, :, before] * (1 - share) + curves[rows, :, before + 1] * share
    return table.assign(date=at_s, **dict(zip(CURVES, values.T, strict=True)))


def stored_tampings(connection: Connection, tracks: Collection[str] = ()) -> pd.DataFrame:
    """The columns of `forecast.table.found_tampings`."""
    query = select(*_PLACE, forecasts.c.found_s).where(func.length(forecasts.c.found_s) > 0)
    rows = [
        (row.track, row.start_m, row.end_m, time_s)
        for row in sorted(plain_rows(connection, _of_tracks(query, tracks)))
        for time_s in np.frombuffer(row.found_s, FOUND_TIME).tolist()
    ]
    columns = {"track": object, "start_m": float, "end_m": float, "time_s": float}
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def stored_seasons_mm(
    connection: Connection, segment_ids: pd.Series, wanted: Collection[int]
) -> Floats | None:
    """As `forecast.table.learnt_seasons_mm`, with a row for each segment. Only the `wanted` ids are read."""
    query = select(forecasts.c.segment_id, forecasts.c.season_mm).where(forecasts.c.season_mm.is_not(None))
    if not (found := plain_rows(connection, query.where(among(connection, forecasts.c.segment_id, wanted)))):
        return None
    ids, packed = zip(*found, strict=True)
    seasons_mm = np.zeros((len(segment_ids), FORTNIGHTS))
    rows = pd.Index(segment_ids).get_indexer(pd.Index(ids))
    seasons_mm[rows] = np.frombuffer(b"".join(packed), CURVE_VALUE).reshape(-1, FORTNIGHTS)
    return seasons_mm


def forecast_entry(connection: Connection, segment: Row[Any]) -> Json | None:
    """A segment's forecast for its chart, a year on from the latest pass; None until there is one."""
    row = connection.execute(select(forecasts).where(forecasts.c.segment_id == segment.id)).first()
    if row is None or segment.state is None:
        return None
    curves = _curves([row.curves])[0][:3, _CHARTED].astype(float).round(3)
    known = np.isfinite(curves[0])
    dates = ("limit_earliest", "limit_latest", "last_maintenance")
    return {
        "time": [iso(row.last_pass + years * SECONDS_PER_YEAR) for years in CURVE_YEARS[_CHARTED][known]],
        **dict(zip(CURVES, curves[:, known].tolist(), strict=False)),
        "limit_date": iso(segment.limit_s),
        **{name: iso(getattr(row, name)) for name in dates},
        "note": row.note,
    }
