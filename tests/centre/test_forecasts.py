"""One due date, from the code of `permway forecast`, wherever the centre shows one."""

import io
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from permway.centre import forecasting
from permway.centre.collector import catch_up
from permway.centre.forecasts import stored_forecasts, stored_tampings
from permway.centre.intake import Intake
from permway.centre.parsing import Delivery
from permway.forecast.auto.model import fit_auto
from permway.forecast.histories import from_frame
from permway.forecast.plan import PlanRequest, make_plan
from permway.forecast.table import forecast_table
from permway.forecast.work.from_forecast import WorkRequest, plan_work
from permway.model.units import SECONDS_PER_DAY, SECONDS_PER_YEAR
from permway.uplink.messages import utc
from tests.centre.test_service import started
from tests.support.centre import Vehicle, on_day, segment, wire
from tests.support.mosquitto import Subscriber, wait_until


def take(centre, days, by_start_m):
    vehicle = Vehicle("unit-a")
    centre.take(
        *(
            vehicle.batch(*(segment(m, on_day(day), float(sd_mm[n])) for m, sd_mm in by_start_m.items()))
            for n, day in enumerate(days)
        )
    )


def test_list_chart_and_export_show_the_due_date_that_the_forecast_gives(either):
    days = np.arange(0, 200, 5.0)
    sd_mm = 0.8 + days / 500 + np.random.default_rng(1).normal(0, 0.03, len(days))
    take(either, days, {0: sd_mm})
    passes = pd.DataFrame({"track": "up", "start_m": 0, "time_s": on_day(days), "sd_mm": sd_mm})
    shown = either.api.read("segment", track="up", chainage_m=50)
    known = from_frame(passes.assign(sd_limit_mm=1.4, sd_error_mm=0.04))
    expected = forecast_table(known, fit_auto(known), on_day(290)).iloc[0]
    exported = pd.read_csv(io.BytesIO(either.api.get("/api/export/states.csv").content))
    (listed,) = either.api.read("segments")["segments"]
    dates = [
        shown["limit_date"],
        shown["forecast"]["limit_date"],
        listed["limit_date"],
        exported["limit_date"][0],
    ]
    assert [date[:10] for date in dates] == [utc(expected.limit_date).date().isoformat()] * 4
    with either.database.read() as connection:
        stored = stored_forecasts(connection, on_day(290)).iloc[0]
    for name in ("sd_mm", "low_mm", "high_mm", "p_over_limit"):
        assert stored[name] == pytest.approx(expected[name], abs=0.01)


def test_recorded_tamping_moves_the_due_date(either):
    days = np.arange(0, 200, 5.0)
    take(either, days, {0: 0.7 + days % 100 / 150})
    before = either.api.read("segment", track="up", chainage_m=50)
    assert before["limit_date"] < utc(on_day(215)).isoformat()
    work = {"track": "up", "start_m": 0, "end_m": 100, "date": utc(on_day(198)).isoformat()}
    either.api.post("/api/maintenance", json=work).raise_for_status()
    either.catch_up()
    after = either.api.read("segment", track="up", chainage_m=50)
    assert utc(on_day(290)).isoformat() < after["limit_date"] < utc(on_day(315)).isoformat()
    with either.database.read() as connection:
        assert stored_tampings(connection)["time_s"].tolist() == pytest.approx([on_day(100)], abs=1)


def test_a_thaw_and_a_zero_are_no_maintenance_and_a_winters_limit_is_named(centre):
    days = np.arange(-900, 0, 14.0)
    take(centre, days, {0: 0.8 + heave_mm(days), 5000: np.where(days > -60, 0.0, 0.9)})
    heaved, zeroed = centre.api.read("segments")["segments"]
    assert heaved["last_maintenance"] is zeroed["last_maintenance"] is zeroed["limit_season"] is None
    assert heaved["limit_season"].startswith("winter")
    assert zeroed["sd_mm"] == pytest.approx(0.9, abs=0.01)


def test_an_empty_centre_has_empty_tables(centre):
    with centre.database.read() as connection:
        assert stored_forecasts(connection, on_day(0)).empty
        assert stored_tampings(connection, ["up"]).empty


def test_a_running_centre_forecasts_by_itself(mosquitto, tmp_path):
    vehicle = Vehicle("unit-a")
    with ExitStack() as stack:
        api = started(stack, mosquitto, tmp_path)
        publisher = stack.enter_context(Subscriber(mosquitto.port))
        for day in range(0, 200, 20):
            publisher.publish(*wire(vehicle.batch(segment(0, on_day(day), 0.81 + day / 500))))

        def is_due_near_day_295():
            dates = [each["limit_date"] or "" for each in api.read("segments")["segments"]]
            return any(utc(on_day(280)).isoformat() < date < utc(on_day(320)).isoformat() for date in dates)

        wait_until(is_due_near_day_295, "the due date")


def heave_mm(days):
    day_of_year = on_day(days) % SECONDS_PER_YEAR / SECONDS_PER_DAY
    return np.interp(day_of_year, [0, 30, 75, 105, 330, 365], [0.6, 0.8, 0.8, 0, 0, 0.6])


def test_frost_heave_makes_no_repeat_site_but_a_wet_bed_under_it_does(either, tmp_path):
    days = np.arange(-2200, 0, 14.0)
    july = -(on_day(0) % SECONDS_PER_YEAR / SECONDS_PER_DAY) + 182
    tamped = july - 365.25 * np.array([5, 3, 1])
    age_years = (days - tamped[0]) % 730.5 / 365.25
    noise_mm = np.random.default_rng(4).normal(0, 0.02, len(days))
    # Hard and mild winters take turns.
    winters_mm = heave_mm(days) * (1 + 0.2 * (-1) ** np.floor(age_years)) + noise_mm
    take(either, days, {0: 0.6 + 0.2 * age_years + winters_mm, 5000: 0.8 + 0.8 * age_years + winters_mm})
    for day in tamped:
        for start_m in (0, 5000):
            work = {"track": "up", "start_m": start_m, "end_m": start_m + 100}
            work["date"] = utc(on_day(day)).isoformat()
            either.api.post("/api/maintenance", json=work).raise_for_status()
    either.catch_up()
    for name in ("passes", "maintenance"):
        (tmp_path / f"{name}.csv").write_bytes(either.api.get(f"/api/export/{name}.csv").content)
    request = PlanRequest(at_s=on_day(100), tamping=tmp_path / "maintenance.csv", backtest=False)
    work = plan_work(make_plan([tmp_path / "passes.csv"], request), WorkRequest())
    assert work.repeats["start_m"].tolist() == [5000]
    for jobs in (work.jobs, pd.DataFrame(either.api.read("plan/jobs")["jobs"])):
        assert jobs["verdict"][jobs["start_m"] == 0].tolist() == ["worked"] * 3
        assert (jobs["verdict"][jobs["start_m"] == 5000] == "did not hold").sum() >= 2


FORECAST = {"kind": "level_forecast", "severity": "alert", "limit": 90.0, "unit": "days", "length_m": 100.0}


def test_a_forecast_alert_follows_the_due_date(centre):
    days = np.arange(0, 200, 5.0)
    take(centre, days, {0: 0.7 + days % 100 / 160})
    centre.take(Vehicle("unit-b").alert(80.0, 50.0, 195, **FORECAST))
    assert centre.api.alerts()[0]["value"] == pytest.approx(17, abs=8)
    take(centre, np.arange(196, 200.0), {0: [1.33, 1.35, 1.37, 1.38]})
    due = pd.Timestamp(centre.api.read("segment", track="up", chainage_m=50)["limit_date"]).timestamp()
    assert centre.api.alerts()[0]["value"] == pytest.approx((due - on_day(199)) / SECONDS_PER_DAY, abs=0.1)


@pytest.mark.parametrize(("calm_mm", "days_left"), [(0.25, []), (0.8, [60])])
def test_a_forecast_alert_in_autumn_stands_only_if_the_winter_will_reach_the_limit(
    centre, calm_mm, days_left
):
    new_year = -(on_day(0) % SECONDS_PER_YEAR / SECONDS_PER_DAY)
    days = new_year - np.arange(0, 1500, 7.0)[::-1] - 60
    centre.take(Vehicle("unit-b").alert(80.0, 50.0, days[-1], **FORECAST))
    take(centre, days, {0: calm_mm + heave_mm(days)})
    assert [alert["value"] for alert in centre.api.alerts()] == pytest.approx(days_left, abs=10)


def test_forecasts_give_way_to_a_backlog_but_never_stop(centre, monkeypatch):
    batch = Vehicle("unit-a").batch(*(segment(n * forecasting.STRETCH_M, on_day(0)) for n in range(3)))
    Intake(centre.database, centre.limits).take([Delivery(*wire(batch))], time.time())
    catch_up(centre.database, centre.limits, time.time())
    now = SimpleNamespace(time_s=0.0, is_behind=True)
    monkeypatch.setattr(forecasting, "time", SimpleNamespace(monotonic=lambda: now.time_s, time=time.time))
    forecaster = forecasting.Forecaster(centre.database, lambda: now.is_behind)
    for now.time_s, now.is_behind, expected in (
        (1.0, True, 0),
        (6.0, True, 1),
        (7.0, True, 1),
        (7.0, False, 3),
    ):
        forecaster.work_if_rested(time.time())
        with centre.database.read() as connection:
            assert len(stored_forecasts(connection, on_day(1))) == expected
