"""The CSV files: a record's fields under their names in the file."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from pathlib import Path
from typing import Any

from permway.tables.writing import CsvWriter

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME_COLUMNS = {"time_s": "time", "last_maintenance_s": "last_maintenance", "limit_date_s": "limit_date"}
_DECIMALS = {"lat": 7, "lon": 7, "speed_kmh": 1, "position_error_m": 2, "start_m": 2, "end_m": 2}


def utc_text(time_s: float) -> str:
    """Every row has the same form, so that a reader can infer it from the first."""
    return (_EPOCH + timedelta(seconds=time_s)).isoformat(timespec="milliseconds")[:-6] + "Z"


class RecordFile:
    """A row for each record of one dataclass, followed by any `extra` columns."""

    def __init__(self, writer: CsvWriter, names: Sequence[str]) -> None:
        self._writer = writer
        self._values: Callable[[Any], tuple[Any, ...]] = attrgetter(*names)
        self._decimals = [_DECIMALS.get(name, 4) for name in names]
        self._times = [index for index, name in enumerate(names) if name in _TIME_COLUMNS]

    @classmethod
    @contextmanager
    def open(cls, path: Path, record: type, extra: Sequence[str] = ()) -> Iterator["RecordFile"]:
        names = [field.name for field in fields(record)]
        with CsvWriter.open(path, [*(_TIME_COLUMNS.get(name, name) for name in names), *extra]) as writer:
            yield cls(writer, names)

    def write(self, records: Iterable[Any], *extra: object, dated: bool = True) -> None:
        """Undated times stay plain seconds, which nobody can take for a date."""
        self._writer.write(self._row(record, dated) + list(extra) for record in records)

    def _row(self, record: Any, dated: bool) -> list[object]:
        row: list[Any] = [
            round(float(value), decimals) if isinstance(value, float) else value
            for value, decimals in zip(self._values(record), self._decimals, strict=True)
        ]
        for index in self._times if dated else ():
            if row[index] is not None:
                row[index] = utc_text(row[index])
        return row


def join_lines(parts: Sequence[Path], path: Path, *, headed: bool) -> None:
    with path.open("wb") as joined:
        for index, part in enumerate(parts):
            with part.open("rb") as file:
                if headed and index:
                    file.readline()
                shutil.copyfileobj(file, joined)
