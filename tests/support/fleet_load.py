"""A large simulated fleet for the benchmark: its stored past, and the messages that it sends now."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
from sqlalchemy import column, func, insert, literal, select, table, update

from permway.centre import schema
from permway.centre.calibrating import calibrate
from permway.centre.collector import catch_up
from permway.centre.database import count
from permway.centre.day_means import day_means
from permway.centre.forecast_schema import forecasts
from permway.centre.forecasting import refresh_forecasts
from permway.centre.intake import Intake
from permway.centre.parsing import Delivery
from permway.centre.track_limits import TrackLimits
from permway.model.records import Comfort, RideSection, SegmentState
from tests.support.centre import Vehicle, on_day, segment, wire

SEGMENTS_PER_TRACK, PASSES, VEHICLES_PER_TRACK = 500, 100, 5
RESULTS_PER_TRACK = SEGMENTS_PER_TRACK * PASSES
DEFECTS_PER_TRACK = 10
_GAINS = np.linspace(0.95, 1.05, VEHICLES_PER_TRACK)
_START_MM = np.random.default_rng(1).lognormal(-0.4, 0.25, SEGMENTS_PER_TRACK)
_DEFECT_EVERY = SEGMENTS_PER_TRACK // DEFECTS_PER_TRACK
_TRACKS_APART_DEGREES = 0.02


def track_name(number):
    return f"line-{number}"


def vehicles_of(track):
    return [Vehicle(f"{track_name(track)}-unit-{n}") for n in range(VEHICLES_PER_TRACK)]


def one_pass(track, number, day, rng):
    """Over a winding line whose deviation grows by a third a year, with a peak over the limit every 5 km."""
    sd_mm = (
        _START_MM
        * (1 + day / 1100)
        * _GAINS[number % VEHICLES_PER_TRACK]
        * rng.normal(1, 0.03, len(_START_MM))
    )
    return [
        segment(
            100.0 * n,
            on_day(day) + 3 * n,
            float(sd_mm[n]),
            9.5 if n % _DEFECT_EVERY == 7 else 3 * float(sd_mm[n]),
            track_name(track),
            lat=52 + track * _TRACKS_APART_DEGREES + 0.004 * float(np.sin(n / 9)),
            sd_left_mm=float(sd_mm[n]),
            sd_right_mm=0.9 * float(sd_mm[n]),
            d2_peak_mm=4.1,
        )
        for n in range(SEGMENTS_PER_TRACK)
    ]


def store_past(database, tracks):
    """One track's passes go through the centre's own code. The other tracks are copies of it, made in SQL."""
    rng, intake = np.random.default_rng(2), Intake(database, TrackLimits())
    vehicles = [Vehicle(vehicle.name, "past") for vehicle in vehicles_of(0)]

    def take(messages):
        intake.take([Delivery(*wire(message)) for message in messages], time.time())

    def settle():
        while catch_up(database, TrackLimits(), time.time()):
            pass

    for first in range(0, PASSES, 10):
        take(
            vehicles[n % len(vehicles)].batch(*one_pass(0, n, 1.9 * n, rng)) for n in range(first, first + 10)
        )
    settle()
    calibrate(database, time.time())
    settle()
    for track in range(1, tracks):
        with database.write() as connection:
            _copy_track(connection, track)
    for track in range(tracks):
        vehicle = Vehicle(vehicles_of(track)[0].name, "alerts")
        places_m = 100.0 * np.arange(7, SEGMENTS_PER_TRACK, _DEFECT_EVERY) + 50
        values_mm = [11.0] + [9.5] * (len(places_m) - 1)
        take(
            vehicle.alert(mm, m, 170, track=track_name(track))
            for mm, m in zip(values_mm, places_m, strict=True)
        )
        take(vehicle.status() for vehicle in vehicles_of(track))
    with database.write() as connection:
        count(connection, "calibrated_results", (tracks - 1) * RESULTS_PER_TRACK)


def _copy(connection, source, where, **changed):
    columns = [changed.get(one.name, one) for one in source.c]
    connection.execute(insert(source).from_select(list(source.c), select(*columns).where(where)))


def _copy_track(connection, track):
    offset, name = track * SEGMENTS_PER_TRACK, track_name(track)

    copy = partial(_copy, connection)

    def renamed(text):
        return func.replace(text, track_name(0), name)

    segments, passes, checkpoints, gains = schema.segments, schema.passes, schema.checkpoints, schema.gains
    moved = {"id": segments.c.id + offset, "lat": segments.c.lat + track * _TRACKS_APART_DEGREES}
    copy(segments, segments.c.id <= SEGMENTS_PER_TRACK, track=literal(name), **moved)
    first = passes.c.segment_id <= SEGMENTS_PER_TRACK
    copy(passes, first, segment_id=passes.c.segment_id + offset, vehicle=renamed(passes.c.vehicle))
    copy(
        checkpoints,
        checkpoints.c.segment_id <= SEGMENTS_PER_TRACK,
        segment_id=checkpoints.c.segment_id + offset,
    )
    copy(gains, gains.c.vehicle.startswith(f"{track_name(0)}-"), vehicle=renamed(gains.c.vehicle))
    count(connection, "segment_results", RESULTS_PER_TRACK)


def record_tamping(database, tracks):
    """A kilometre in every ten, each in another week."""
    works = [
        {
            "track": track_name(track),
            "start_m": km * 1000.0,
            "end_m": (km + 1) * 1000.0,
            "time_s": on_day(30 + 2 * km),
        }
        for track in range(tracks)
        for km in range(0, SEGMENTS_PER_TRACK // 10, 10)
    ]
    with database.write() as connection:
        connection.execute(insert(schema.maintenance).values(work="tamping"), works)


def forecast_past(database, tracks):
    """As with the passes, the first track is forecast by the centre's own code, and the others are copies."""
    segments, first = schema.segments, schema.segments.alias()
    is_copy = segments.c.id > SEGMENTS_PER_TRACK
    with database.write() as connection:
        connection.execute(update(segments).where(is_copy).values(unforecast_changes=0))
    while refresh_forecasts(database):
        pass
    with database.write() as connection:
        due_s = select(first.c.limit_s).where(first.c.id == (segments.c.id - 1) % SEGMENTS_PER_TRACK + 1)
        connection.execute(update(segments).where(is_copy).values(limit_s=due_s.scalar_subquery()))
        for offset in range(SEGMENTS_PER_TRACK, tracks * SEGMENTS_PER_TRACK, SEGMENTS_PER_TRACK):
            for source in (forecasts, day_means):
                key = source.c.segment_id
                _copy(connection, source, key <= SEGMENTS_PER_TRACK, segment_id=key + offset)
        connection.exec_driver_sql("ANALYZE")


def thicken(database, copies):
    """Give each stored pass so many more, in the minutes before it. The states do not take them in."""
    passes = schema.passes
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TEMPORARY TABLE first AS SELECT * FROM passes")
        first = table("first", *map(column, passes.c.keys()))
        for number in range(1, copies + 1):
            columns = [one - 70 * number if one.name == "time_s" else one for one in first.c]
            connection.execute(insert(passes).from_select(list(passes.c), select(*columns)))
        connection.exec_driver_sql("DROP TABLE first")
        connection.execute(update(schema.segments).values(unforecast_changes=1))
        connection.exec_driver_sql("ANALYZE")


def live_messages(tracks, results, per_message):
    """Every vehicle's next kilometres, interleaved, with the states, ride and comfort that an agent adds."""
    rng, runs = np.random.default_rng(3), []
    length = max(results // (tracks * VEHICLES_PER_TRACK) // per_message, 1) * per_message
    for track in range(tracks):
        for number, vehicle in enumerate(vehicles_of(track)):
            # Each starts on its own fifth of the line, and goes round again an hour after its last start.
            first = number * SEGMENTS_PER_TRACK // VEHICLES_PER_TRACK
            laps = range(-(-(first + length) // SEGMENTS_PER_TRACK))
            run = [
                each for lap in laps for each in one_pass(track, number, 199 + number / 10 + lap / 24, rng)
            ]
            run = run[first : first + length]
            runs.append(
                [wire(_batch(vehicle, run[n : n + per_message])) for n in range(0, length, per_message)]
            )
    return [message for at_once in zip(*runs, strict=True) for message in at_once], len(runs) * length


def _batch(vehicle, results):
    first = results[0]
    where = {"track": first.track, "time_s": first.time_s}
    unknown = dict.fromkeys(
        ("rate_mm_per_year", "rate_error_mm_per_year", "last_maintenance_s", "limit_date_s")
    )
    state = SegmentState(**where, start_m=first.start_m, sd_mm=1.0, sd_error_mm=0.01, passes=20, **unknown)
    ride = RideSection(
        **where, start_m=first.start_m, end_m=results[-1].end_m, zone="straight", z_rms_mps2=0.2
    )
    comfort = Comfort(**where, chainage_m=first.start_m, x_mps2=0.1, y_mps2=0.1, z_mps2=0.1)
    states = [replace(state, start_m=result.start_m) for result in results]
    return vehicle.batch(*results, states=states, ride=[ride], comfort=[comfort] * 2)
