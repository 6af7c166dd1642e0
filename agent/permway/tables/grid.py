"""The cells of a whole table, from delimited text, an xlsx workbook or Parquet."""

import math
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from permway.config.logs import TextOptions
from permway.errors import InputError, require_extra
from permway.tables.delimited import Delimited, is_closing
from permway.tables.files import ByteStream, open_zip, read_head, size_of
from permway.tables.layout import HEAD_ROWS, MAX_COLUMNS, find_layout, is_blank
from permway.tables.names import Column
from permway.tables.numbers import find_decimal

MAX_TABLE_BYTES = 256 << 20
MAX_TABLE_CELLS = 50_000_000

Cell = str | float


@dataclass(frozen=True, slots=True)
class Grid:
    columns: Sequence[Column]
    lines: Sequence[int]
    # By column. An empty cell is "".
    cells: Sequence[Sequence[Cell]]
    # The decimal mark of the numbers written as text in the given columns.
    decimal: Callable[[Collection[int]], str]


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
    data = bytearray()
    with ByteStream(path) as stream:
        for chunk in text.chunks(stream, 1 << 24):
            data += chunk
            _check_size(path, len(data))
        if stream.cut_short:
            raise InputError(f"{path}: the packed data is cut short")
    _check_size(path, len(data), data.count(b"\n") * len(text.columns))
    numbered = list(text.rows(bytes(data), text.skipped_lines))
    while numbered and is_closing(numbered[-1][1]):
        numbered.pop()
    rows = [row for _, row in numbered]
    for line, row in numbered[-1:]:
        if any(cell.count("\n") > 1 for cell in row) and data.count(b'"') % 2:
            first = line - sum(cell.rstrip("\r\n").count("\n") for cell in row)
            raise InputError(f"{path}, line {first}: a quotation mark is never closed")
    sample = rows[:: len(rows) // 2000 + 1]
    lines = [line for line, _ in numbered]
    return _grid(path, text.columns, lines, rows, lambda wanted: text.decimal(sample, wanted))


def _grid(
    path: Path,
    columns: Sequence[Column],
    lines: Sequence[int],
    rows: Sequence[Sequence[Cell]],
    decimal: Callable[[Collection[int]], str],
) -> Grid:
    if not rows:
        raise InputError(f"{path}: there are no rows of data")
    return Grid(columns, lines, list(zip(*rows, strict=True)), decimal)


def _cell(value: Any) -> Cell:
    if isinstance(value, int | float):
        return "" if math.isnan(value) else value
    return "" if value is None else str(value)


def _stored_decimal(path: Path, rows: Sequence[Sequence[Cell]], options: TextOptions) -> Callable[..., str]:
    """For the numbers that a typed file holds as text."""

    def decimal(wanted: Collection[int]) -> str:
        cells = (row[index] for row in rows[:: len(rows) // 2000 + 1] for index in wanted)
        mark, doubtful = find_decimal((cell for cell in cells if isinstance(cell, str)), "")
        if doubtful and not options.decimal:
            raise InputError(f"{path}: '{doubtful}' could be read two ways; give --decimal , or --decimal .")
        return options.decimal or mark

    return decimal


def _parquet(path: Path, options: TextOptions) -> Grid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            _check_size(path, 0, file.metadata.num_rows * file.metadata.num_columns)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: the Parquet file is damaged or cut short ({error})") from error
    rows = list(zip(*(map(_cell, column.to_pylist()) for column in table.columns), strict=True))
    columns = [Column.of(name) for name in table.column_names]
    return _grid(path, columns, range(1, len(rows) + 1), rows, _stored_decimal(path, rows, options))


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
            raise InputError(f"{path}: this is not a readable xlsx workbook ({error})") from error
    layout = find_layout(_as_text(rows[:HEAD_ROWS]), known)
    width = len(layout.columns)
    numbered = [
        (line, (row + [""] * width)[:width])
        for line, row in enumerate(rows[layout.first_row :], layout.first_row + 1)
        if not is_blank(list(map(str, row[:width])))
    ]
    while numbered and is_closing(list(map(str, numbered[-1][1]))):
        numbered.pop()
    rows = [row for _, row in numbered]
    lines = [line for line, _ in numbered]
    return _grid(path, layout.columns, lines, rows, _stored_decimal(path, rows, options))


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
