"""Reads a whole table into a DataFrame, with the columns that the caller names checked and converted."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from permway.config.logs import TextOptions
from permway.errors import InputError, require_extra
from permway.tables.dates import DateParser, number_as_date_s
from permway.tables.grid import Grid, read_grid
from permway.tables.names import Column, column_key, conversion, is_unit, squeezed
from permway.tables.numbers import is_number, parse_number
from permway.tables.writing import original_text

if TYPE_CHECKING:
    import pandas as pd


def read_table(
    path: Path,
    *,
    texts: Sequence[str] = (),
    numbers: Sequence[str] = (),
    dates: Sequence[str] = (),
    optional: Collection[str] = (),
    aliases: Mapping[str, str] | None = None,
    options: TextOptions | None = None,
) -> "pd.DataFrame":
    """Delimited text, xlsx or Parquet, indexed by line number.

    The named columns come back under those names, in the unit that a name ends with, and must be there
    unless `optional`. `aliases` maps other headings to them. Dates are in UTC. The remaining columns are
    named by `column_key`, and are numbers if every cell is one.
    """
    require_extra("forecast", "pandas")
    import pandas as pd

    options, aliases = options or TextOptions(), aliases or {}
    names = [*texts, *numbers, *dates]
    spellings = {name: [name, *(old for old, new in aliases.items() if new == name)] for name in names}
    known = {key for group in spellings.values() for name in group for key, _ in Column.of(name).readings()}
    grid = read_grid(path, options, known)
    found = {name: match for name in names if (match := _find(path, grid.columns, spellings[name]))}
    if absent := [name for name in names if name not in found and name not in optional]:
        headings = ", ".join(column.heading for column in grid.columns[:30] if column.heading)
        raise InputError(f"{path}: no column {', '.join(map(repr, absent))}; the columns are {headings}")

    named = {index: (name, factor) for name, (index, factor) in found.items()}
    cells = _Cells(
        path, grid, grid.decimal([i for i in range(len(grid.columns)) if named.get(i, [""])[0] not in texts])
    )
    frame: dict[str, Any] = {}
    for index, column in enumerate(grid.columns):
        name, factor = named.get(index, (column_key(column.heading), 1.0))
        if index not in named:
            if name and name not in frame and name not in found:
                frame[name] = cells.numbers_or_texts(index)
        elif name in dates:
            microseconds = np.round(cells.dates_s(index, options) * 1e6).astype("datetime64[us]")
            frame[name] = pd.DatetimeIndex(microseconds, tz="UTC").as_unit("ns")
        elif name in numbers:
            frame[name] = cells.numbers(index) if factor == 1 else np.round(cells.numbers(index) * factor, 9)
        else:
            frame[name] = cells.texts(index)
    return pd.DataFrame(frame, index=pd.Index(grid.lines, name="line"))


def _find(path: Path, columns: Sequence[Column], spellings: Sequence[str]) -> tuple[int, float] | None:
    """The column for a name such as `start_m`, and the factor to that unit."""
    for name in spellings:
        stem, _, unit = name.rpartition("_")
        if not stem or not is_unit(unit):
            stem, unit = name, ""
        for key in dict.fromkeys((squeezed(name), squeezed(stem))):
            matches = [
                (index, given)
                for index, column in enumerate(columns)
                for reading, given in column.readings()[: None if unit else 1]
                if reading == key
            ]
            if len(matches) > 1:
                places = " and ".join(str(index + 1) for index, _ in matches)
                raise InputError(f"{path}: columns {places} could each be '{name}'; rename all but one")
            for index, given in matches:
                factor = conversion(given, unit) if given and unit else 1.0
                if factor is None:
                    raise InputError(f"{path}, column '{columns[index].heading}': '{given}' is not in {unit}")
                return index, factor
    return None


@dataclass(frozen=True)
class _Cells:
    """Converts a grid's columns. A cell is text, or a number that the file stored as one."""

    path: Path
    grid: Grid
    decimal: str

    def texts(self, index: int) -> list[str]:
        return self._each(index, _text)

    def numbers(self, index: int) -> np.ndarray:
        return np.array(self._each(index, self._number), float)

    def numbers_or_texts(self, index: int) -> np.ndarray | list[str]:
        try:
            return self.numbers(index)
        except InputError:
            return self.texts(index)

    def dates_s(self, index: int, options: TextOptions) -> np.ndarray:
        parser = DateParser(options, (c for c in dict.fromkeys(self.grid.cells[index]) if isinstance(c, str)))

        def date_s(cell: str | float) -> float:
            if not isinstance(cell, str) or is_number(cell):
                return number_as_date_s(self._number(cell))
            seconds = parser.seconds(cell)
            if abs(seconds) < 400_000 or abs(seconds) > 9e9:
                raise ValueError(f"'{cell}' is not a date in this era")
            return seconds

        return np.array(self._each(index, date_s), float)

    def _number(self, cell: str | float) -> float:
        value = parse_number(cell, self.decimal) if isinstance(cell, str) else cell
        return value if math.isfinite(value) else math.nan

    def _each(self, index: int, convert: Callable[[Any], Any]) -> list[Any]:
        cells = self.grid.cells[index]
        converted = dict.fromkeys(cells)
        for cell in converted:
            try:
                converted[cell] = convert(cell)
            except ValueError as error:
                line, heading = self.grid.lines[cells.index(cell)], self.grid.columns[index].heading
                raise InputError(f"{self.path}, line {line}, column '{heading}': {error}") from None
        return list(map(converted.__getitem__, cells))


def _text(cell: str | float) -> str:
    return original_text(cell.strip()) if isinstance(cell, str) else f"{cell:.15g}"
