"""A fitted model as a row for each segment. Every due date, in files and in the centre, comes from here."""

import calendar

import numpy as np
import pandas as pd

from permway.forecast.auto.model import Auto
from permway.forecast.auto.seasons import FORTNIGHTS
from permway.forecast.histories import Histories
from permway.forecast.markov import Markov
from permway.forecast.outlook import Fitted, limit_leads
from permway.forecast.two_cores import EachPiece
from permway.model.arrays import Floats
from permway.model.units import SECONDS_PER_YEAR

LIMIT_DATES = ("limit_date", "limit_earliest", "limit_latest")
# A season is called winter if it peaks before or after these shares of the year: from November to April.
_WINTER_ENDS, _WINTER_BEGINS = 0.33, 0.83


def forecast_table(
    histories: Histories, model: Fitted, at_s: float, each_piece: EachPiece = map
) -> pd.DataFrame:
    """A row per segment. Dates are epoch seconds; a limit date is NaN if beyond the horizon.

    `limit_season` says when, if only its season takes a segment over the limit.
    """
    segments, last_s = histories.segments.reset_index(drop=True), histories.time_s[histories.last]
    limit_mm, lead_years = segments["limit_mm"].to_numpy(float), histories.lead_years(at_s)[:, None]
    recorded_s = segments["tamped_s"].to_numpy() if "tamped_s" in segments else np.full(len(last_s), np.nan)
    unknown, maintained_s, seasons = recorded_s > last_s, recorded_s, [""] * len(segments)
    if isinstance(model, Auto):
        leads, seasons = _auto_limits(model, limit_mm, each_piece)
        maintained_s = np.fmax(recorded_s, model.last_maintenance_s)
        for rows, piece in model.pieces:
            unknown[rows][piece.restored.rows] = False
    else:
        leads = np.array(limit_leads(model.predict, limit_mm))
    outlook = model.predict(lead_years, limit_mm)
    results: dict[str, Floats] = {
        **{name: getattr(outlook, name)[:, 0] for name in ("sd_mm", "low_mm", "high_mm")},
        **dict(zip(LIMIT_DATES, last_s + leads * SECONDS_PER_YEAR, strict=True)),
        "p_over_limit": outlook.p_over[:, 0],
    }
    if isinstance(model, Markov):
        chances = model.probabilities(lead_years)[:, 0]
        results |= {f"p_state_{state + 1}": chances[:, state] for state in range(chances.shape[1])}
    table = segments[["track", "start_m"]].assign(
        date=at_s,
        **results,
        end_m=segments["end_m"],
        limit_mm=limit_mm,
        passes=histories.counts,
        last_pass=last_s,
        last_sd_mm=histories.sd_mm[histories.last],
        last_maintenance=maintained_s,
        winter_only=np.char.startswith(seasons, "winter") & ~unknown,
        limit_season=np.where(unknown, "", seasons),
        note=[
            "; ".join(filter(None, [season and f"over its limit only in {season}", note]))
            for season, note in zip(seasons, model.notes, strict=True)
        ],
    )
    table.loc[unknown, list(results)] = np.nan
    table.loc[unknown, "note"] = "no forecast: tamped since the latest pass"
    return table


def _auto_limits(model: Auto, limit_mm: Floats, each_piece: EachPiece) -> tuple[Floats, list[str]]:
    leads, seasons = np.empty((len(LIMIT_DATES), len(limit_mm))), [""] * len(limit_mm)
    found = each_piece(lambda part: part[1].limit_leads(limit_mm[part[0]]), model.pieces)
    for (rows, piece), (own_leads, back_years) in zip(model.pieces, found, strict=True):
        leads[:, rows] = own_leads
        for row in np.flatnonzero(np.isfinite(back_years)):
            peak = piece.seasons.height_mm[row].argmax() / FORTNIGHTS
            name = "summer" if _WINTER_ENDS < peak < _WINTER_BEGINS else "winter"
            due, back = piece.last_years[row] + np.array([leads[0, rows][row], back_years[row]])
            # Where it is over already, the month in which that began is not the forecast's to say.
            begins = f"{_month(due)} to" if due > piece.last_years[row] else "until"
            seasons[rows.start + row] = f"{name} ({begins} {_month(back)})"
    return leads, seasons


def _month(calendar_years: float) -> str:
    return calendar.month_name[int(calendar_years % 1 * 12) + 1]


def learnt_seasons_mm(model: Fitted) -> Floats | None:
    """What each fortnight of the year adds to each segment. None if the model knows no season."""
    if not isinstance(model, Auto) or not any(piece.seasons.present.any() for _, piece in model.pieces):
        return None
    return np.vstack([piece.seasons.height_mm for _, piece in model.pieces])


def found_tampings(histories: Histories, model: Fitted) -> pd.DataFrame:
    """Tamping that `auto` found and no record gave: `track, start_m, end_m`, and the next pass's `time_s`."""
    rows, time_s = np.empty(0, int), np.empty(0)
    if isinstance(model, Auto):
        found = model.cycles[~model.cycles["recorded"]]
        rows, time_s = found["segment"].to_numpy(), found["tamped_s"].to_numpy()
    places = histories.segments[["track", "start_m", "end_m"]].iloc[rows]
    return places.reset_index(drop=True).assign(time_s=time_s)
