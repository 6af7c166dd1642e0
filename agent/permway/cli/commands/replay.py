"""`permway replay`: recorded logs through the pipeline, into files and a report."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from permway.cli.progress import progress_bar
from permway.cli.reading import Flags, log_options, takes_log_options
from permway.errors import InputError

# About a screenful. failures.csv has them all.
_LISTED_FAILURES = 20
_OBJECTS_PER_COLLECTION = 50_000


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(replay)


@takes_log_options
def replay(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Logs, or folders of logs.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the results and the report.")],
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The vehicle's configuration.")] = None,
    route: Annotated[Path | None, typer.Option(metavar="FILE", help="The route, as GeoJSON.")] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep segment states and alerts here between replays.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Journeys measured at once. Default: all cores.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Measure on a Dask cluster.")
    ] = None,
    publish: Annotated[
        bool, typer.Option("--publish", help="Send the results to the configuration's MQTT broker.")
    ] = False,
    *,
    reading: Flags,
) -> None:
    """Run recorded logs through the pipeline and write results and a report."""
    from permway.replay.allocator import reuse_freed_memory

    reuse_freed_memory()
    # Modules live to the end, so the collector need not walk them again and again.
    gc.disable()
    from permway.config.file import Config, load_config
    from permway.replay import run
    from permway.replay.destination import FAILURES, REPORT
    from permway.replay.planning import ReplayRequest
    from permway.report.words import counted

    gc.freeze()
    # Results are many small records without cycles, so looking for those seldom is enough.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
    if publish and config is None:
        raise InputError("--publish needs --config, for the vehicle_id and the broker")
    loaded = load_config(config) if config else Config.model_validate({})
    loaded = loaded.model_copy(
        update={"log": log_options(reading, loaded.log), "route": route or loaded.route}
    )
    sender = None
    if publish:
        from functools import partial

        from permway.onboard.publishing import publish_backlog

        sender = partial(publish_backlog, mqtt=loaded.mqtt, vehicle=loaded.vehicle_id)
    request = ReplayRequest(
        logs=logs, out=out, config=loaded, state=state, jobs=jobs, scheduler=scheduler, publish=sender
    )
    with progress_bar("Finding logs") as progress:
        outcome = run.replay(request, progress)
    from permway.replay.summary import summary_lines

    messages = [failure.message for failure in outcome.failures]
    if outcome.digest.journeys:
        if outcome.resumed:
            typer.echo(f"Resumed after {counted(outcome.resumed, 'journey')}.")
        for line in summary_lines(outcome.digest):
            typer.echo("".join(letter if letter.isprintable() else " " for letter in line))
        typer.echo(f"Report: {out / REPORT}")
        if messages:
            heading = f"{counted(len(messages), 'log')} could not be used (see {out / FAILURES}):"
            raise InputError("\n  ".join([heading, *messages[:_LISTED_FAILURES]]))
    elif messages:
        heading = f"none of the {len(messages)} logs could be used:\n  " if len(messages) > 1 else ""
        raise InputError(heading + "\n  ".join(messages))
