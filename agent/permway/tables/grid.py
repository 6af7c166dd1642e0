"""The cells of a whole table, from delimited text, an xlsx workbook or Parquet."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from permway.config.logs import TextOptions
from permway.errors import InputError, require_extra
from permway.tables.arrow import is_textual, owned_reader
from permway.tables.delimited import Delimited, is_closing
from permway.tables.files import ByteStream, brief, open_zip, read_head, size_of
from permway.tables.layout import HEAD_ROWS, MAX_COLUMNS, find_layout, is_blank
from permway.tables.names import Column
from permway.tables.numbers import DecimalMarks

MAX_TABLE_BYTES = 512 << 20
MAX_TABLE_CELLS = 100_000_000

Cell = str | float


@dataclass(frozen=True, slots=True)
class Grid:
    columns: Sequence[Column]
    lines: Sequence[int]
    # One Arrow array for each column.
    arrays: Sequence[Any]
    decimal_marks: DecimalMarks


def read_grid(path: Path, options: TextOptions, known: Collection[str]) -> Grid:
    _check_size(path, size_of(path))
    magic = read_head(path, 4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path}: an old or password-protected workbook; save it as xlsx or CSV")
    if magic == b"PAR1":
        return _parquet(path, options)
    return _workbook(path, options, known) if magic == b"PK\x03\x04" else _text(path, options, known)


def _check_size(path: Path, size_bytes: int, cells: int = 0) -> None:
    if size_bytes > MAX_TABLE_BYTES or cells > MAX_TABLE_CELLS:
        limit = f"{MAX_TABLE_BYTES >> 20} MB unpacked or {MAX_TABLE_CELLS:,} cells"
        raise InputError(f"{path}: the table is larger than the limit of {limit}")


def _text(path: Path, options: TextOptions, known: Collection[str]) -> Grid:
    text = Delimited(path, options, known, head_bytes=MAX_TABLE_BYTES)
    width = len(text.columns)
    data = bytearray()
    with ByteStream(path) as stream:
        for chunk in text.chunks(stream, 1 << 24):
            data += chunk
            _check_size(path, len(data))
        if stream.cut_short:
            raise InputError(f"{path}: the packed data is cut short")
    _check_size(path, len(data), data.count(b"\n") * width)
    lines, arrays = _regular_rows(text, data) or _columns(
        list(text.rows(bytes(data), text.skipped_lines)), width
    )
    if not lines:
        raise InputError(f"{path}: there are no rows of data")
    return Grid(text.columns, lines, arrays, text.decimal_marks(_sample(arrays)))


def _regular_rows(text: Delimited, data: bytearray) -> tuple[Sequence[int], list[Any]] | None:
    """Through pyarrow, if each line is a full row of data."""
    names = list(map(str, range(len(text.columns))))
    try:
        table = csv.read_csv(
            owned_reader(data),
            csv.ReadOptions(column_names=names),
            csv.ParseOptions(delimiter=text.separator, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    arrays = [column.combine_chunks() for column in table.columns]
    firsts = pc.utf8_trim(arrays[0], " \t\ufeff")
    odd = pc.or_(pc.match_substring_regex(firsts, r"^(#|//|%|$)"), pc.equal(firsts, text.columns[0].heading))
    is_regular = (
        text.separator != " "
        and len(table) == data.count(b"\n") + (not data.endswith(b"\n"))
        and not (firsts.null_count or pc.any(odd).as_py() or f'{text.separator} "'.encode() in data)
        and not is_closing([array[-1].as_py() or "" for array in arrays])
    )
    first = text.skipped_lines + 1
    return (range(first, first + len(table)), arrays) if is_regular else None


def _columns(numbered: list[tuple[int, list[str]]], width: int) -> tuple[Sequence[int], list[Any]]:
    while numbered and is_closing(numbered[-1][1]):
        numbered.pop()
    arrays = [pa.array([row[index] or None for _, row in numbered], pa.string()) for index in range(width)]
    return [line for line, _ in numbered], arrays


def _sample(arrays: Sequence[Any]) -> list[list[str]]:
    """Rows from all over the table, with only the cells that are stored as text."""
    rows = np.arange(0, len(arrays[0]), len(arrays[0]) // 2000 + 1)
    columns = [
        array.take(rows).to_pylist() if is_textual(array.type) else [""] * len(rows) for array in arrays
    ]
    return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]


def _cell(value: Any) -> Cell:
    if isinstance(value, int | float):
        return value
    return "" if value is None else str(value)


def _parquet(path: Path, options: TextOptions) -> Grid:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            _check_size(path, 0, file.metadata.num_rows * file.metadata.num_columns)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: the Parquet file is damaged or cut short ({brief(error)})") from error
    if not table.num_rows:
        raise InputError(f"{path}: there are no rows of data")
    arrays = [column.combine_chunks() for column in table.columns]
    decimal = DecimalMarks(path, options.decimal, "", _sample(arrays))
    return Grid(list(map(Column.of, table.column_names)), range(1, len(table) + 1), arrays, decimal)


def _workbook(path: Path, options: TextOptions, known: Collection[str]) -> Grid:
    require_extra("forecast", "openpyxl")
    import openpyxl

    with open_zip(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _choose_sheet(path, book, options.sheet, known)
            rows = _sheet_rows(path, sheet)
        except InputError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            raise InputError(f"{path}: this is not a readable xlsx workbook ({brief(error)})") from error
    layout = find_layout(_as_text(rows[:HEAD_ROWS]), known)
    width = len(layout.columns)
    numbered = [
        (line, (row + [""] * width)[:width])
        for line, row in enumerate(rows[layout.first_row :], layout.first_row + 1)
        if not is_blank(list(map(str, row[:width])))
    ]
    # Stored numbers are written with the mark of those typed as text, so that one mark serves a column.
    typed = [
        [cell if isinstance(cell, str) else "" for cell in row]
        for _, row in numbered[:: len(numbered) // 2000 + 1]
    ]
    marks = DecimalMarks(path, options.decimal, "", typed)
    mark_of = cache(marks.of)
    texts = [
        (line, [c if isinstance(c, str) else str(c).replace(".", mark_of(n)) for n, c in enumerate(row)])
        for line, row in numbered
    ]
    lines, arrays = _columns(texts, width)
    if not lines:
        raise InputError(f"{path}: there are no rows of data")
    return Grid(layout.columns, lines, arrays, marks)


def _as_text(rows: Sequence[Sequence[Cell]]) -> list[list[str]]:
    return [list(map(str, row)) for row in rows]


def _sheet_rows(path: Path, sheet: Any, limit: int | None = None) -> list[list[Cell]]:
    # Some programs write a wrong size for the sheet.
    sheet.reset_dimensions()
    rows, cells = [], 0
    for values in sheet.iter_rows(max_row=limit, values_only=True):
        row = list(map(_cell, values))
        while row and row[-1] == "":
            row.pop()
        if len(row) > MAX_COLUMNS:
            raise InputError(f"{path}: more columns than the limit of {MAX_COLUMNS:,}")
        cells += len(values)
        _check_size(path, 0, cells)
        rows.append(row)
    return rows


def _choose_sheet(path: Path, book: Any, name: str | None, known: Collection[str]) -> Any:
    """The sheet asked for, or else the only one with the most expected headings."""
    if name:
        if name not in book.sheetnames:
            raise InputError(f"{path}: no sheet '{name}'; the sheets are {', '.join(book.sheetnames)}")
        return book[name]
    merits = {}
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible" and any(rows := _as_text(_sheet_rows(path, sheet, HEAD_ROWS))):
            columns = find_layout(rows, known).columns
            merits[sheet.title] = sum(any(key in known for key, _ in c.readings()) for c in columns)
    best = [title for title, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise InputError(f"{path}: the sheets {', '.join(best)} could each be the table; give --sheet")
    return book[best[0]] if best else book.worksheets[0]
