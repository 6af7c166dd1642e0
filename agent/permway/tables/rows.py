"""Helpers for a table that `read_table` returned."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from permway.errors import InputError
from permway.tables.names import snake_case


def refuse_rows(path: Path, wrong: pd.Series, cause: str) -> None:
    """Name the first of the marked lines, if there is one."""
    if count := int(wrong.sum()):
        others = f" (and on {count - 1} more)" if count > 1 else ""
        raise InputError(f"{path}, line {wrong.idxmax()}: {cause}{others}")


def refuse_empty(path: Path, rows: pd.DataFrame, *columns: str) -> None:
    for column in columns:
        refuse_rows(path, rows[column].isna() | (rows[column] == ""), f"{column} is empty")


def look_alike_tracks(tracks: pd.Series) -> list[str]:
    """A warning for each group of names that differ only in case or punctuation."""
    spellings = defaultdict(list)
    for name in tracks.unique():
        spellings[snake_case(name)].append(repr(name))
    return [
        f"The tracks {' and '.join(names)} are taken as different. If they are one, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]


def epoch_s(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
