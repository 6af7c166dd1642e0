"""Replay's files as DataFrames. A column's type follows from its record's field, so it holds without rows."""

import json
from collections.abc import Mapping
from datetime import datetime
from io import BytesIO
from typing import Any, get_args, get_type_hints

import pandas as pd
import pyarrow.parquet as pq

from permway.replay import destination, output, summary
from permway.replay.digest import Digest
from permway.replay.keywords import as_keywords
from permway.replay.record_files import TIME_COLUMNS
from permway.tables.arrow import owned_reader
from permway.tables.writing import original_text
from permway.uplink.messages import Alert, Versions

_DATETIME = "datetime64[us, UTC]"
_EPOCH = pd.Timestamp(0, tz="UTC")


class ResultTables:
    """Reads the contents of replay's files, which are given by name."""

    def __init__(self, files: Mapping[str, bytes], digest: Digest) -> None:
        self._files, self._digest = files, digest

    def records(self, name: str, record: type) -> pd.DataFrame:
        """A CSV file whose rows are of one dataclass. Further columns are declared indicators."""
        hints = {"dated": bool, "journey": int} | get_type_hints(record)
        # All is read as text first, so that a track called "12" or "NA" keeps its name.
        table = pd.read_csv(BytesIO(self._files[name]), dtype=object, keep_default_na=False, na_values=[""])
        for column in list(table):
            if column == "time" and "dated" in table:
                continue
            hint = datetime if column in TIME_COLUMNS.values() else hints.get(column, float)
            if (dtype := _dtype(hint)) == "bool":
                table[column] = table[column] == "True"
            elif dtype == "str":
                table[column] = _typed(table[column].map(original_text, na_action="ignore"), dtype)
            else:
                table[column] = _typed(table[column], dtype)
        if "time" in table and "dated" in table:
            text, dated = table["time"], table["dated"]
            self._set_time(
                table, "time", _typed(text.where(dated), _DATETIME), text.mask(dated).astype(float)
            )
        return table

    def profile(self) -> pd.DataFrame:
        """profile.parquet, whose times are epoch seconds."""
        table = pq.read_table(owned_reader(self._files[destination.PROFILE])).to_pandas()
        microseconds = (table["time"].where(table["dated"]) * 1e6).round().astype("Int64")
        dates = pd.to_datetime(microseconds, unit="us", utc=True).astype(_DATETIME)
        self._set_time(table, "time", dates, table["time"].mask(table["dated"]))
        return table

    def alerts(self) -> pd.DataFrame:
        """alerts.jsonl. The times of an undated alert count from 1970 there."""
        hints = {field.alias or name: field.annotation for name, field in Alert.model_fields.items()}
        events = [json.loads(line) for line in self._files[destination.ALERTS].splitlines()]
        table = pd.DataFrame(
            {
                name: _typed(pd.Series([event[name] for event in events], dtype=object), _dtype(hint))
                for name, hint in hints.items()
            }
        )
        for name in ("found_time", "time"):
            seconds = (table[name] - _EPOCH).dt.total_seconds().mask(table["dated"])
            self._set_time(table, name, table[name].where(table["dated"]), seconds)
        return table

    def notes(self) -> pd.DataFrame:
        """The caveats of the whole run, then each journey's notes, then the logs that could not be used."""
        rows: list[tuple[int | None, str]] = [(None, caveat) for caveat in summary.caveats(self._digest)]
        rows += [(each.number, note) for each in self._digest.journeys.values() for note in each.notes]
        failures = self.records(destination.FAILURES, output.Failure)
        rows += zip(failures["journey"], failures["message"], strict=True)
        table = pd.DataFrame(
            [(number, as_keywords(note)) for number, note in rows], columns=["journey", "note"]
        )
        return table.astype({"journey": "Int64", "note": "str"})

    def _set_time(self, table: pd.DataFrame, name: str, dates: pd.Series, undated_s: pd.Series) -> None:
        """An undated log's seconds must never look like dates, so the two do not share a column."""
        dated = {journey.dated for journey in self._digest.journeys.values()}
        table[name] = dates if True in dated else undated_s
        if dated == {True, False} and name == "time":
            table["elapsed_s"] = undated_s


def _dtype(hint: Any) -> str:
    """The pandas type for a field's annotation."""
    leaves = _leaves(hint)
    if datetime in leaves:
        return _DATETIME
    if Versions in leaves:
        return "object"
    for kind, dtype in ((bool, "bool"), (float, "float64"), (int, "int64")):
        if kind in leaves:
            return dtype
    return "str"


def _leaves(hint: Any) -> set[type]:
    """The plain types within unions, literals and annotations."""
    if arguments := get_args(hint):
        return set().union(*map(_leaves, arguments))
    return {hint if isinstance(hint, type) else type(hint)}


def _typed(values: pd.Series, dtype: str) -> pd.Series:
    if dtype == _DATETIME:
        return pd.to_datetime(values, utc=True, format="ISO8601").astype(dtype)
    # Before pandas 3, converting to text would spell out the empty cells.
    return values.astype(dtype).where(values.notna()) if dtype == "str" else values.astype(dtype)
