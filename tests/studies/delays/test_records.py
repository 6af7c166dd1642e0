import numpy as np
import pandas as pd
import pytest

from permway.config.logs import TextOptions
from permway.errors import InputError
from permway.studies.delays.fitting import FitOptions, mark_delays
from permway.studies.delays.records import ACTUAL, PLANNED, read_records, recorded_trips
from permway.studies.delays.weather import WeatherTable, covariates_of
from permway_sim.trips import Winter, simulate_trips

HEADER = "trip,from_km,to_km,planned_departure,actual_departure,planned_arrival,actual_arrival"


@pytest.fixture
def read(tmp_path):
    def run(*rows, more="", zone="UTC"):
        (tmp_path / "runs.csv").write_text("\n".join([HEADER + more, *rows]) + "\n")
        return read_records(tmp_path / "runs.csv", TextOptions(timezone=zone))

    return run


def test_three_minutes_lost_is_primary_and_five_minutes_late_is_punctual(read):
    sections, _, _ = read(
        "a,0,9,08:00,08:00,08:10,08:13", "a,9,20,08:10,08:13,08:20,08:25", "a,20,30,08:20,08:25,08:30,08:36"
    )
    marked = mark_delays(sections, FitOptions())
    assert list(marked["primary"]) == [True, False, False]
    assert list(marked["event_number"]) == [1, 2, 2]
    assert list(marked["state"]) == [0, 0, 1]


def test_missing_times_follow_from_the_latest_and_the_plan(read):
    sections, _, notes = read(
        "a,0,9,08:00,08:04,08:10,",
        "a,9,20,08:12,,08:20,08:29",
        "a,20,30,08:21,,08:30,",
        "b,0,9,09:00,,09:10,09:11",
        "cancelled,0,9,10:00,,10:10,",
    )
    sections = recorded_trips(sections, notes)
    assert list(sections["late_min"]) == [4, 9, 9, 1]
    assert list(sections["lost_min"]) == [0, 5, 0, 1]
    assert [note[-2] for note in notes] == ["1", "5"]


@pytest.mark.parametrize("day", ["", "2026-01-05 "])
def test_midnight_is_passed_with_no_date_or_with_the_day_of_departure(read, day):
    sections, _, _ = read(
        f"a,0,9,{day}23:40,{day}23:41,{day}23:58,{day}00:03,2026-01-05",
        f"a,9,20,{day}23:59,{day}00:03,{day}00:01,{day}00:06,2026-01-05",
        f"b,0,9,{day}23:50,{day}23:50,{day}00:01,{day}23:59,2026-01-05",
        more=",date",
    )
    assert list(sections["late_min"]) == [5, 5, -2]
    assert pd.Timestamp(sections["arrival_s"].iloc[1], unit="s") == pd.Timestamp("2026-01-06 00:06")


@pytest.mark.parametrize("night", ["2025-10-26", "2026-03-29"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S%z", "%H:%M"])
def test_delays_hold_through_a_change_of_the_clocks(tmp_path, night, form):
    table = pd.DataFrame(
        simulate_trips(1, Winter(law="cox", trips=30, spots=25, length_km=300, primary_per_km=0.005))
    )
    leaves = pd.Timestamp(night) + pd.to_timedelta(table.groupby("trip").ngroup() * 7 - 130, unit="min")
    shift = leaves - table.groupby("trip")["planned_departure"].transform("first")
    late_min = (table["actual_arrival"] - table["planned_arrival"]).dt.total_seconds() / 60
    local = {
        name: (table[name] + shift).dt.tz_localize("UTC").dt.tz_convert("Europe/Stockholm")
        for name in PLANNED + ACTUAL
    }
    written = {name: times.dt.strftime(form) for name, times in local.items()}
    table.assign(**written, date=local["planned_departure"].dt.date).to_csv(
        tmp_path / "runs.csv", index=False
    )
    sections, _, notes = read_records(tmp_path / "runs.csv", TextOptions(timezone="Europe/Stockholm"))
    np.testing.assert_array_equal(sections["late_min"], late_min)
    assert not notes


def test_a_train_number_serves_on_several_days_and_in_both_directions(read):
    sections, _, _ = read(
        "7,0,9,08:00,08:00,08:10,08:10,2026-01-05",
        "7,9,30,08:10,08:10,08:20,08:20,2026-01-05",
        "8,21,0,09:10,09:10,09:20,09:20,2026-01-05",
        "8,30,21,09:00,09:00,09:10,09:10,2026-01-05",
        "7,0,9,08:00,08:00,08:10,08:10,2026-01-06",
        more=",date",
    )
    assert list(zip(sections["run"], sections["start_km"], strict=True)) == [
        (0, 0),
        (0, 9),
        (1, 0),
        (2, 0),
        (2, 9),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,5,20,08:10,08:10,08:20,08:20", "line 3: the section overlaps"),
        ("a,0,9,08:00,08:00,08:10,08:15", "line 3: the section overlaps"),
        ("a,9,20,08:10,08:10,07:20,07:20", "line 3: the planned times run backwards.*--timezone"),
        ("a,9,20,,08:10,08:20,08:20", "line 3: a planned time is empty"),
        ("a,9,20,08:10,soon,08:20,08:20", "line 3, column 'actual_departure'"),
    ],
)
def test_records_that_cannot_be_are_refused_by_line(read, row, message):
    with pytest.raises(InputError, match=message):
        read("a,0,9,08:00,08:00,08:10,08:10", row)


@pytest.mark.parametrize("by", ["km", "coordinates", "spots"])
def test_weather_is_the_mean_of_both_ends_at_the_nearest_place_and_hour(read, tmp_path, by):
    sections, own, _ = read(
        "a,0,22,08:00,08:20,08:15,08:40,2026-01-05,60,15,60.2,15",
        "a,22,44,08:15,08:40,09:10,09:35,2026-01-05,60.2,15,60.4,15",
        "b,0,22,12:00,12:00,12:15,12:15,2026-01-05,60,15,60.2,15",
        more=",date,from_lat,from_lon,to_lat,to_lon",
    )
    hourly = pd.DataFrame(
        {
            "time": f"2026-01-05 {hour}:00",
            "km": km,
            "lat": 60 + km / 111,
            "lon": 15.01,
            "Temperature [°C]": km + hour,
        }
        | {"precipitation": 0.2 * (km == 1 and hour == 8)}
        for km in (1, 12, 20, 38, 45)
        for hour in (8, 9, 10)
        if (km, hour) != (45, 10)
    )
    hourly.drop(columns=["lat", "lon"] if by == "km" else "km").to_csv(tmp_path / "weather.csv", index=False)
    (tmp_path / "spots.csv").write_text("km,lat,lon\n0,60,15\n44,60.4,15\n")
    weather = WeatherTable(
        tmp_path / "weather.csv", TextOptions(), tmp_path / "spots.csv" if by == "spots" else None
    )
    found = covariates_of(tmp_path / "runs.csv", sections, own, None, weather)
    assert list(found) == ["temperature", "precipitation"]
    np.testing.assert_allclose(found, [[(9 + 29) / 2, 1], [(29 + 48) / 2, 0], [np.nan, np.nan]])
