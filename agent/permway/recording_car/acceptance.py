"""Compares every on-board pass of a track with a recording car's run, and writes the tables and report."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from permway.errors import InputError
from permway.recording_car.comparison import (
    REPRODUCIBILITY_MM,
    Comparison,
    compare,
    gain_by_wavelength,
    paired,
)
from permway.recording_car.runs import Run
from permway.report.page import Badge, Page
from permway.samples import Floats
from permway.tables.writing import write_csv

MOST_CHARTED_PASSES = 6
MOST_CHARTED_CELLS = 40_000
_HEADINGS = {
    "pass": "Pass",
    "channel": "Channel",
    "length_m": "Compared, m",
    "rms_error_mm": "RMS error, mm",
    "p95_error_mm": "95th percentile, mm",
    "correlation": "Correlation",
    "gain": "Gain",
    "offset_m": "Median offset, m",
}


def compare_passes(
    passes: Sequence[Run], car: Run, folder: Path, *, segment_m: int, search_m: float
) -> list[str]:
    """Returns what to tell the user. Passes are numbered in the order of their file."""
    compared, notes = {}, []
    for number, onboard in enumerate(passes, 1):
        try:
            compared[number] = compare(onboard, car, segment_m, search_m)
        except InputError as error:
            if number == len(passes) and not compared:
                raise
            notes.append(f"Pass {number} is left out: {error}.")
    notes += [
        f"Pass {number} matches the car nowhere within {search_m:g} m, and is compared as recorded. "
        "Check the track, the sides and the sign."
        for number, each in compared.items()
        if each.alignment is None
    ]
    if car.filtered:
        notes.append("The car's level was filtered to D1. If it was already, give --already-d1.")
    figures = pd.DataFrame(
        {"pass": number, "channel": channel, **asdict(found)}
        | {"offset_m": np.median(each.alignment.offset_m) if each.alignment else np.nan}
        for number, each in compared.items()
        for channel, found in each.channels.items()
    ).round(3)
    segments = pd.concat({n: each.segments for n, each in compared.items()}, names=["pass"]).reset_index(
        level=0
    )
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in (("comparison", figures), ("segment_comparison", segments.round(4))):
        write_csv(folder / f"{name}.csv", table.columns, table.itertuples(index=False))
    _report(compared, car, figures, segments, notes).write(folder / "comparison.html")
    shown = figures.rename(columns=_HEADINGS).to_string(index=False, na_rep="-")
    return [shown, *notes, f"Report: {folder / 'comparison.html'}"]


def _report(
    compared: dict[int, Comparison], car: Run, figures: pd.DataFrame, segments: pd.DataFrame, notes: list[str]
) -> Page:
    page = Page("Comparison with a recording car", f"D1 level against {car.name}")
    worst_mm = figures["p95_error_mm"].max()
    page.facts(
        {
            "Worst 95th percentile": Badge(
                f"{worst_mm:.2f} mm", "good" if worst_mm <= REPRODUCIBILITY_MM else "alert"
            ),
            "Lowest correlation": figures["correlation"].min(),
            "Gain": f"{figures['gain'].min():.2f} to {figures['gain'].max():.2f}",
            "Segments compared": len(segments),
        }
    )
    for note in notes:
        page.note(note)
    page.heading("Agreement")
    page.text(
        f"Two recording cars are expected to agree within {REPRODUCIBILITY_MM} mm at the 95th percentile."
    )
    page.table(_HEADINGS.values(), figures[list(_HEADINGS)].itertuples(index=False))

    profiles, gains, offsets, scatter = (list[dict[str, Any]]() for _ in range(4))
    # A browser cannot draw a long run whole, so the start of the shared stretch is shown.
    for number, each in list(compared.items())[:MOST_CHARTED_PASSES]:
        name, channel = f"Pass {number}", list(each.channels)[-1]
        measured, reference = paired(each.run, car, channel)
        first = int(np.argmax(np.isfinite(measured - reference)))
        shown = slice(first, first + MOST_CHARTED_CELLS)
        if not profiles:
            profiles.append(
                _trace("Recording car", car.chainage_m[shown], reference[shown], colour="#000000")
            )
        profiles.append(_trace(name, car.chainage_m[shown], measured[shown]))
        gains.append(_trace(name, *gain_by_wavelength(measured, reference)))
        scatter.append(_trace(name, each.segments["car_sd_mm"], each.segments["sd_mm"], "markers"))
        if each.alignment:
            offsets.append(_trace(name, each.alignment.chainage_m, each.alignment.offset_m))
    equal = np.array([0.0, segments["car_sd_mm"].max()])
    scatter.append(_trace("Equal", equal, equal, colour="#6b7280"))
    for heading, traces, x_title, y_title in (
        ("Profiles", profiles, "Chainage, m (at most the first 10 km)", "D1 level, mm"),
        ("Segments", scatter, "Recording car's SD, mm", "On-board SD, mm"),
        ("Gain by wavelength", gains, "Wavelength, m", "Gain"),
        ("Position", offsets, "Chainage, m", "On-board chainage less the car's, m"),
    ):
        if traces:
            page.heading(heading)
            y_axis = {"title": {"text": y_title}, "rangemode": "tozero"}
            layout = {"xaxis": {"title": {"text": x_title}}, "yaxis": y_axis, "showlegend": True}
            page.figure({"data": traces, "layout": layout})
    return page


def _trace(name: str, x: Floats, y: Floats, mode: str = "lines", colour: str | None = None) -> dict[str, Any]:
    line = {"width": 1.2} | ({"color": colour} if colour else {})
    return {
        "type": "scatter",
        "name": name,
        "x": np.asarray(x),
        "y": np.asarray(y, np.float32),
        "mode": mode,
        "line": line,
    }
