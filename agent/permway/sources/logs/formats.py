"""Tells a log's format from its content, and opens it. A format's library is imported only when needed."""

import re
import zipfile
from enum import Enum, auto
from pathlib import Path

from permway.config.logs import LogOptions
from permway.errors import InputError
from permway.sources.logs.binding import known_headings
from permway.sources.logs.table import Contents, Notes
from permway.tables.files import File, open_zip, read_head

# What is taken from a folder. A file named on the command line may be called anything.
LOG_SUFFIX = re.compile(r"\.(csv|tsv|tab|txt|dat|log|gz|parquet|pq|zip|mf4|mdf|tdms|asc|blf|gpx|nmea|pwraw)")
# What operating systems leave in a folder or on a logger's card.
_HIDDEN = (".", "~$", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_PHONE_FILES = ("meta/time.csv", "meta/device.csv", "Accelerometer.csv", "TotalAcceleration.csv")


class Format(Enum):
    PARQUET = auto()
    MDF = auto()
    TDMS = auto()
    BLF = auto()
    ASC = auto()
    CANDUMP = auto()
    GPX = auto()
    NMEA = auto()
    TEXT = auto()


_SIGNS = {
    Format.PARQUET: rb"\APAR1",
    Format.MDF: rb"\A(MDF {5}|UnFinMF )",
    Format.TDMS: rb"\ATDSm",
    Format.BLF: rb"\ALOGG[^ -~]",
    Format.GPX: rb"<gpx[\s>]",
    Format.CANDUMP: rb"(?m)^ *(\([-\d.: ]+\) +\S+|[a-z]*can\d+) +[0-9A-Fa-f]{3,8}(#| +\[)",
    Format.ASC: rb"(?mi)^base +(hex|dec)\b",
    Format.NMEA: rb"\$[A-Z]{2}(RMC|GGA|GSV|GSA),",
}


def is_hidden(file: File) -> bool:
    return file.name.startswith(_HIDDEN)


def phone_folder(path: Path) -> File | None:
    """The folder of a phyphox or Sensor Logger export, if `path` is one or is its zip file."""
    folders: list[File] = [path] if path.is_dir() else []
    if not folders and read_head(path, 4) == b"PK\x03\x04":
        root = zipfile.Path(open_zip(path))
        folders = [root, *(inner for inner in root.iterdir() if inner.is_dir() and not is_hidden(inner))]
    found = [folder for folder in folders if any((folder / name).exists() for name in _PHONE_FILES)]
    if len(found) > 1:
        raise InputError(f"{path}: holds several recordings; unpack it and give the folder")
    return found[0] if found else None


def _only_member(path: Path) -> File:
    archive = open_zip(path)
    members = [zipfile.Path(archive, name) for name in archive.namelist() if "__MACOSX" not in name]
    files = [member for member in members if member.is_file() and not is_hidden(member)]
    if "[Content_Types].xml" in archive.namelist():
        raise InputError(f"{path}: a workbook cannot be replayed; save the sheet as CSV")
    if len(files) != 1:
        raise InputError(f"{path}: neither a phone's export nor a single log; unpack it and give the folder")
    return files[0]


def open_contents(path: Path, options: LogOptions, notes: Notes) -> Contents:
    file = _only_member(path) if read_head(path, 4) == b"PK\x03\x04" else path
    head = read_head(file, 1 << 14)
    kind = next((kind for kind, sign in _SIGNS.items() if re.search(sign, head)), Format.TEXT)
    if kind is Format.TEXT:
        from permway.sources.logs.text import open_text

        return open_text(file, options, known_headings(options), notes)
    if kind in (Format.GPX, Format.NMEA):
        from permway.sources.logs.tracks import open_gpx, open_nmea

        return (open_gpx if kind is Format.GPX else open_nmea)(file, notes)
    if kind in (Format.ASC, Format.CANDUMP):
        from permway.sources.logs.can_files import open_asc, open_candump

        return (open_asc if kind is Format.ASC else open_candump)(file, options, notes)
    with path.open("rb") as raw:
        if raw.read(4) != head[:4]:
            raise InputError(f"{path}: unpack it first; only text is read while packed")
    if kind is Format.PARQUET:
        from permway.sources.logs.parquet import open_parquet

        return open_parquet(path, options)
    if kind is Format.BLF:
        from permway.sources.logs.can_files import open_blf

        return open_blf(path, options, notes)
    if kind is Format.MDF:
        from permway.sources.logs.mdf import open_mdf

        return open_mdf(path, options, notes)
    from permway.sources.logs.tdms import open_tdms

    return open_tdms(path, notes)
