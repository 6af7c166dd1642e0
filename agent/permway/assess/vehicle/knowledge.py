"""What is known of one vehicle's suspension, as it is stored and shared."""

import math
from dataclasses import asdict, dataclass, field
from typing import Literal

import msgpack

from permway.assess.vehicle.checking import SPEED_RATIO
from permway.assess.vehicle.response import QUANTITIES
from permway.assess.vehicle.wear import Wear
from permway.memory import Memory
from permway.model.records import Source
from permway.model.units import KMH_PER_MPS

_KEY_PREFIX = "suspension/"
Origin = Literal["default", "stated", "imported", "learnt"]
# Why the model is not confirmed.
Obstacle = Literal["passes", "speeds", "misfit", "ambiguous"]

_VERSION = 1
# Slower running shows only frequencies that faster running has shown too, so the range reaches further down.
_SLOWER, _FASTER = 3.0, 1.5
# Of the deviation, apart from what the check showed: the share of the lost waves, and the least that passes
# cannot show without a reference. A model that was not fitted to this vehicle has more of that.
_LOST_ERROR, _BLIND_ERROR, _UNFITTED_ERROR = 0.04, 0.07, 0.12
_MODELS = {
    "default": "the default coach",
    "stated": "the stated suspension",
    "imported": "the imported suspension",
    "learnt": "the learnt suspension",
}
_OBSTACLES = {
    "passes": "It is learnt from three dated passes over the same 2 km of a route, or from one where axle "
    "boxes or a recording car have left a reference",
    "speeds": "The speeds never vary enough to tell the track from the suspension. Run the same 2 km at "
    f"speeds {SPEED_RATIO - 1:.0%} apart, or import a reference from axle boxes or a recording car",
    "misfit": "It does not foretell the passes that it was checked on. Learning goes on; if this stays, see "
    "that the sensor is fixed to the vehicle's frame",
    "ambiguous": "Several models fit the passes equally well, and give different levels. State the "
    "wheelbase, the pivot spacing and the sensor's position_m, or import a reference",
}
_BRIEF_OBSTACLES = {
    "passes": "learning the vehicle",
    "speeds": "speeds too alike to learn",
    "misfit": "model does not fit",
    "ambiguous": "several models fit",
}


def key_of(vehicle_id: str, source: Source) -> str:
    """On the `learnt` shelf."""
    return f"{_KEY_PREFIX}{source}/{vehicle_id}"


@dataclass
class Knowledge:
    """`model` is in use. It is `confirmed` while it foretells passes that it was not fitted to."""

    origin: Origin
    model: dict[str, float]
    confirmed: bool = False
    obstacle: Obstacle = "passes"
    sd_error: float = 0.0  # relative, at the check that confirmed it
    by_reference: bool = False  # that check was against the true level
    gain: float = 1.0  # on the level, for what the model left of the deviation against a reference
    spread: float = 0.0  # relative, of the deviation, among the models that fit the passes as well
    line_spectrum: list[float] = field(default_factory=list)  # see `spectrum.line_spectrum`
    speeds_mps: tuple[float, float] = (0.0, 0.0)  # the lowest and highest at which it has passed
    rear_first: bool = False  # the sensor's end has been found to run last
    wear: list[Wear] = field(default_factory=list)  # in time order
    reported_part: str | None = None
    # The course of the learning. Counts are of passes over a site.
    site_keys: list[str] = field(default_factory=list)  # the latest that can be compared, oldest first
    count: int = 0
    count_reviewed: int = 0
    count_to_fit: int = 0
    good_fits: int = 0
    is_strained: bool = False  # the latest check would not have confirmed the model
    failures: int = 0  # reviews in a row
    reviewed_s: float = -math.inf
    fitted_s: float = -math.inf
    valid_from_s: float = -math.inf  # earlier passes were of a vehicle that has changed since

    @property
    def trusted_mps(self) -> tuple[float, float]:
        """The speeds between which the level is no estimate."""
        if self.confirmed and self.by_reference and self.origin == "stated":
            return 0.0, math.inf  # a data sheet that the truth bears out holds at any speed
        low_mps, high_mps = self.speeds_mps if self.confirmed else (0.0, 0.0)
        return low_mps / _SLOWER, high_mps * _FASTER

    @property
    def gain_error(self) -> float:
        """The relative error of a segment's deviation, once the model is confirmed."""
        unseen = max(_BLIND_ERROR, self.spread) if self.origin == "learnt" else _UNFITTED_ERROR
        return math.hypot(_LOST_ERROR, self.sd_error, 0 if self.by_reference else unseen)

    def wear_at(self, time_s: float) -> tuple[float, ...]:
        """The factor on each spring and damper."""
        return next((each for each in reversed(self.wear) if each.since_s < time_s), Wear(0.0)).factors

    @property
    def statement(self) -> str:
        """Where the learning stands, in plain words."""
        model = _MODELS[self.origin]
        if not self.confirmed:
            return f"The model is {model}, and is not confirmed. {_OBSTACLES[self.obstacle]}."
        low_kmh, high_kmh = (speed_mps * KMH_PER_MPS for speed_mps in self.trusted_mps)
        speeds = f" It is trusted from {low_kmh:.0f} to {high_kmh:.0f} km/h." if low_kmh else ""
        wear = f" Now {self.wear[-1].words}." if self.wear and self.wear[-1].is_fault else ""
        return (
            f"Level comes through {model}, which foretold other passes to {self.sd_error:.0%}.{speeds}{wear}"
        )

    @property
    def brief(self) -> str:
        """The same in a few words."""
        if not self.confirmed:
            return f"estimated: {_BRIEF_OBSTACLES[self.obstacle]}"
        return f"trusted: {self.origin} model, ±{self.gain_error:.0%}"

    @property
    def description(self) -> str:
        """The model's main quantities."""
        return (
            "Body on its secondary springs: {bounce_hz:.2f} Hz, damped {bounce_damping:.0%}. "
            "Wheelbase {wheelbase_m:.1f} m, pivots {pivot_spacing_m:.1f} m apart."
        ).format(**self.model)

    def encode(self) -> bytes:
        """The record as it is stored."""
        return bytes(msgpack.packb([_VERSION, asdict(self)]))

    @classmethod
    def decode(cls, record: bytes | None) -> "Knowledge | None":
        """None if there is no record that this version can read."""
        if record is None:
            return None
        version, fields = msgpack.unpackb(record)
        if version != _VERSION or fields["model"].keys() != QUANTITIES.keys():
            return None
        return cls(
            **fields
            | {
                "wear": [Wear(*each) for each in fields["wear"]],
                "speeds_mps": tuple(fields["speeds_mps"]),
            }
        )


def stored_knowledge(memory: Memory) -> dict[tuple[str, str], Knowledge]:
    """By the sensor's mount and the vehicle's id."""
    stored = {}
    for key, record in memory.items("learnt"):
        if key.startswith(_KEY_PREFIX) and (known := Knowledge.decode(record)):
            source, _, vehicle_id = key.removeprefix(_KEY_PREFIX).partition("/")
            stored[source, vehicle_id] = known
    return stored
