"""`permway simulate`: logs of a simulated train, with their truth."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from permway.errors import InputError


class Format(StrEnum):
    PARQUET = "parquet"
    CSV = "csv"


def simulate(
    out: Annotated[Path, typer.Option(help="An empty or new folder for the logs, route and truth.")] = Path(
        "simulated"
    ),
    seed: Annotated[int, typer.Option(min=0, help="Decides the track, vehicle and sensor errors.")] = 0,
    length_km: Annotated[float, typer.Option(min=0.2, max=300, help="Length of the line.")] = 6.0,
    rate: Annotated[float, typer.Option(min=50, max=20_000, help="Sample rate in Hz.")] = 500.0,
    speed_kmh: Annotated[float, typer.Option(min=5, max=350, help="Top speed.")] = 120.0,
    stops: Annotated[int, typer.Option(min=0, max=300, help="Stops on the way.")] = 1,
    passes: Annotated[int, typer.Option(min=1, max=1000, help="Passes, in alternate directions.")] = 1,
    days_apart: Annotated[float, typer.Option(min=0, max=366, help="Between passes; the track ages.")] = 7.0,
    channels: Annotated[str | None, typer.Option(help="Comma-separated; by default the usual ten.")] = None,
    fault: Annotated[
        list[str] | None, typer.Option(help="Such as stuck, gap, out-of-round or hunting. Repeatable.")
    ] = None,
    file_format: Annotated[Format, typer.Option("--format", help="Of the logs and truth.")] = Format.PARQUET,
) -> None:
    """Write logs of a simulated train, with their route and truth."""
    from permway_sim.scenario import Scenario
    from permway_sim.sensors import STANDARD_CHANNELS

    names = [name.strip() for name in channels.split(",")] if channels else STANDARD_CHANNELS
    try:
        scenario = Scenario(
            seed, length_km * 1000, rate, speed_kmh, stops, passes, days_apart, names, fault or ()
        )
    except ValueError as error:
        raise InputError(str(error)) from error
    # Real recordings and routes have these names too.
    if taken := [*out.glob("route.geojson"), *out.glob("pass-*")]:
        raise InputError(f"{taken[0]}: is already there; choose another folder with --out")
    for path in scenario.write(out, f".{file_format}"):
        typer.echo(f"Wrote {path}")
    typer.echo(f"Try: permway replay {out}/pass-* --route {out / 'route.geojson'} --out results")


def register(app: typer.Typer) -> None:
    app.command()(simulate)
