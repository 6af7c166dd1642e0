"""The tamping list: work sites with their place on the ground, open defects, due date and reason."""

from typing import Any

import numpy as np
import pandas as pd

from permway.forecast.planning import LIMIT_DATES, work_sites
from permway.forecast.work.places import GROUND, STRETCH, on_the_ground, overlapping_rows
from permway.locate.route import Route
from permway.model.alert_kinds import alert_kind
from permway.model.places import format_place
from permway.model.records import SEVERITIES

# A defect is placed to some metres, so one just beyond the end of a site may lie in it.
_DEFECT_REACH_M = 10.0
# `ended_s` is NaN while it is open. `ending` is then empty, and otherwise "repaired" or "closed".
DEFECT_COLUMNS = {
    "defect": object,
    "track": object,
    "chainage_m": float,
    "kind": object,
    "severity": object,
    "value": float,
    "unit": object,
    "first_s": float,
    "ended_s": float,
    "ending": object,
}


def defect_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Defects of mapped track in the `DEFECT_COLUMNS`, worst first. A warning of what is to come is none."""
    rows = [row for row in rows if not alert_kind(row["kind"]).is_forecast]
    table = pd.DataFrame(rows, columns=list(DEFECT_COLUMNS)).astype(DEFECT_COLUMNS)
    ranks = table["severity"].map({name: -rank for rank, name in enumerate(SEVERITIES)})
    return table.assign(rank=ranks).sort_values(["rank", "track", "chainage_m"]).drop(columns="rank")


def open_defects_at(table: pd.DataFrame, defects: pd.DataFrame) -> list[list[Any]]:
    """For each stretch, its open defects as named tuples, worst first."""
    still_open = defects[defects["ended_s"].isna()]
    at_m, each = still_open["chainage_m"], list(still_open.itertuples())
    reaches = still_open.assign(start_m=at_m - _DEFECT_REACH_M, end_m=at_m + _DEFECT_REACH_M)
    return [[each[row] for row in rows] for rows in overlapping_rows(table, reaches)]


def defect_texts(defects: list[Any]) -> list[str]:
    """Each of `open_defects_at` in a few words."""
    texts = []
    for one in defects:
        value = "" if np.isnan(one.value) else f" {one.value:.3g} {one.unit}".rstrip()
        texts.append(
            f"{alert_kind(one.kind).label}{value} at {format_place(one.chainage_m)} ({one.severity})"
        )
    return texts


def is_already_over(listed: pd.DataFrame) -> pd.Series:
    """Whether each segment was over its limit by its latest pass."""
    return listed["limit_date"] <= listed["last_pass"]


def tamping_list(
    listed: pd.DataFrame, defects: pd.DataFrame, repeats: pd.DataFrame, route: Route | None
) -> pd.DataFrame:
    """A row for each site of a `planning.maintenance_list`, most urgent first."""
    listed = listed.assign(already_over=is_already_over(listed), due=listed["limit_date"] <= listed["date"])
    # The list is ranked, so a site's first segment is the one that makes it due.
    more = listed.groupby("site").agg(
        last_sd_mm=("last_sd_mm", "max"),
        limit_mm=("limit_mm", "first"),
        last_pass=("last_pass", "max"),
        last_maintenance=("last_maintenance", "max"),
        already_over=("already_over", "any"),
        due=("due", "any"),
        winter_only=("winter_only", "all"),
        # Empty if any segment is over its limit all year.
        limit_season=("limit_season", "min"),
    )
    sites = on_the_ground(work_sites(listed).join(more, on="site"), route)
    found = open_defects_at(sites, defects)
    worst_first = list(repeats.itertuples())
    repeated = [worst_first[rows[0]] if len(rows) else None for rows in overlapping_rows(sites, repeats)]
    sites = sites.assign(
        open_defects=[len(each) for each in found],
        defects=["; ".join(defect_texts(each)) for each in found],
        repeat_site=np.array([each is not None for each in repeated], bool),
        reason=list(map(_reason, sites.itertuples(), repeated)),
    )
    return sites[
        [
            *("site", *STRETCH, "length_m", "limit_date", "reason", *GROUND, "open_defects", "defects"),
            *("last_sd_mm", "worst_sd_mm", "limit_mm", "p_over_limit", *LIMIT_DATES[1:], "last_pass"),
            *("last_maintenance", "already_over", "winter_only", "repeat_site"),
        ]
    ]


def _reason(site: Any, repeat: Any) -> str:
    limit = f"its limit of {site.limit_mm:.3g} mm"
    if site.already_over:
        reason = f"Over {limit}"
    elif site.due:
        reason = f"Forecast to pass {limit}"
    else:
        reason = f"May pass {limit} ({site.p_over_limit:.0%} chance)"
    if site.limit_season:
        reason += f", only in {site.limit_season}"
    if repeat:
        reason += f". Repeat site: {repeat.failed_jobs} tampings held about {repeat.hold_days:.0f} days"
    return reason
