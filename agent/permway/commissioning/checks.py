"""The outcome of one check, in words for the fitter."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["ok", "warning", "failed", "not checked"]


@dataclass(frozen=True, slots=True)
class Check:
    """`value` is the figure that `text` gives in words, where there is one."""

    subject: str
    outcome: Outcome
    text: str
    value: float | None = None
