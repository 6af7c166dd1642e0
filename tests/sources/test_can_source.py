import os
from dataclasses import replace

import can
import cantools
import numpy as np
import pytest

from permway.errors import InputError
from permway.sources.live.devices import Devices
from permway_sim import wire
from tests.support.wire import configs, listen

DBC = """VERSION ""
BU_: N
BO_ 2566844926 Imu: 8 N
 SG_ Page M : 0|2@1+ (1,0) [0|0] "" N
 SG_ Z m0 : 15|12@0- (0.01,1) [0|0] "g" N
 SG_ Y m1 : 8|16@1- (0.001,0) [0|0] "m/s^2" N
 SG_ Volts m1 : 24|16@1+ (1,0) [0|0] "V" N
BO_ 5 Other: 8 N
 SG_ Y : 0|16@1- (1,0) [0|0] "" N
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "imu.dbc").write_text(DBC)
    signals = {"body_z": "Z", "body_y": "Imu.Y"}
    return {"kind": "can", "channel": "none", "dbc": tmp_path / "imu.dbc", "signals": signals, "rate_hz": 100}


def samples_arrive(live, blocks):
    return any(device.alive for device in live.devices)


def test_multiplexed_extended_frames_give_what_cantools_gives_though_the_clock_steps(table):
    message = cantools.database.load_string(DBC).get_message_by_name("Imu")
    live = Devices(configs([table]))
    z_g, series = np.random.default_rng(0).integers(-2000, 2000, 500) / 100 + 1, []
    for n, value in enumerate(z_g):
        pages = ({"Page": 0, "Z": value}, {"Page": 1, "Y": 0.5, "Volts": 0})
        now_s, wall_s = 1 + n / 100, 1e9 + n / 100 - 3600 * (n > 300)
        stamp_s = wall_s - 0.002 + 3600 * (n == 301)
        frames = [can.Message(stamp_s, message.frame_id, data=message.encode(page)) for page in pages]
        frames += [
            can.Message(stamp_s, message.frame_id, data=b"\0"),
            can.Message(stamp_s, 77, data=bytes(8)),
        ]
        reader, adapter = live.devices[0].reader, live.devices[0].adapter
        reader.is_open, reader.polled_s = True, now_s
        reader.put(now_s, replace(adapter.collect(frames), wall_s=wall_s, span_s=0.01), after_break=False)
        series += [one for one in live.poll(now_s, wall_s).series if "body_z" in one.channels]
    assert np.concatenate([one.channels["body_z"] for one in series]) == pytest.approx(z_g * 9.80665)
    assert np.diff(np.concatenate([one.time_s for one in series])) == pytest.approx(0.01, rel=1e-3)
    assert live.health()[0].counts["bad_frames"] == 500


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"signals": {"body_z": "Nothing"}}, "imu.dbc: no signal 'Nothing'"),
        ({"signals": {"body_z": "Y"}}, "could be Imu.Y or Other.Y"),
        ({"signals": {"body_z": "Volts"}}, "state the unit of body_z"),
        ({"signals": {"body_z": ["Z", "Other.Y"]}}, "must be in one message"),
        ({"counters": ["Other.Y"]}, "none of its signals is mapped"),
        ({"interface": "sockcan"}, "'sockcan' is no CAN interface"),
    ],
)
def test_a_wrong_mapping_is_refused_at_the_start(table, change, cause):
    with pytest.raises(InputError, match=cause):
        Devices(configs([table | change]))


def test_nothing_is_sent_on_the_bus_through_frames_requests_errors_and_bus_off(table, tmp_path):
    link = {"interface": "virtual", "channel": str(tmp_path)}
    imu = {"arbitration_id": 2566844926 & 0x1FFFFFFF}
    provocations = [
        can.Message(**imu, data=bytes(8)),
        can.Message(**imu, is_remote_frame=True, dlc=8),
        can.Message(arbitration_id=0x7DF, is_extended_id=False, data=b"\x02\x01\x00"),
        can.Message(arbitration_id=0x04, is_error_frame=True),
    ]

    def provoke(live, blocks):
        health = live.health()[0]
        for message in provocations:
            vehicle.send(message)
        if health.counts.get("error_frames") and not health.counts["reopens"]:
            vehicle.send(can.Message(arbitration_id=0x40, is_error_frame=True))
        return health.counts["reopens"] and samples_arrive(live, blocks)

    with can.Bus(**link) as vehicle:
        listen([table | link], provoke)
        assert vehicle.recv(0.05) is None
        # The same listener does hear a node that sends.
        with can.Bus(**link) as talker:
            talker.send(provocations[0])
        assert vehicle.recv(1) is not None


def test_a_serial_adapter_is_opened_listen_only_and_given_no_frame(table, tmp_path):
    adapter = wire.Pty(tmp_path / "slcan")
    adapter.plug()
    held_open = os.open(tmp_path / "slcan", os.O_RDONLY | os.O_NOCTTY)
    link = {"interface": "slcan", "channel": adapter.link["port"], "options": {"sleep_after_open": 0}}

    def feed(live, blocks):
        adapter.send(b"T18FEF1FE8" + b"00" * 8 + b"\rR18FEF1FE8\r")
        return samples_arrive(live, blocks)

    listen([table | link | {"bitrate": 500_000}], feed)
    written = os.read(adapter.descriptor, 1000)
    os.close(held_open)
    adapter.unplug()
    # Close, set the bit rate, listen. Never O, which acknowledges, nor any of t, T, r and R.
    assert set(written.split()) == {b"C", b"S6", b"L"}
