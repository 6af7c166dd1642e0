"""Keeps the stored forecasts current, a stretch of track at a time, by the code of `permway forecast`."""

import time
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Row, bindparam, delete, func, select, update

from permway.centre.database import Database, among, upsert
from permway.centre.day_means import by_day_and_source, day_sums, store_means
from permway.centre.forecast_alerts import mark_forecast_alerts
from permway.centre.forecast_schema import forecasts
from permway.centre.forecasts import CURVE_VALUE, CURVE_YEARS, FOUND_TIME
from permway.centre.schema import segments
from permway.centre.segment_updates import maintained_s, mark_defects_near
from permway.forecast.auto.model import fit_auto
from permway.forecast.histories import Histories, from_frame
from permway.forecast.table import forecast_table, found_tampings, learnt_seasons_mm
from permway.forecast.tamping_records import with_tamping
from permway.model.segment_grid import settled_length_m
from permway.model.units import SECONDS_PER_YEAR

# Segments borrow rates and seasons from the others of their stretch.
STRETCH_M = 10_000.0
# Older passes would add time and hardly change a forecast.
HISTORY_YEARS = 8.0
# After a round of about this long the job rests for some times as long, so that it never holds up alerts.
_ROUND_S, _REST_SHARE = 1.0, 4.0
# While the collector is behind, one stretch is forecast this often.
_GIVE_WAY_S = 5.0
_STRETCH = func.floor(segments.c.start_m / STRETCH_M)


class Forecaster:
    """The background job. It gives way while the collector `is_behind`, since they share one core."""

    def __init__(self, database: Database, is_behind: Callable[[], bool]) -> None:
        self._database, self._is_behind, self._rested_s = database, is_behind, time.monotonic()

    def work_if_rested(self, _now_s: float) -> None:
        """One round, unless the last was too recent."""
        began_s = time.monotonic()
        if began_s >= self._rested_s + (_GIVE_WAY_S if self._is_behind() else 0.0):
            refresh_forecasts(self._database, self._is_behind)
            self._rested_s = time.monotonic() + _REST_SHARE * (time.monotonic() - began_s)


def refresh_forecasts(database: Database, must_stop: Callable[[], bool] = lambda: False) -> int:
    """Forecast some of the stretches that have changed, the longest waiting first. Returns how many."""
    waiting = (
        select(segments.c.track, _STRETCH.label("stretch"))
        .outerjoin(forecasts, segments.c.id == forecasts.c.segment_id)
        .where(segments.c.unforecast_changes > 0)
        .group_by(segments.c.track, "stretch")
        .order_by(func.min(func.coalesce(forecasts.c.made_s, 0.0)))
    )
    with database.read() as connection:
        stretches = connection.execute(waiting).all()
    done, deadline_s = 0, time.monotonic() + _ROUND_S
    while done < len(stretches) and not (done and (must_stop() or time.monotonic() > deadline_s)):
        _refresh(database, *stretches[done])
        done += 1
    return done


def _refresh(database: Database, track: str, stretch: float) -> None:
    within = segments.c.start_m >= stretch * STRETCH_M, segments.c.start_m < (stretch + 1) * STRETCH_M
    with database.snapshot() as connection:
        query = select(segments).where(segments.c.track == track, *within).order_by(segments.c.id)
        rows = connection.execute(query).all()
        measured = [row for row in rows if row.state is not None]
        worked_s = maintained_s(connection, measured) if measured else {}
        sums = day_sums(connection, [row.id for row in measured], chain(*worked_s.values()))
    histories = _histories(measured, sums, worked_s)
    made = [] if histories is None else _forecast_rows(histories)
    due = {row.id: {"limit_s": None, "limit_season": None} for row in rows}
    for each in made:
        due[each["segment_id"]] = {
            "limit_s": each.pop("limit_date"),
            "limit_season": each.pop("limit_season") or None,
        }
    # A change that came during the fit stays counted, and has the stretch forecast again.
    counted = update(segments).where(segments.c.id == bindparam("key"))
    counted = counted.values(unforecast_changes=segments.c.unforecast_changes - bindparam("seen"))
    with database.write() as connection:
        connection.execute(
            counted, [{"key": row.id, "seen": row.unforecast_changes, **due[row.id]} for row in rows]
        )
        gone = due.keys() - {each["segment_id"] for each in made}
        connection.execute(delete(forecasts).where(among(connection, forecasts.c.segment_id, gone)))
        upsert(connection, forecasts, made)
        store_means(connection, due.keys(), sums)
        mark_defects_near(connection, [row.id for row in rows if row.limit_s != due[row.id]["limit_s"]])
        mark_forecast_alerts(connection, track, stretch * STRETCH_M, (stretch + 1) * STRETCH_M)


def _histories(
    rows: Sequence[Row[Any]], sums: pd.DataFrame, worked_s: dict[int, list[float]]
) -> Histories | None:
    """A mean for each segment, day and kind of sensor, with the recorded work. None without any pass."""
    days = by_day_and_source(sums)
    age_s = days.groupby("segment_id")["time_s"].transform("max") - days["time_s"]
    days = days[(age_s < HISTORY_YEARS * SECONDS_PER_YEAR) & (days["sd_mm"] > 0)]
    if days.empty:
        return None
    # Segments of another length may lie over the same track, so each length counts as a track of its own.
    places = pd.DataFrame(
        [
            (
                row.id,
                f"{settled_length_m(row.start_m, row.end_m):g}",
                row.start_m,
                row.end_m,
                row.limit_mm or np.inf,
            )
            for row in rows
        ],
        columns=["segment_id", "track", "start_m", "end_m", "sd_limit_mm"],
    )
    histories = from_frame(days.merge(places))
    histories.segments["segment_id"] = histories.segments.merge(places, "left", ["track", "start_m"])[
        "segment_id"
    ]
    works = [(key, time_s) for key, times_s in worked_s.items() for time_s in times_s]
    return with_tamping(histories, pd.DataFrame(works, columns=["segment_id", "time_s"]).merge(places))


def _forecast_rows(histories: Histories) -> list[dict[str, Any]]:
    """The rows of `forecasts`, each with its `limit_date` and `limit_season` too."""
    model, made_s = fit_auto(histories), time.time()
    table = forecast_table(histories, model, made_s).assign(segment_id=histories.segments["segment_id"])
    outlook = model.predict(np.tile(CURVE_YEARS, (len(table), 1)), table["limit_mm"].to_numpy())
    curves = np.stack([outlook.sd_mm, outlook.low_mm, outlook.high_mm, outlook.p_over], axis=1)
    curves[table["sd_mm"].isna()] = np.nan
    found = found_tampings(histories, model)
    found_s = {
        place: times_s.to_numpy(FOUND_TIME)
        for place, times_s in found.groupby(["track", "start_m"])["time_s"]
    }
    seasons_mm = learnt_seasons_mm(model)
    table = table.assign(
        made_s=made_s,
        season_mm=None
        if seasons_mm is None
        else [each.tobytes() if each.any() else None for each in seasons_mm.astype(CURVE_VALUE)],
        curves=[each.tobytes() for each in np.minimum(curves, np.finfo(CURVE_VALUE).max).astype(CURVE_VALUE)],
        found_s=[
            bytes(found_s.get(place, b"")) for place in zip(table["track"], table["start_m"], strict=True)
        ],
    )[[*forecasts.c.keys(), "limit_date", "limit_season"]]
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))
