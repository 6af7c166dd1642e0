"""The CSV files: a record's fields under their names in the file."""

import csv
import io
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from permway.model.arrays import Floats
from permway.model.indicators import READ_INDICATORS
from permway.model.records import SegmentResult
from permway.tables.writing import safe_text

TIME_COLUMNS = {"time_s": "time", "last_maintenance_s": "last_maintenance", "limit_date_s": "limit_date"}
# By the last word of the name, which is the unit.
_DECIMALS = {"lat": 7, "lon": 7, "m": 3, "mps2": 5, "kmh": 1}
# A float holds every whole number of this many digits, with one to spare.
_EXACT_BELOW = 1e14
_TIME_FORM = "2026-03-01T08:30:00.000Z"

# A column's cells as (row, byte), filled up with zero bytes anywhere.
_Cells = NDArray[np.uint8]


def utc_text(time_s: float) -> str:
    """One time, in the form that the files have."""
    return _unpadded(_times(np.array([time_s]))).decode()


class RecordFile:
    """A row for each record of one dataclass, followed by any `extra` columns.

    Cells are prepared a column at a time, as rows of bytes: one by one, they would cost a tenth of a replay.
    """

    def __init__(self, stream: BinaryIO, record: type, extra: Sequence[str]) -> None:
        self._names = [field.name for field in fields(record) if field.name != "indicators"]
        self._indicators = [each.name for each in READ_INDICATORS] if record is SegmentResult else []
        self._stream = stream
        headings = [*(TIME_COLUMNS.get(name, name) for name in self._names), *self._indicators, *extra]
        stream.write(",".join(headings).encode() + b"\r\n")

    @classmethod
    @contextmanager
    def open(cls, path: Path, record: type, extra: Sequence[str] = ()) -> Iterator["RecordFile"]:
        """Create the file with its header, and close it at the end of the `with` block."""
        with path.open("wb") as stream:
            yield cls(stream, record, extra)

    def write(self, records: Sequence[Any], *extra: int, dated: bool = True) -> None:
        """Undated times stay plain seconds, which nobody can take for a date."""
        if records:
            columns = [_cells(name, list(map(attrgetter(name), records)), dated) for name in self._names]
            columns += [
                _cells(name, [each.value(name) for each in records], dated) for name in self._indicators
            ]
            columns += [_texts([value]).repeat(len(records), axis=0) for value in extra]
            comma = np.full((len(records), 1), ord(","), np.uint8)
            lines = np.hstack([*(part for column in columns for part in (column, comma)), comma])
            lines[:, -2:] = tuple(b"\r\n")
            self._stream.write(_unpadded(lines))


def _cells(name: str, values: list[Any], dated: bool) -> _Cells:
    if dated and name in TIME_COLUMNS:
        return _times(np.array(values, float))
    if not any(issubclass(kind, float | np.floating) for kind in set(map(type, values))):
        return _texts(values)
    numbers = np.array(values, float)
    if name in ("start_m", "end_m"):
        return _formatted(numbers, "%.9g")
    return _fixed_point(numbers, _DECIMALS.get(name.rpartition("_")[2], 4))


def _padded(texts: ArrayLike) -> _Cells:
    strings = np.asarray(texts, "S")
    return strings.view(np.uint8).reshape(len(strings), -1)


def _unpadded(cells: _Cells) -> bytes:
    return cells.tobytes().translate(None, b"\0")


def _times(times_s: Floats) -> _Cells:
    """Every row has the same form, so that a reader can infer it from the first."""
    moments = np.rint(times_s * 1e6).astype("datetime64[us]").astype("datetime64[ms]")
    cells = _padded(moments.astype(f"S{len(_TIME_FORM)}"))
    cells[:, -1] = ord("Z")
    cells[np.isnat(moments)] = 0
    return cells


def _formatted(numbers: Floats, form: str) -> _Cells:
    # One format for the whole column is twice as quick as one for each number.
    texts = (f"{form} " * len(numbers) % tuple(numbers.tolist())).encode().split()
    return _padded(texts) * np.isfinite(numbers)[:, None]


def _fixed_point(numbers: Floats, decimals: int) -> _Cells:
    """As the format `.{decimals}f` gives them, but worked out digit by digit for the whole column."""
    known = np.isfinite(numbers)
    units = np.rint(np.where(known, np.abs(numbers), 0) * 10.0**decimals)
    if units.max() >= _EXACT_BELOW:
        return _formatted(numbers, f"%.{decimals}f")
    whole = max(len(str(int(units.max()))) - decimals, 1)
    # Each row is the number without some of its last digits.
    leading = np.floor(units / 10.0 ** np.arange(whole + decimals, -1, -1)[:, None])
    digits = (leading[1:] - 10 * leading[:-1] + ord("0")).astype(np.uint8)
    digits[: whole - 1] *= leading[1:whole] > 0
    sign, point = np.signbit(numbers) * np.uint8(ord("-")), np.full(len(numbers), ord("."), np.uint8)
    return np.asarray(np.vstack([sign, digits[:whole], point, digits[whole:]]) * known).T


def _texts(values: Sequence[object]) -> _Cells:
    rows = {value: row for row, value in enumerate(dict.fromkeys(values))}
    return _padded([_cell(value).encode() for value in rows])[list(map(rows.__getitem__, values))]


@lru_cache(maxsize=1024, typed=True)
def _cell(value: object) -> str:
    """Quoted where it has to be."""
    line = io.StringIO()
    csv.writer(line).writerow([safe_text(value) if value and isinstance(value, str) else value, None])
    return line.getvalue().removesuffix(",\r\n")


def join_lines(parts: Sequence[Path], path: Path, *, headed: bool) -> None:
    """Copy text files into one. If they are `headed`, only the first keeps its first line."""
    with path.open("wb") as joined:
        for index, part in enumerate(parts):
            with part.open("rb") as file:
                if headed and index:
                    file.readline()
                shutil.copyfileobj(file, joined)
