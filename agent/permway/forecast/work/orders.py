"""A work order's state, which follows from its record of work and the passes after it."""

import numpy as np
import pandas as pd

from permway.forecast.work.jobs import NO_GAIN, STILL_OVER, judge_works
from permway.forecast.work.places import STRETCH, on_the_ground, overlapping_rows
from permway.forecast.work.readings import Readings
from permway.locate.route import Route
from permway.model.arrays import Floats
from permway.model.units import SECONDS_PER_DAY

PLANNED, DONE, VERIFIED, FAILED, CANCELLED = "planned", "done", "verified", "failed", "cancelled"
_RESULTS = ["verdict", "before_mm", "after_mm", "gain_mm", "worst_before_mm", "worst_after_mm", "after_date"]

# Records are rounded, and a machine needs some metres to run in and out.
_DONE_SHARE = 0.9


def done_dates_s(orders: pd.DataFrame, records: pd.DataFrame) -> Floats:
    """When records of work since its `planned_date` came to cover each order, or NaN."""
    dates_s = np.full(len(orders), np.nan)
    records = records.sort_values("time_s")
    each = list(records.itertuples())
    # A record that gives only its day may be from any hour of it.
    by_s = (records["time_s"] + (records["time_s"] % SECONDS_PER_DAY == 0) * SECONDS_PER_DAY).to_numpy()
    for row, (order, near) in enumerate(
        zip(orders.itertuples(), overlapping_rows(orders, records), strict=True)
    ):
        places_m, done = np.linspace(order.start_m, order.end_m, 101), np.zeros(101, bool)
        for record in (each[index] for index in near[by_s[near] > order.planned_date]):
            done |= (places_m >= record.start_m) & (places_m <= record.end_m)
            if done.mean() >= _DONE_SHARE:
                dates_s[row] = record.time_s
                break
    return dates_s


def order_states(
    orders: pd.DataFrame, readings: Readings, works: pd.DataFrame, route: Route | None
) -> pd.DataFrame:
    """Add the `state`, the results of the work and the place on the ground.

    `orders` has `order, track, start_m, end_m, planned_date, limit_date, done_date, cancelled, reason`.
    `works` are all records of work there, since later work ends what passes can say of an order.
    """
    done = orders[orders["done_date"].notna()]
    own = done[STRETCH].assign(time_s=done["done_date"])
    judged = judge_works(readings, pd.concat([own, works[[*STRETCH, "time_s"]]], ignore_index=True)).jobs
    results = judged.iloc[: len(own)].set_axis(own.index).reindex(orders.index)
    confirmed = results["confirmed"].eq(True)
    states = {
        CANCELLED: orders["cancelled"].astype(bool),
        PLANNED: orders["done_date"].isna(),
        DONE: ~confirmed,
        FAILED: results["verdict"].isin([STILL_OVER, NO_GAIN]),
    }
    table = orders.assign(state=np.select(list(states.values()), list(states), VERIFIED))
    leading = ["order", "state", *STRETCH, "planned_date", "limit_date", "done_date", "reason"]
    table = table[[*leading, *orders.columns.drop([*leading, "cancelled"], errors="ignore")]]
    return on_the_ground(table.join(results[_RESULTS]), route)
