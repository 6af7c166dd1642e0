"""Damages real traffic at random and feeds it to a live source, which must carry on."""

from dataclasses import replace

import numpy as np

from permway_sim import wire
from tests.support.wire import Bench, assert_promises_kept, ramp

TARGETS = ("binary", "text", "stamped text", "nmea")
_TOKENS = (
    b"\xa5\x5a",
    b"\xa5\x5a\x01\x08",
    b"\n",
    b",",
    b"nan",
    b"-inf",
    b"1e308",
    b"9" * 25,
    b"\0",
    b"$GPRMC",
)


def damage(data, rng, repair=None):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at, length = rng.randrange(len(data) + 1), rng.choice((0, 1, 1, 3, 40))
        patch = rng.choice((rng.randbytes(length), rng.choice(_TOKENS), data[:at][-60:], b"", b"7"))
        data[at : at + length] = patch
    return repair(bytes(data)) if repair else bytes(data)


def _resign_sentences(data):
    """A right checksum lets the damage through to the fields."""
    bodies = (line[1:].split(b"*")[0].decode("ascii", "ignore") for line in data.splitlines())
    return b"".join(wire.sentence(body) for body in bodies if body)


def survive(target, rng):
    """Five seconds of damage, then four of clean traffic, whose last samples must come through."""
    columns = ramp(9, 50)
    clean = wire.binary_traffic(columns) if target == "binary" else wire.text_traffic(columns)
    traffics = [clean]
    if target == "stamped text":
        fields = [{"channel": "time", "scale": 20, "unit": "ms"}, *clean.source["fields"][1:]]
        traffics = [clean := replace(clean, source=clean.source | {"fields": fields})]
    if target == "nmea":
        fixes = {"time": columns["time"][::10]} | dict.fromkeys(("lat", "lon"), np.full(45, 52.5))
        traffics.append(clean := wire.nmea_traffic(fixes))
    share = rng.choice((0.02, 0.2, 0.9))

    def encode(first, end):
        data = clean.encode(first, end)
        if clean.due_s[first] > 5 or rng.random() > share:
            return data
        if target == "binary" and rng.random() < 0.3:
            return wire.frame(rng.getrandbits(32), 10, rng.randbytes(rng.choice((80, 80, 10))))
        return damage(data, rng, _resign_sentences if target == "nmea" and rng.random() < 0.7 else None)

    blocks = list(Bench(*traffics[:-1], replace(clean, encode=encode)).run(11))
    assert_promises_kept(blocks)
    name, value = ("lat", 52.5) if target == "nmea" else ("axle_left_z", columns["axle_left_z"][-1])
    last = [series for block in blocks for series in block.series if name in series.channels][-1]
    assert abs(last.channels[name][-1] - value) < 1e-3
    assert last.time_s[-1] > 8
