"""Learns how high each vehicle reads against the others on the same segments in the same week.

A vehicle's axle, bogie and body sensors each have their own gain. The fleet's mean is 1, unless a recording
car has measured the same track: then that is 1. A gain that has jumped is learnt before and after its step.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, case, func, select

from permway.assess.kalman import Pass
from permway.centre.bulk_rows import plain_rows
from permway.centre.gain_steps import find_steps
from permway.centre.schema import gains, passes, segments
from permway.model.records import Status
from permway.model.units import SECONDS_PER_DAY

# The vehicle of a recording car's passes. A space keeps it apart from every vehicle's name.
CAR_VEHICLE = "recording car"
# The one indicator that gains are learnt on and applied to.
CALIBRATED_INDICATOR = "sd_mm"
# A season: long enough to meet other vehicles, and short enough to follow a sensor's drift.
WINDOW_S = 90 * SECONDS_PER_DAY
# Track changes little in a week, so passes within one measure the same thing.
_CELL_S = 7 * SECONDS_PER_DAY
# These bound the memory and time of one fit.
_MOST_SEGMENTS = 3000
_MOST_PASSES = 200_000
# With fewer shared passes, one wild pass would set the gain.
_FEWEST_COMPARED = 10
# Each round takes this share of its step, since the other vehicles move too.
_ROUNDS, _STEP_SHARE = 12, 0.7
# Residuals are clipped to this many deviations plus 1 %, which tames wild passes and tamping.
_CLIP_SIGMAS, _LEAST_CLIP = 3, 0.01
# How far the logarithm of a gain may lie from the fleet's. Bogie and body sensors see the mean of the
# rails, which is always lower than the worse one.
_DISAGREES = {"axle": 0.15, "bogie": 0.35, "body": 0.35}
# A sensor is noisy if it scatters by more than this share, and by this many times the fleet's median.
_NOISY_SCATTER, _NOISY_RATIO = 0.1, 3
# Of a normal distribution: its standard deviation over its median absolute deviation.
_SIGMAS_PER_MAD = 1.4826


class Calibration(NamedTuple):
    """`scatter` is the relative standard deviation that is left once the gain is taken out.

    If the gain has jumped, `earlier_gain` holds for the passes before `step_s`.
    """

    gain: float
    scatter: float
    compared: int
    disagrees: bool
    step_s: float | None = None
    earlier_gain: float | None = None

    def gain_at(self, time_s: float) -> float:
        """The gain of a pass at that time."""
        return self.earlier_gain if self.earlier_gain and time_s < (self.step_s or 0.0) else self.gain


Calibrations = Mapping[tuple[str, str], Calibration]


def load_calibrations(connection: Connection, vehicles: Collection[str] | None = None) -> Calibrations:
    """The stored calibrations by vehicle and source, of some vehicles or of all."""
    query = select(gains) if vehicles is None else select(gains).where(gains.c.vehicle.in_(vehicles))
    return {(row[0], row[1]): Calibration(*row[2:]) for row in connection.execute(query).all()}


def gain_of_pass() -> ColumnElement[float]:
    """`Calibration.gain_at` in SQL, for `passes` with an outer join to `gains`."""
    gain = case((passes.c.time_s < gains.c.step_s, gains.c.earlier_gain), else_=gains.c.gain)
    return func.coalesce(gain, 1.0)


def on_fleet_scale(measured: Pass, calibrations: Calibrations) -> tuple[float, float, float]:
    """A pass's deviation and error over its gain, and that gain, as `gain_of_pass` gives them in SQL."""
    calibration = calibrations.get((measured.vehicle, measured.source))
    gain = calibration.gain_at(measured.time_s) if calibration else 1.0
    return measured.sd_mm / gain, measured.sd_error_mm / gain, gain


def calibrated(measured: Pass, calibrations: Calibrations) -> Pass:
    """A pass on the fleet's scale. A vehicle that scatters more than it admits counts for less."""
    if (calibration := calibrations.get((measured.vehicle, measured.source))) is None:
        return measured
    gain = calibration.gain_at(measured.time_s)
    sd_mm = measured.sd_mm / gain
    error_mm = max(measured.sd_error_mm / gain, calibration.scatter * sd_mm)
    return Pass(measured.time_s, sd_mm, error_mm, *measured[3:])


def recent_passes(connection: Connection) -> pd.DataFrame:
    """A bounded sample: the last months of segments spread evenly over the network."""
    every = (connection.scalar(select(func.count()).select_from(segments)) or 0) // _MOST_SEGMENTS + 1
    names = ["segment_id", "time_s", "vehicle", "source", "sd_mm", "trial"]
    query = (
        select(*(passes.c[name] for name in names), segments.c.track)
        .where(passes.c.segment_id.in_(select(segments.c.id).where(segments.c.id % every == 0)))
        .join(segments, segments.c.id == passes.c.segment_id)
        .where(passes.c.time_s > segments.c.seen_s - WINDOW_S, passes.c.sd_mm > 0)
        .where(passes.c.status == Status.MEASURED.value, passes.c.placement == "mapped", ~passes.c.estimate)
        .limit(_MOST_PASSES)
    )
    return pd.DataFrame(plain_rows(connection, query), columns=[*names, "track"]).astype({"trial": bool})


def learn_calibrations(table: pd.DataFrame) -> dict[tuple[str, str], Calibration]:
    """Each sensor's gain, by vehicle and source, from the rows of `recent_passes`."""
    table = table.assign(
        cell=table.groupby([table.segment_id, table.time_s // _CELL_S]).ngroup(),
        sensor=table.groupby(["vehicle", "source"]).ngroup(),
    )
    table = table[table.groupby("cell").sensor.transform("nunique") > 1]
    table = table[table.groupby("sensor").cell.transform("size") >= _FEWEST_COMPARED]
    table = table[table.groupby("cell").sensor.transform("nunique") > 1]
    if table.empty:
        return {}
    sensors = _fit(table)
    steps_s = find_steps(table, np.log(table.sd_mm) - table.sensor.map(sensors.log_gain))
    steps_s = {key: time_s for key, time_s in steps_s.items() if sensors.vehicle[key] != CAR_VEHICLE}
    if steps_s:
        # After its step it counts as another sensor, numbered below zero.
        is_after = table.time_s >= table.sensor.map(steps_s)
        sensors = _fit(table.assign(sensor=table.sensor.mask(is_after, ~table.sensor)))
    # The scale must not move because one sensor did.
    steady = sensors[sensors.index >= 0]
    sensors["log_gain"] -= _fleet_level(steady, steady.log_gain)
    noisy = max(_NOISY_SCATTER, _NOISY_RATIO * sensors.scatter.median())
    typical_gain = sensors.log_gain[steady.index][_peers(steady)].median()
    learnt = {}
    for key in steady.index[steady.vehicle != CAR_VEHICLE]:
        now, step_s = sensors.loc[~key if key in steps_s else key], steps_s.get(key)
        is_off = abs(now.log_gain - typical_gain) > _DISAGREES.get(now.source, _DISAGREES["axle"])
        learnt[now.vehicle, now.source] = Calibration(
            math.exp(now.log_gain),
            float(now.scatter),
            int(now.n),
            bool(is_off or now.scatter > noisy),
            step_s,
            step_s and math.exp(sensors.log_gain[key]),
        )
    return learnt


def _fit(table: pd.DataFrame) -> pd.DataFrame:
    """Fit log(sd) = level of the segment that week + log(gain), by alternating robust means."""
    level = np.log(table.sd_mm)
    log_gain = level.groupby(table.sensor).mean() * 0.0
    for _ in range(_ROUNDS):
        corrected = level - table.sensor.map(log_gain)
        residual = corrected - corrected.groupby(table.cell).transform("median")
        typical = residual.groupby(table.sensor).transform("median")
        spread = _SIGMAS_PER_MAD * (residual - typical).abs().groupby(table.sensor).transform("median")
        bound = _CLIP_SIGMAS * spread + _LEAST_CLIP
        log_gain += _STEP_SHARE * residual.clip(typical - bound, typical + bound).groupby(table.sensor).mean()
    sensors = table.groupby("sensor").agg(
        vehicle=("vehicle", "first"), source=("source", "first"), n=("cell", "size"), trial=("trial", "all")
    )
    return sensors.assign(scatter=spread.groupby(table.sensor).first(), log_gain=log_gain)


def _peers(sensors: pd.DataFrame) -> pd.Series:
    """The sensors that set the fleet's standard: axle boxes of vehicles in service, if there are any."""
    in_service = ~sensors.trial.astype(bool)
    choices = (in_service & (sensors.source == "axle"), in_service, sensors.n > 0)
    return next(choice for choice in choices if choice.any())


def _fleet_level(sensors: pd.DataFrame, log_gain: pd.Series) -> float:
    if (is_reference := sensors.vehicle == CAR_VEHICLE).any():
        return float(log_gain[is_reference].mean())
    peers = log_gain[_peers(sensors)]
    agreeing = peers[(peers - peers.median()).abs() <= _DISAGREES["axle"]]
    return math.log(np.exp(agreeing if len(agreeing) else peers).mean())
