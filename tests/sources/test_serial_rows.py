"""Rows as devices really write them."""

import struct

import numpy as np
import pytest

from permway.errors import InputError
from permway_sim.wire import Traffic, frame
from tests.support.wire import Bench, channel


def play(packet, **source):
    """Three seconds at 100 Hz."""
    table = {"kind": "serial", "rate_hz": 100} | source
    bench = Bench(
        Traffic(table, np.arange(300) / 100 + 0.01, lambda a, b: b"".join(map(packet, range(a, b))))
    )
    return list(bench.run(3.2)), bench.live.health()[0]


def test_binary_fields_are_scaled_converted_and_skipped():
    fields = [
        {"channel": "body_z", "type": "i16", "scale": 0.001, "unit": "g"},
        {"channel": "skip", "type": "u8"},
        {"channel": "speed", "type": "u16", "scale": 0.1, "unit": "km/h", "missing": 65535},
        *({"channel": name, "type": "i32", "scale": 1e-7} for name in ("lat", "lon")),
    ]

    def packet(n):
        place = (0, 0) if n < 100 else (520_000_000 + n // 100, -10_000_000)
        return frame(n, 1, struct.pack("<hBHii", -1000, 7, 65535 if n else 720, *place))

    blocks, _ = play(packet, fields=fields)
    assert channel(blocks, "body_z")[1] == pytest.approx([-9.80665] * 300)
    speed_mps, lat = channel(blocks, "speed")[1], channel(blocks, "lat")[1]
    assert speed_mps[np.isfinite(speed_mps)] == pytest.approx([20])
    assert lat[np.isfinite(lat)] == pytest.approx([52.0000001, 52.0000002], abs=1e-9)


def test_rows_of_another_size_are_named_as_the_cause():
    blocks, health = play(lambda n: frame(n, 1, bytes(6)), fields=["body_z"])
    assert not any(block.series for block in blocks)
    assert health.state == "silent"
    assert "rows have 6 bytes, but the fields add up to 4" in health.detail


@pytest.mark.parametrize(
    ("delimiter", "line"),
    [(",", "ACC, 1.5 ,2,\r\n"), (";", "ACC;1,5;2\n"), ("\t", "ACC\t1.5\t2\r"), (" ", "  ACC   1.5e0  +2\n")],
)
def test_text_is_read_as_loggers_print_it(delimiter, line):
    def packet(n):
        return (f"5{delimiter}5{delimiter}5\n# booted\nname,z,y\n" if n == 0 else line).encode()

    blocks, _ = play(packet, format="text", delimiter=delimiter, fields=["skip", "body_z", "body_y"])
    assert channel(blocks, "body_z")[1].tolist() == [1.5] * 299


def test_a_damaged_line_leaves_a_gap_of_one_sample_without_a_counter():
    lines = {250: b"2\xff0,0\n", 270: b"270,0", 280: b"\x00\n280,0\n"}
    blocks, health = play(lambda n: lines.get(n, b"%d,0\n" % n), format="text", fields=["body_z", "body_y"])
    time_s, number = channel(blocks, "body_z")
    assert np.rint(np.diff(time_s) * 100).tolist() == np.diff(number).tolist()
    assert health.counts["lost_samples"] == 3


def test_a_loggers_own_stamps_show_lost_lines_but_not_its_jitter():
    def packet(n):
        return b"" if n in (250, 251) else b"%d,%d\n" % (10 * n + n % 3, n)

    blocks, _ = play(packet, format="text", fields=[{"channel": "time", "unit": "ms"}, "body_z"])
    time_s, number = channel(blocks, "body_z")
    assert np.diff(time_s) * 100 == pytest.approx(np.diff(number), rel=0.003)


@pytest.mark.parametrize("counter", [lambda n: 7, lambda n: -n])
def test_a_counter_that_does_not_count_is_named_and_holds_nothing_up(counter):
    def encode(first, end):
        return b"".join(frame(counter(n), 1, bytes(4)) for n in range(first, end))

    table = {"kind": "serial", "rate_hz": 100, "fields": ["body_z"]}
    bench = Bench(Traffic(table, np.arange(1000) / 100, encode))
    assert list(bench.run(9))[-1].until_s > 8
    assert "counter does not rise" in bench.live.health()[0].detail


def test_a_unit_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="field body_z: 'km/h' is not a unit"):
        play(bytes, fields=[{"channel": "body_z", "unit": "km/h"}])
