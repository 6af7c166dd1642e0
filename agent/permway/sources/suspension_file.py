"""The file in which sister vehicles share a learnt suspension. It is JSON, so that it can be read."""

import math
from json import detect_encoding
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError, model_validator

from permway.assess.vehicle.knowledge import Knowledge, key_of
from permway.assess.vehicle.response import QUANTITIES
from permway.errors import InputError
from permway.memory import Changes

_LARGEST_BYTES = 100_000


class SharedSuspension(BaseModel, frozen=True):
    """`source` is where the sensor sits, and `model` has each of `response.QUANTITIES`."""

    format: Literal["permway-suspension"]
    version: Literal[1]
    learnt_on: str
    source: Literal["bogie", "body"]
    model: dict[str, float]

    @model_validator(mode="after")
    def _is_a_vehicle(self) -> Self:
        for name in sorted(self.model.keys() - QUANTITIES.keys()):
            raise ValueError(f"model.{name} is no quantity of a suspension")
        for name, (low, high, _) in QUANTITIES.items():
            if not low <= self.model.get(name, math.nan) <= high:
                raise ValueError(f"model.{name} must be from {low:g} to {high:g}")
        return self


def shared(knowledge: Knowledge, vehicle_id: str, source: str) -> SharedSuspension:
    """The model as it was learnt, without any wear since."""
    fields = {"learnt_on": vehicle_id, "source": source, "model": knowledge.model}
    return SharedSuspension.model_validate({"format": "permway-suspension", "version": 1, **fields})


def write_suspension(path: Path, suspension: SharedSuspension) -> None:
    """Write the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(suspension.model_dump_json(indent=2) + "\n", encoding="utf-8")


def parse_suspension(content: bytes) -> SharedSuspension:
    """Raises `InputError` if the content is damaged, or of another kind."""
    not_ours = "not a file from 'permway suspension export'"
    if len(content) > _LARGEST_BYTES:
        raise InputError(not_ours)
    try:
        # An editor may have saved it with a byte-order mark, or as UTF-16.
        return SharedSuspension.model_validate_json(content.decode(detect_encoding(content)))
    except UnicodeDecodeError:
        raise InputError(not_ours) from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"])
        raise InputError(f"{not_ours}: {place}{first['msg'].removeprefix('Value error, ')}") from None


def read_suspension(path: Path) -> SharedSuspension:
    """Like `parse_suspension`, with the file's name in any error."""
    with path.open("rb") as file:
        content = file.read(_LARGEST_BYTES + 1)
    try:
        return parse_suspension(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def imported(suspension: SharedSuspension, vehicle_id: str) -> Changes:
    """What to store. The model is used at once, and trusted when it has foretold this vehicle's passes."""
    model = {name: suspension.model[name] for name in QUANTITIES}
    return {("learnt", key_of(vehicle_id, suspension.source)): Knowledge("imported", model).encode()}
