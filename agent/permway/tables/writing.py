"""Writes CSV that a spreadsheet opens safely: text is never run as a formula."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

import numpy as np

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

Rows = Iterable[Iterable[object]]


def _is_formula(text: str) -> bool:
    return text.lstrip("' ").startswith(_FORMULA_STARTS)


def safe_text(text: str) -> str:
    return f"'{text}" if _is_formula(text) else text


def original_text(text: str) -> str:
    """Undo `safe_text`."""
    return text.removeprefix("'") if _is_formula(text) else text


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else ""
    if isinstance(value, str):
        return safe_text(value)
    if isinstance(value, np.floating):
        return _cell(float(str(value)))
    if isinstance(value, datetime):
        # A missing pandas time is a datetime that differs from itself.
        if value != value:
            return ""
        return (value.astimezone(UTC) if value.tzinfo else value).replace(tzinfo=None).isoformat() + "Z"
    return value


class CsvWriter:
    """None and NaN are written as empty cells, and times in UTC."""

    def __init__(self, stream: TextIO, columns: Sequence[str]) -> None:
        self._writer = csv.writer(stream)
        self.write([columns])

    @classmethod
    @contextmanager
    def open(cls, path: Path, columns: Sequence[str]) -> Iterator["CsvWriter"]:
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield cls(stream, columns)

    def write(self, rows: Rows) -> None:
        self._writer.writerows(map(_cell, row) for row in rows)


def write_csv(target: Path | TextIO, columns: Sequence[str], rows: Rows) -> None:
    if isinstance(target, Path):
        with CsvWriter.open(target, columns) as writer:
            writer.write(rows)
    else:
        CsvWriter(target, columns).write(rows)
