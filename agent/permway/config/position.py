"""How the train is placed on the route."""

from typing import Literal

from pydantic import Field

from permway.config.section import Section


class Position(Section):
    # One standard deviation per axis, where the receiver states no accuracy.
    gnss_error_m: float = Field(3.0, ge=0.1, le=30)
    # The side that trains keep to on double track whose route gives no running direction.
    running_side: Literal["left", "right"] | None = None
    # When the vehicle may run tail first. "signed": only while its speed is negative.
    runs_backwards: Literal["signed", "after_reversing", "any_time"] = "after_reversing"
    # False keeps imported references exactly as they are.
    learn_references: bool = True
