"""The API's imports. The body is the file itself; its name and how to read it come in the query."""

import re
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import ValidationError

from permway.centre.imports import Importer
from permway.centre.web.changes import Needed, Time
from permway.centre.web.context import SignedInOperator, TheCentre, reply
from permway.config.logs import TextOptions
from permway.config.section import cause_of
from permway.errors import InputError
from permway.forecast.inputs import read_passes

router = APIRouter(prefix="/api/import")


async def _saved(
    request: Request,
    _user: SignedInOperator,
    name: Annotated[str, Query(max_length=120, pattern=r"^[^/\\\x00]*[^./\\\x00]$")] = "upload.csv",
) -> AsyncIterator[Path]:
    """The readers go by a file's name, for its format and sometimes its date."""
    with tempfile.TemporaryDirectory(prefix="permway-import-") as folder:
        path = Path(folder, name)
        with path.open("wb") as file:
            async for piece in request.stream():
                file.write(piece)
        try:
            yield path
        except InputError as error:
            # The readers' advice names command-line options, which are query parameters here.
            message = re.sub(
                r"--(date-order|decimal|timezone|encoding|separator|sheet|track)", _parameter, str(error)
            )
            message = message.replace("name them with --map NAME=COLUMN", "rename them")
            raise HTTPException(422, message.replace(str(path), name)) from error


def _parameter(option: re.Match[str]) -> str:
    return f"the option {option[1].replace('-', '_')}"


def _text_options(
    date_order: str | None = None,
    decimal: str | None = None,
    timezone: str = "UTC",
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> TextOptions:
    given = {"date_order": date_order, "decimal": decimal, "timezone": timezone, "encoding": encoding}
    try:
        return TextOptions.model_validate(given | {"separator": separator, "sheet": sheet})
    except ValidationError as error:
        raise InputError(f"{error.errors()[0]['loc'][0]}: {cause_of(error.errors()[0])}") from error


async def _importer(centre: TheCentre) -> Importer:
    return Importer(centre.database, centre.config, centre.route)


Upload = Annotated[Path, Depends(_saved, scope="function")]
Options = Annotated[TextOptions, Depends(_text_options)]
TheImporter = Annotated[Importer, Depends(_importer)]


@router.post("/maintenance")
def import_maintenance(
    user: SignedInOperator, importer: TheImporter, path: Upload, options: Options
) -> Response:
    """Tamping records: track, start_m, end_m and date."""
    return reply(importer.maintenance(path, options, user.name, time.time()))


@router.post("/recording-car-segments")
def import_segments(
    user: SignedInOperator, importer: TheImporter, path: Upload, options: Options
) -> Response:
    """A recording car's results by segment: track, start_m, date and sd_mm."""
    table, _ = read_passes([path], options)
    return reply(importer.recording_car(path, table, user.name, time.time()))


@router.post("/recording-car")
def import_run(
    centre: TheCentre,
    user: SignedInOperator,
    importer: TheImporter,
    path: Upload,
    options: Options,
    track: Needed,
    date: Time | None = None,
    already_d1: bool = False,
) -> Response:
    """A recording car's level profile along one track."""
    # Their filters take a second to load, which every start of the centre need not pay.
    from permway.recording_car.indices import segment_table
    from permway.recording_car.runs import RunOptions, read_run

    run = read_run(path, RunOptions(track=track, date=date, already_d1=already_d1, reading=options))
    if run.date is None:
        raise InputError(f"{path}: neither the file nor its name has a date, so give one")
    table = segment_table(run, segment_m=centre.config.segment_m).assign(time_s=run.date.timestamp())
    return reply(importer.recording_car(path, table, user.name, time.time()))
