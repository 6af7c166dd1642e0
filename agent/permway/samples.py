"""What goes into the pipeline: named channels in SI units, in blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

GRAVITY_MPS2 = 9.80665
KMH_PER_MPS = 3.6
SECONDS_PER_DAY = 86_400.0
SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY

AXLE_BOXES = ("axle_left_z", "axle_right_z")
ACCELERATION_CHANNELS = (
    *AXLE_BOXES,
    "axle_y",
    "bogie_z",
    "bogie_y",
    "body_x",
    "body_y",
    "body_z",
)
# Evenly sampled, at 50 Hz to 20 kHz. NaN is a lost sample.
FAST_CHANNELS = (*ACCELERATION_CHANNELS, "yaw_rate", "force_left_y", "force_right_y")
# At any times. NaN means "no news"; speed may also be held between updates, and is negative in reverse.
FIX_CHANNELS = ("lat", "lon", "gnss_speed", "gnss_accuracy")
SLOW_CHANNELS = ("speed", *FIX_CHANNELS)
CHANNEL_UNITS: Mapping[str, str] = {
    **dict.fromkeys(ACCELERATION_CHANNELS, "m/s²"),
    "yaw_rate": "rad/s",
    "force_left_y": "N",
    "force_right_y": "N",
    "speed": "m/s",
    "gnss_speed": "m/s",
    "lat": "°",
    "lon": "°",
    "gnss_accuracy": "m",
}


@dataclass(frozen=True, slots=True)
class Series:
    """Samples of the channels that share one clock.

    A name always comes with the same channels. Times are float64 and rise strictly, also from block to
    block; a step longer than the sample interval is a gap. `lat` and `lon` are float64.
    """

    name: str
    time_s: Floats
    channels: Mapping[str, Floats]

    def part(self, rows: slice | Bools) -> "Series":
        return Series(
            self.name, self.time_s[rows], {name: values[rows] for name, values in self.channels.items()}
        )


@dataclass(frozen=True, slots=True)
class Block:
    """The next samples of any number of series.

    `until_s` promises that every sample up to that time has now been given, so a series that is silent
    until then has a gap. Time never steps: a live agent passes its monotonic clock, and says in
    `utc_offset_s` what to add for UTC. That is None while the date is unknown.
    """

    series: tuple[Series, ...]
    until_s: float
    utc_offset_s: float | None = 0.0


def join_series(pieces: Sequence[Series]) -> Series:
    """Consecutive pieces of one series, copied only if more than one holds samples."""
    first, *rest = [piece for piece in pieces if len(piece.time_s)] or pieces[:1]
    if not rest:
        return first
    channels = {name: np.concatenate([piece.channels[name] for piece in pieces]) for name in first.channels}
    return Series(first.name, np.concatenate([piece.time_s for piece in pieces]), channels)


def join_blocks(blocks: Sequence[Block]) -> Block:
    pieces: dict[str, list[Series]] = {}
    for block in blocks:
        for series in block.series:
            pieces.setdefault(series.name, []).append(series)
    return Block(tuple(map(join_series, pieces.values())), blocks[-1].until_s, blocks[-1].utc_offset_s)
