import json
from dataclasses import replace

import msgpack
import pytest

from permway.uplink.messages import MAX_PAYLOAD_BYTES, Alert, Batch, decode
from tests.support.agent import alert_event, segment

REQUIRED = "schema vehicle stream seq id event time kind severity track chainage_m value limit unit".split()  # noqa: SIM905
ALERT = Alert.from_event(alert_event(), vehicle="v", stream="s", seq=1)


def test_an_alert_is_flat_json_and_gives_its_event_back():
    flat = json.loads(ALERT.encode())
    assert flat.keys() >= {*REQUIRED, "position_error_m", "lat", "lon", "dated"}
    assert (flat["time"], flat["chainage_m"]) == ("2026-01-01T08:00:00Z", 500)
    assert decode("permway/v/alerts", ALERT.encode()).to_event() == alert_event()


def test_the_required_fields_suffice_and_unknown_ones_are_ignored():
    flat = {name: json.loads(ALERT.encode())[name] for name in REQUIRED}
    flat |= {"added_later": 1, "time": "2026-01-01T08:00:00"}
    assert Alert.decode(json.dumps(flat).encode()).time == ALERT.time


def test_a_value_that_is_not_a_number_goes_out_as_null():
    event = alert_event()
    event = replace(event, finding=replace(event.finding, value=float("nan")))
    assert json.loads(Alert.from_event(event, vehicle="v").encode())["value"] is None


def test_a_batch_is_plain_msgpack():
    batch = Batch(vehicle="v", segments=[segment()])
    assert msgpack.unpackb(batch.encode())["segments"][0]["status"] == "measured"
    assert decode("permway/v/segments", batch.encode()) == batch


@pytest.mark.parametrize(
    ("topic", "payload"),
    [
        ("permway/other/alerts", ALERT.encode()),
        ("permway/v/alerts", ALERT.encode().replace(b'"schema":1', b'"schema":2')),
        ("permway/v/alerts", ALERT.encode()[:-1]),
        ("permway/v/alerts", ALERT.encode() + b" " * MAX_PAYLOAD_BYTES),
        ("permway/v/segments", b"\xc1"),
        ("permway/v/segments", b"\x91" * 5000),
        ("permway/v/segments", b"\x81\x90\x01"),
        ("permway/v/unknown", b"{}"),
    ],
    ids=range(8),
)
def test_a_bad_message_is_a_value_error(topic, payload):
    with pytest.raises(ValueError):
        decode(topic, payload)
