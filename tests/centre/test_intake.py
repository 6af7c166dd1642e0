"""Duplicates, gaps and messages that cannot be used."""

import json
import time

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from permway.centre import ledger
from permway.uplink.messages import Reply, Request, VehicleStatus
from tests.support.centre import Vehicle, on_day, segment, wire


def asked(centre, after_s):
    with centre.database.write() as connection:
        ledger.ask_for_gaps(connection, time.time() + after_s)
        resends = [Request.decode(payload).resend for _, payload in ledger.take_requests(connection)]
    return sorted((resend.first_seq, resend.last_seq) for resend in resends)


@given(st.sets(st.integers(0, 40)), st.integers(0, 45))
def test_holes_are_exactly_the_numbers_not_received(numbers, last_seq):
    holes = ledger.holes(ledger.merged((seq, seq) for seq in numbers), last_seq)
    assert [seq for first, last in holes for seq in range(first, last + 1)] == sorted(
        set(range(1, last_seq + 1)) - numbers
    )


def test_duplicates_are_dropped_within_a_batch_and_between_batches(either):
    vehicle = Vehicle("unit-a")
    alert, batch = vehicle.alert(), vehicle.passing(0, 12.0)
    either.take(alert, alert, batch)
    either.take(batch, alert)
    status = either.api.read("status")
    assert (status["messages"], status["duplicates"]) == ({"alerts": 1, "segments": 1}, 3)
    assert [state["passes"] for state in either.api.read("segments")["segments"]] == [1, 1, 1]


def test_gaps_are_asked_for_from_the_start_of_the_stream_to_its_lost_tail(either):
    vehicle = Vehicle("unit-a")
    sent = [vehicle.passing(day) for day in range(9)]
    either.take(sent[3], sent[4], sent[6], vehicle.status(issued_seq=9))
    assert asked(either, 0) == []
    assert asked(either, 3) == [(1, 3), (6, 6), (8, 9)]
    assert asked(either, 4) == []
    either.take(Reply(vehicle="unit-a", stream="first", gone=[(1, 2)]), sent[2], sent[5], sent[7])
    assert asked(either, 3) == [(9, 9)]
    (stream,) = either.api.vehicles()["unit-a"]["streams"]
    assert (stream["received"], stream["missing"], stream["lost"]) == (6, 1, 2)


def test_a_last_will_keeps_the_figures_and_stops_the_asking_until_the_vehicle_is_back(centre):
    vehicle = Vehicle("unit-a")
    centre.take(vehicle.status(issued_seq=4, backlog=7, sensors={"bogie_y": "sensor_stuck"}))
    centre.take(VehicleStatus(vehicle="unit-a", online=False))
    shown = centre.api.vehicles()["unit-a"]
    assert (shown["online"], shown["backlog"], shown["sensors"]) == (False, 7, {"bogie_y": "sensor_stuck"})
    assert asked(centre, 1000) == []
    centre.take(vehicle.status(issued_seq=4))
    assert asked(centre, 3) == [(1, 4)]


def test_unusable_messages_are_counted_and_set_aside_and_hold_up_nothing(either):
    vehicle = Vehicle("unit-a")
    topic, payload = wire(vehicle.alert())
    event = json.loads(payload)
    batch_topic, batch = wire(vehicle.passing(0))
    malformed = [
        (topic, b"\xff\x00{"),
        (topic, b""),
        (topic, b"[" * 20_000),
        (topic, json.dumps(event | {"value": float("nan")}).encode()),
        (topic, json.dumps({name: value for name, value in event.items() if name != "seq"}).encode()),
        ("permway/<b> x/alerts", payload),
        (batch_topic, batch[:40]),
        (batch_topic, b"\x81\x90\x01"),
        wire(vehicle.batch(segment(float("nan"), on_day(0)))),
        wire(vehicle.batch(segment(0, on_day(0), sd_mm=-1.0))),
    ]
    newer = [
        (topic, json.dumps(event | {"schema": 2}).encode()),
        (batch_topic, msgpack.packb({"schema": 2, "rows": []})),
    ]
    oversized = [(topic, payload + b" " * 40_000), (batch_topic, bytes(1_000_001))]
    misdated = [vehicle.passing(900), vehicle.batch(segment(0, 12.0), dated=False)]
    either.take(*malformed, *newer, vehicle.alert(), *oversized, *misdated)
    expected = {"malformed": len(malformed), "unknown_version": 2, "oversized": 2, "misdated": 2}
    assert either.api.read("status")["set_aside"] == expected
    assert len(either.api.read("set-aside")["messages"]) == sum(expected.values())
    assert len(either.api.alerts()) == 1
    assert either.api.read("segments")["segments"] == []


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_message_that_the_database_cannot_hold_is_set_aside_alone(either):
    vehicle = Vehicle("unit-a")
    either.take(vehicle.alert(chainage_m=0.0), vehicle.alert(track="u\0p"), vehicle.alert())
    assert (len(either.api.alerts()), either.api.read("status")["set_aside"]) == (2, {"malformed": 1})


def test_a_vehicle_is_who_its_topic_says(centre):
    victim = Vehicle("unit-a")
    genuine = victim.alert()
    centre.take(genuine, ("permway/unit-b/alerts", victim.alert(chainage_m=50.0, id=genuine.id).encode()))
    assert {one["chainage_m"]: one["vehicle"] for one in centre.api.alerts()} == {
        1850: "unit-a",
        50: "unit-b",
    }
    assert centre.api.vehicles()["unit-a"]["streams"][0]["last_seq"] == 1


@pytest.mark.parametrize("date", ["2099-01-01T00:00:00Z", "9999-12-31T23:59:59.9999Z"])
def test_an_alert_from_the_far_future_is_listed_and_its_closure_hides_no_later_one(centre, date):
    vehicle = Vehicle("unit-a")
    centre.take(vehicle.alert(time=date))
    centre.api.act(*centre.api.alerts(), "close")
    centre.take(vehicle.alert(day=201))
    assert len(centre.api.alerts()) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_clock_that_steps_back_does_not_keep_a_cleared_alert_open(centre, order):
    vehicle = Vehicle("unit-a")
    raised = vehicle.alert(day=5)
    for event in [raised, vehicle.follow_up(raised, "cleared", day=4)][::order]:
        centre.take(event)
    assert (len(centre.api.alerts()), len(centre.api.alerts("ended"))) == (0, 1)


def test_a_fault_with_no_place_or_unit_is_shown(centre):
    topic, payload = wire(Vehicle("unit-a").alert(kind="sensor_stuck"))
    unknown = dict.fromkeys(["track", "chainage_m", "value", "limit", "unit"])
    centre.take((topic, json.dumps(json.loads(payload) | unknown | {"id": 7}).encode()))
    assert [(one["id"], one["track"]) for one in centre.api.alerts()] == [("7", "unmapped")]
