"""What the studies' files and reports have in common."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from permway.report.page import Page
from permway.tables.writing import write_csv


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table.columns, table.itertuples(index=False))


def show_table(page: Page, table: pd.DataFrame, formats: Mapping[str, str] | None = None) -> None:
    page.table([name.replace("_", " ") for name in table.columns], table.itertuples(index=False), formats)


def trace(name: str, x: Any, y: Any, mode: str = "lines", **style: Any) -> dict[str, Any]:
    return {"type": "scatter", "mode": mode, "name": name, "x": x, "y": y, **style}


def plot(traces: Sequence[Mapping[str, Any]], x_title: str, y_title: str) -> dict[str, Any]:
    axes = {"xaxis": {"title": {"text": x_title}}, "yaxis": {"title": {"text": y_title}}}
    return {"data": traces, "layout": axes}
