"""Helpers for a table that `read_table` returned."""

from pathlib import Path

import pandas as pd

from permway.errors import InputError


def refuse_rows(path: Path, wrong: pd.Series, cause: str) -> None:
    """Name the first of the marked lines, if there is one."""
    if count := int(wrong.sum()):
        others = f" (and on {count - 1} more)" if count > 1 else ""
        raise InputError(f"{path}, line {wrong.idxmax()}: {cause}{others}")


def epoch_s(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
