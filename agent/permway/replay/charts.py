"""Strip charts: panels above one another on one axis of distance, as a recording car prints them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from permway.config.settings import Settings
from permway.records import SEVERITIES, RideSection, SegmentResult, SegmentState, Status
from permway.replay.digest import RIDE_ESTIMATORS, Sighting, Strip, ride_magnitudes
from permway.replay.envelopes import Envelope
from permway.replay.summary import kind_name, reason
from permway.report.figures import COLOURS
from permway.samples import Floats

Trace = dict[str, Any]

_BLUE, _GREEN, _PURPLE, _INK = COLOURS[0], COLOURS[2], "#7b52ab", "#1c2530"
_SEVERITY_COLOURS = dict(zip(SEVERITIES, ("#d9a400", "#e8630a", "#c4001a"), strict=True))
_GAP_PX, _TOP_PX, _BOTTOM_PX = 38, 62, 56
_HEADROOM = 1.15


@dataclass(slots=True)
class _Panel:
    title: str
    unit: str
    top: float
    traces: list[Trace] = field(default_factory=list)
    signed: bool = False
    height_px: int = 90


def strip_chart(
    strip: Strip,
    envelopes: Mapping[str, Envelope],
    alerts: Sequence[Sighting],
    states: Sequence[SegmentState],
    settings: Settings,
) -> dict[str, Any]:
    segments = _Segments([strip.segments[start_m] for start_m in sorted(strip.segments)])
    ride = np.array([strip.ride[key] for key in sorted(strip.ride)]).reshape(-1, 1 + len(RIDE_ESTIMATORS))
    panels = [
        *_level_panels(segments, envelopes, alerts, settings),
        *_deviation_panel(segments, states),
        *_ride_panels(ride[:, 0] / 1000, ride[:, 1:], settings),
        *_speed_panel(segments),
    ]
    return _stack(panels, "Chainage, km", strip.low_m / 1000, max(strip.high_m, strip.low_m + 1) / 1000)


def timed_ride_chart(sections: Sequence[RideSection], start_s: float, settings: Settings) -> dict[str, Any]:
    minutes = (np.array([section.time_s for section in sections]) - start_s) / 60
    panels = _ride_panels(minutes, np.array([ride_magnitudes(section) for section in sections]), settings)
    return _stack(panels, "Minutes into the log", minutes.min() - 0.1, minutes.max() + 0.1)


class _Segments:
    """Draws a value of each segment as a step line."""

    def __init__(self, segments: list[SegmentResult]) -> None:
        self.all = segments
        self._edges_km = np.array([(each.start_m, each.end_m) for each in segments]).reshape(-1, 2) / 1000

    def column(self, name: str) -> Floats:
        return np.array([getattr(segment, name) for segment in self.all], float)

    def runs(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The start, end and value of each run of adjoining segments with one value."""
        starts_km, ends_km = self._edges_km.T
        first = np.flatnonzero(np.r_[True, (values[1:] != values[:-1]) | (starts_km[1:] != ends_km[:-1])])
        return starts_km[first], ends_km[np.r_[first[1:], len(values)] - 1], values[first]

    def steps(self, values: Floats) -> Trace:
        if np.isnan(values).all():
            return {"x": [], "y": []}
        starts_km, ends_km, values = self.runs(values)
        x_km = np.c_[starts_km, ends_km, ends_km]
        y = np.c_[values, values, np.full(len(values), np.nan)]
        # The third point breaks the line, and is kept only before track that was not travelled.
        kept = np.c_[np.ones((len(values), 2), bool), np.r_[starts_km[1:] != ends_km[:-1], False]]
        return {"x": x_km[kept], "y": y[kept].astype(np.float32)}

    def shading(self, top: float, signed: bool) -> list[Trace]:
        traces = []
        for status in {segment.status: None for segment in self.all if segment.status is not Status.MEASURED}:
            starts_km, ends_km, flags = self.runs(
                np.array([each.status is status for each in self.all], float)
            )
            corners_km = np.c_[starts_km, starts_km, ends_km, ends_km, ends_km][flags == 1]
            bottom = -top if signed else 0.0
            traces.append(
                {
                    "x": corners_km.ravel(),
                    "y": np.tile([bottom, top, top, bottom, np.nan], len(corners_km)),
                    "mode": "none",
                    "fill": "toself",
                    "fillcolor": "rgba(120,130,145,0.22)",
                    "name": f"not measured: {reason(status)}",
                    "hoveron": "fills",
                    "showlegend": False,
                }
            )
        return traces


def _line(name: str, colour: str, unit: str, points: Trace, **style: Any) -> Trace:
    return {
        **points,
        "name": name,
        "mode": "lines",
        "line": {"color": colour, "width": 1.4, **style},
        "hovertemplate": f"%{{y:.2f}} {unit} at %{{x:.3f}}",
    }


def _limit(name: str, colour: str, points: Trace, listed: bool = True) -> Trace:
    return _line(name, colour, "", points, dash="4px,3px", width=1.1) | {"showlegend": listed}


def _largest(*values: Floats) -> float:
    return float(np.nanmax(np.abs(np.concatenate(values)), initial=0.0))


def _level_panels(
    segments: _Segments, envelopes: Mapping[str, Envelope], alerts: Sequence[Sighting], settings: Settings
) -> list[_Panel]:
    speeds_kmh, band_of = np.unique(segments.column("line_speed_kmh"), return_inverse=True)
    bands = [settings.limits.for_speed(speed_kmh) for speed_kmh in speeds_kmh]
    estimated = ", estimate" if any(segment.estimate for segment in segments.all) else ""
    panels = []
    for title, band, lines in (
        ("Level D1, left rail", "d1", {"d1_left_mm": ("left", _BLUE)}),
        ("Level D1, right rail", "d1", {"d1_right_mm": ("right", _GREEN)}),
        (f"Level D1, mean of the rails{estimated}", "d1", {"d1_mm": ("mean", _PURPLE)}),
        ("Level D2", "d2", {"d2_left_mm": ("left", _BLUE), "d2_right_mm": ("right", _GREEN)}),
    ):
        if not (drawn := {column: line for column, line in lines.items() if column in envelopes}):
            continue
        padded = [(*getattr(each, f"level_{band}_mm"), np.nan, np.nan, np.nan)[:3] for each in bands]
        limits_mm = np.array(padded).reshape(-1, 3)[band_of]
        # Both rails share a scale, which reaches the immediate limit only if the track comes near it.
        peak_mm = max(envelope.peak_mm for column, envelope in envelopes.items() if column.startswith(band))
        top = _HEADROOM * max(peak_mm, _largest(limits_mm[:, :2].ravel()), 1.0)
        panel = _Panel(title, "mm", top, segments.shading(top, True), True, 150 if band == "d1" else 100)
        for column, (name, colour) in drawn.items():
            trace = _line(name, colour, "mm", {"envelope": envelopes[column].packed()}, width=1)
            fill = colour + ("b0" if len(drawn) == 1 else "70")
            panel.traces.append(
                trace
                | {"fill": "toself", "fillcolor": fill, "hoveron": "points", "showlegend": len(drawn) > 1}
            )
            panel.traces += _alert_marks(alerts, f"level_{band}_peak", name, envelopes[column])
        for severity, values_mm in zip(SEVERITIES, limits_mm.T, strict=True):
            if (values_mm < top).any():
                colour = _SEVERITY_COLOURS[severity]
                panel.traces.append(_limit(severity, colour, segments.steps(values_mm)))
                panel.traces.append(_limit(severity, colour, segments.steps(-values_mm), listed=False))
        panels.append(panel)
    return panels


def _alert_marks(alerts: Sequence[Sighting], kind: str, rail: str, envelope: Envelope) -> list[Trace]:
    found = [
        (finding, finding.place)
        for sighting in alerts
        if sighting.is_open and (finding := sighting.event.finding).kind == kind and finding.place
        if (finding.rail or "mean") == rail or (finding.rail == "both" and rail != "mean")
    ]
    marks = {
        "x": [place.chainage_m / 1000 for _, place in found],
        "y": [abs(finding.value or 0.0) * envelope.sign_at(place.chainage_m) for finding, place in found],
        "text": [f"{kind_name(kind)}: {finding.severity}" for finding, _ in found],
        "mode": "markers",
        "marker": {
            "symbol": "circle-open",
            "size": 13,
            "line": {"width": 2},
            "color": [_SEVERITY_COLOURS[finding.severity] for finding, _ in found],
        },
        "hovertemplate": "%{text}<br>%{y:.1f} mm at km %{x:.3f}<extra></extra>",
        "showlegend": False,
    }
    return [marks] if found else []


def _deviation_panel(segments: _Segments, states: Sequence[SegmentState]) -> list[_Panel]:
    if not segments.all:
        return []
    sd_mm, limit_mm = segments.column("sd_mm"), segments.column("sd_limit_mm")
    filtered = {state.start_m: state.sd_mm for state in states if state.passes > 1}
    filtered_mm = np.array([filtered.get(segment.start_m) for segment in segments.all], float)
    top = _HEADROOM * max(_largest(sd_mm, limit_mm, filtered_mm), 1.0)
    traces = [
        *segments.shading(top, signed=False),
        _line("latest pass", _BLUE, "mm", segments.steps(sd_mm)),
        _line(
            "over the limit",
            _SEVERITY_COLOURS["intervention"],
            "mm",
            segments.steps(np.where(sd_mm > limit_mm, sd_mm, np.nan)),
            width=3,
        ),
        _line("filtered over all passes", _INK, "mm", segments.steps(filtered_mm), width=1),
        _limit("limit", _SEVERITY_COLOURS["alert"], segments.steps(limit_mm)),
    ]
    return [_Panel("Standard deviation of level D1 per segment", "mm", top, traces, height_px=120)]


def _ride_panels(x: Floats, magnitudes: Floats, settings: Settings) -> list[_Panel]:
    columns = dict(zip(RIDE_ESTIMATORS, magnitudes.T, strict=True))
    panels = []
    for title, lines in (
        (
            "Ride: peaks and steady lateral",
            {"z_max_mps2": _BLUE, "y_max_mps2": _GREEN, "y_qst_mps2": _PURPLE},
        ),
        ("Ride: rms", {"z_rms_mps2": _BLUE, "y_rms_mps2": _GREEN}),
    ):
        panel = _Panel(title, "m/s²", 0.0, height_px=100)
        for name, colour in lines.items():
            if np.isnan(values := columns[name]).all():
                continue
            label = "steady lateral" if "qst" in name else "vertical" if name[0] == "z" else "lateral"
            limit = getattr(settings.ride, name)
            panel.top = max(panel.top, _HEADROOM * max(_largest(values), limit))
            trace = _line(label, colour, "m/s²", {"x": x, "y": values.astype(np.float32)})
            panel.traces.append(
                trace | ({"mode": "lines+markers", "marker": {"size": 4}} if len(x) < 200 else {})
            )
            panel.traces.append(_limit(f"{label} limit", colour, {"x": x[[0, -1]], "y": [limit] * 2}, False))
        panels += [panel] if panel.traces else []
    return panels


def _speed_panel(segments: _Segments) -> list[_Panel]:
    if not segments.all:
        return []
    speed_kmh, line_kmh = segments.column("speed_kmh"), segments.column("line_speed_kmh")
    assumed = " (assumed)" if any(segment.line_speed_assumed for segment in segments.all) else ""
    traces = [
        _line("train", _INK, "km/h", segments.steps(speed_kmh)),
        _limit(f"line speed{assumed}", "#6b7280", segments.steps(line_kmh)),
    ]
    return [_Panel("Speed", "km/h", _HEADROOM * _largest(speed_kmh, line_kmh), traces, height_px=80)]


def _stack(panels: Sequence[_Panel], x_title: str, low: float, high: float) -> dict[str, Any]:
    height_px = max(sum(panel.height_px + _GAP_PX for panel in panels) - _GAP_PX, _GAP_PX)
    layout: dict[str, Any] = {
        "height": height_px + _TOP_PX + _BOTTOM_PX,
        "margin": {"l": 64, "r": 20, "t": _TOP_PX, "b": _BOTTOM_PX},
        "showlegend": True,
        "annotations": [],
        "xaxis": {
            "title": {"text": x_title},
            "range": [low, high],
            "minallowed": low,
            "maxallowed": high,
            "anchor": "free",
            "position": 0,
            "zeroline": False,
            "showline": True,
            "ticks": "outside",
            "tickformat": ",.3~f",
            "spikedash": "solid",
            "showspikes": True,
            "spikemode": "across",
            "spikethickness": 1,
            "spikecolor": "#6b7280",
        },
    }
    data, top = [], 1.0
    for number, panel in enumerate(panels, start=1):
        suffix = str(number) if number > 1 else ""
        bottom = max(top - panel.height_px / height_px, 0.0)
        layout[f"yaxis{suffix}"] = {
            "domain": [bottom, top],
            "range": [-panel.top if panel.signed else 0, panel.top],
            "fixedrange": True,
            "title": {"text": panel.unit},
            "automargin": False,
            "showline": True,
        }
        above = {"y": top, "yanchor": "bottom"}
        layout[f"legend{suffix}"] = {
            **above,
            "x": 1,
            "xanchor": "right",
            "orientation": "h",
            "bgcolor": "#fff0",
        }
        layout["annotations"].append(
            {
                **above,
                "x": 0,
                "xref": "paper",
                "yref": "paper",
                "text": panel.title,
                "showarrow": False,
                "font": {"size": 13, "weight": 600},
                "yshift": 3,
            }
        )
        data += [trace | {"yaxis": f"y{suffix}", "legend": f"legend{suffix}"} for trace in panel.traces]
        top = bottom - _GAP_PX / height_px
    return {"data": data, "layout": layout}
