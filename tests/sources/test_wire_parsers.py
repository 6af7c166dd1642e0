"""The frame and line parsers: whole, byte by byte, damaged and without end."""

import random
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from permway.sources.live.frames import FrameParser
from permway.sources.live.lines import MAX_LINE_BYTES, LineParser
from permway_sim.wire import frame
from tests.support import fuzzing

GARBAGE = st.lists(st.binary(max_size=20) | st.sampled_from([b"\xa5", b"\xa5\x5a", b"\xa5\x5a\x01\x10\xf0"]))


def parse(kind, data, size):
    counts = Counter()
    parser = kind(counts)
    return [item for at in range(0, len(data), size) for item in parser.feed(data[at : at + size])], counts


def test_the_frame_in_the_manual_is_read():
    data = bytes.fromhex("a55a 01 04 02 e8030000 d503 d703 d403 d803 d04bb58c")
    assert parse(FrameParser, data, 1) == ([(1000, 2, bytes.fromhex("d503d703d403d803"))], {})


@given(st.lists(GARBAGE, min_size=1, max_size=6), st.sampled_from([1, 7, 10_000]))
def test_every_frame_between_garbage_is_found_at_once(garbage, size):
    sent = [(n, 2, b"\xa5\x5a" * 4) for n in range(len(garbage))]
    data = b"".join(b"".join(junk) + frame(*one) for junk, one in zip(garbage, sent, strict=True))
    found, counts = parse(FrameParser, data, size)
    assert found == sent
    assert counts["skipped_bytes"] == sum(len(part) for junk in garbage for part in junk)


def test_any_flipped_bit_costs_its_own_frame_and_no_other():
    first, second = frame(1, 2, b"abcdefgh"), frame(3, 2, b"ijklmnop")
    for bit in range(8 * len(first)):
        damaged = (int.from_bytes(first) ^ 1 << bit).to_bytes(len(first))
        assert parse(FrameParser, damaged + second, 5)[0] == [(3, 2, b"ijklmnop")]


def test_a_frame_is_refused_just_past_the_limit():
    assert len(parse(FrameParser, frame(0, 64, bytes(4096)), 100)[0]) == 1
    found, counts = parse(FrameParser, frame(0, 241, bytes(4097)), 100)
    assert (found, counts["oversized"]) == ([], 1)


@pytest.mark.parametrize("size", [1, 3, 10_000])
def test_lines_end_in_any_way_and_are_refused_just_past_the_limit(size):
    longest = b"1" * MAX_LINE_BYTES
    data = b"a\nb\r\nc\r\r\n" + longest + b"\n" + longest + b"2\nd\nunfinished"
    assert parse(LineParser, data, size) == ([b"a", b"b", b"c", longest, b"d"], {"oversized": 1})


@pytest.mark.parametrize(
    ("kind", "start", "end"),
    [(FrameParser, b"\xa5\x5a\x01\x40\x40", frame(1, 1, b"x")), (LineParser, b"1,", b"\nx\n")],
)
def test_an_endless_frame_or_line_takes_no_memory(kind, start, end):
    parser, chunk = kind(Counter()), b"7" * 10_000
    tracemalloc.start()
    found = [item for data in (start, *[chunk] * 2000, end) for item in parser.feed(data)]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 1
    assert peak_bytes < 1_000_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_a_source_survives_fuzzing_and_recovers(target):
    for seed in range(10):
        fuzzing.survive(target, random.Random(seed))
