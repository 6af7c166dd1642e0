"""Small histories written out by hand, and forecasts from them."""

import numpy as np
import pandas as pd

from permway.forecast.histories import from_frame
from permway.forecast.planning import forecast_table, with_extents
from permway_sim.histories import START_S

DAY_S = 86_400.0


def passes(days, sd_mm, start_m=0.0, track="main", **more):
    time_s = START_S + np.asarray(days, float) * DAY_S
    return pd.DataFrame({"track": track, "start_m": start_m, "time_s": time_s, "sd_mm": sd_mm, **more})


def histories(*frames, **options):
    return with_extents(from_frame(pd.concat(frames, ignore_index=True), **options), 1.4)


def forecast(fit, known, day):
    return forecast_table(known, fit(known), START_S + day * DAY_S)


def day_of(time_s):
    return (time_s - START_S) / DAY_S


def save(frame, path):
    dates = pd.to_datetime(frame["time_s"], unit="s").dt.strftime("%Y-%m-%d")
    frame.drop(columns="time_s").assign(date=dates).to_csv(path, index=False)
    return path
