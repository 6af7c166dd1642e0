"""Sources side by side, and the date."""

from dataclasses import replace

import numpy as np
import pytest

from permway.sources.live.utc import GnssClock
from permway_sim import wire
from tests.support.wire import SYSTEM_UTC_S, Bench, assert_promises_kept, channel, ramp

GNSS_UTC_S = SYSTEM_UTC_S + 86_400


def fixes(seconds, start_s=GNSS_UTC_S, tunnel=slice(0), delivery=wire.Delivery(jitter_s=0.08)):  # noqa: B008
    lat = np.arange(float(seconds))
    lat[tunnel] = np.nan
    return wire.nmea_traffic({"time": start_s + np.arange(seconds), "lat": lat, "lon": lat * 0 + 5}, delivery)


def test_sources_with_their_own_rates_and_drifts_stay_in_step(tmp_path):
    axles = wire.binary_traffic(ramp(80, 500), wire.Delivery(400, 0.016, 0.003))
    body = wire.can_traffic(ramp(80, 100, ["body_z"]), tmp_path / "bus.dbc", wire.Delivery(-400, 0, 0.002))
    blocks = list(Bench(axles, body, fixes(80)).run(80))
    assert_promises_kept(blocks)
    for name, tolerance_s in (("axle_left_z", 0.006), ("body_z", 0.006), ("lat", 0.02)):
        time_s, taken_s = channel(blocks, name)
        assert np.abs(time_s - taken_s)[time_s > 40].max() < tolerance_s


def test_a_silent_source_holds_the_others_up_only_for_its_silence():
    bench = Bench(wire.binary_traffic(ramp(20)), wire.text_traffic(ramp(20, 100, ["body_z"])))
    blocks = list(bench.run(5))
    bench.cut = {1}
    blocks += bench.run(5.75)
    assert blocks[-1].until_s < 5.1
    blocks += bench.run(8)
    assert blocks[-1].until_s > 7.9
    assert [(one.name, one.state) for one in bench.live.health()] == [
        ("serial1", "up"),
        ("serial2", "silent"),
    ]
    bench.cut = {0, 1}
    blocks += bench.run(12)
    assert blocks[-1].until_s > 11.4
    bench.cut = set()
    blocks += bench.run(15)
    assert_promises_kept(blocks)
    assert channel(blocks, "body_z")[1][-1] > 14.9


def test_a_consumer_that_stalls_loses_the_oldest_data_and_counts_it():
    bench = Bench(wire.binary_traffic(ramp(30)))
    list(bench.run(5))
    bench.live.devices[0].adapter.backlog_limit = 4000
    bench.now_s = 20
    blocks = list(bench.run(22))
    time_s, taken_s = channel(blocks, "axle_left_z")
    assert 17 < taken_s[0] < 19
    assert np.abs(time_s - taken_s).max() < 0.01
    assert bench.counts()["overruns"] > 0
    assert bench.counts()["lost_samples"] == pytest.approx((taken_s[0] - 5) * 200, abs=20)


def test_a_clock_in_1970_gives_no_date_and_its_steps_move_no_sample():
    def system_clock(now_s):
        return now_s + (0 if now_s < 4 else SYSTEM_UTC_S if now_s < 6 else SYSTEM_UTC_S - 3600)

    blocks = list(Bench(wire.binary_traffic(ramp(8)), system_clock=system_clock).run(8))
    assert list(dict.fromkeys(block.utc_offset_s for block in blocks)) == [
        None,
        SYSTEM_UTC_S,
        SYSTEM_UTC_S - 3600,
    ]
    assert np.diff(channel(blocks, "axle_left_z")[0]) == pytest.approx(0.005, rel=0.002)


def test_gnss_gives_the_date_and_keeps_it_through_a_tunnel():
    bench = Bench(wire.binary_traffic(ramp(30)), fixes(30, tunnel=slice(10, None)))
    blocks = list(bench.run(29))
    assert blocks[0].utc_offset_s == pytest.approx(SYSTEM_UTC_S, abs=0.01)
    assert blocks[-1].utc_offset_s == pytest.approx(GNSS_UTC_S, abs=0.2)
    assert bench.live.health()[1].state == "up"
    assert bench.counts(1)["void_fixes"] > 15


def test_a_receiver_past_its_week_rollover_gives_fixes_but_no_date():
    blocks = list(
        Bench(fixes(10, SYSTEM_UTC_S - 1024 * 7 * 86_400), system_clock=lambda now_s: now_s).run(10)
    )
    assert len(channel(blocks, "lat")[0]) == 10
    assert {block.utc_offset_s for block in blocks} == {None}


def test_a_stated_delay_is_taken_off():
    late = fixes(10, delivery=wire.Delivery())
    late = replace(late, due_s=late.due_s + 0.4, source=late.source | {"delay_s": 0.4})
    time_s, taken_s = channel(list(Bench(late).run(10)), "lat")
    assert np.abs(time_s - taken_s).max() < 0.025


def test_one_wrong_time_is_refused_and_a_lasting_step_is_followed():
    clock = GnssClock()
    errors_s = [0, 0, 0, 0, 5e8, 0, -2, -2, -2, -2]
    placed_s = [clock.place(GNSS_UTC_S + n + error_s, n) for n, error_s in enumerate(errors_s)]
    assert placed_s == [0, 1, 2, 3, None, 5, None, None, 8, 9]
    assert clock.offset_s == GNSS_UTC_S - 2


def test_a_real_receivers_sentences_give_its_valid_fixes(shared_data):
    lines = (shared_data / "formats" / "telit-he910.log").read_bytes().splitlines(keepends=True)
    due_s = np.cumsum([line.startswith(b"$GPRMC") for line in lines]) * 1.0
    bench = Bench(wire.Traffic({"kind": "nmea"}, due_s, lambda a, b: b"".join(lines[a:b])), tick_s=0.5)
    assert_promises_kept(list(bench.run(226)))
    assert bench.counts()["samples"] + bench.counts().get("dropped_samples", 0) == 224 - 37
    assert bench.counts()["samples"] > 180
