"""The plan for one section and date, made in the same way for the centre and for `permway forecast`."""

from dataclasses import dataclass, field

import pandas as pd

from permway.forecast.planning import maintenance_list
from permway.forecast.work.jobs import Outcomes
from permway.forecast.work.places import STRETCH, Section, stretches
from permway.forecast.work.proposal import Machine, Proposal, propose
from permway.forecast.work.sites import open_defects_at, tamping_list
from permway.locate.route import Route
from permway.model.units import SECONDS_PER_DAY

FOUND = "found in the passes"


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """What the planner asks for: work from `now_s` on, for what passes its limit by `at_s`."""

    now_s: float
    at_s: float
    section: Section = field(default_factory=Section)
    least_probability: float = 0.1
    join_m: float = 0.0
    machine: Machine | None = None

    def listed(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """The section's segments at risk, ranked and joined into sites."""
        return maintenance_list(self.section.cut(forecasts), self.least_probability, self.join_m)


@dataclass(frozen=True, slots=True)
class Programme:
    """`sites` is the tamping list. `notes` say what it leaves out."""

    scope: Scope
    sites: pd.DataFrame
    proposal: Proposal | None
    notes: list[str]


def make_programme(
    scope: Scope, listed: pd.DataFrame, outcomes: Outcomes, defects: pd.DataFrame, route: Route | None
) -> Programme:
    """From `scope.listed`, what earlier jobs there did, and a `sites.defect_table`."""
    sites = tamping_list(listed, defects, outcomes.repeats, route)
    proposal = None
    if scope.machine:
        proposal = propose(
            listed,
            scope.machine,
            defects=defects,
            short_holds=outcomes.short_holds,
            route=route,
            dates_s=(scope.now_s, scope.at_s),
        )
    notes = []
    inside = {one.Index for found in open_defects_at(sites, defects) for one in found}
    if outside := int(scope.section.cut(defects)["ended_s"].drop(list(inside), errors="ignore").isna().sum()):
        notes.append(f"Open defects outside these sites, which need their own repair: {outside}.")
    if route and len(unplaced := sites["track"][sites["start_lat"].isna()].unique()):
        notes.append(f"Tracks with sites that the route does not hold: {', '.join(sorted(unplaced))}.")
    return Programme(scope, sites, proposal, notes)


def with_found_work(records: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """Recorded work, and as further jobs the tampings that the forecast found and nobody recorded."""
    found = found.assign(day=found["time_s"] // SECONDS_PER_DAY).sort_values(["day", "track", "start_m"])
    jobs = stretches(found, apart_by="day", time_s=("time_s", "min"))
    # A second earlier, so that the pass which showed it counts as after it.
    jobs = jobs.assign(time_s=jobs["time_s"] - 1, work=FOUND)
    columns = {"track": object, "start_m": float, "end_m": float, "time_s": float, "work": object}
    works = pd.concat([each[list(columns)].astype(columns) for each in (records, jobs)])
    works = works.drop_duplicates([*STRETCH, "time_s"])
    return works.sort_values(["time_s", *STRETCH], ascending=[False, True, True, True], ignore_index=True)
