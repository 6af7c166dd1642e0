"""Arrow arrays as NumPy cells.

Buffers are viewed directly, because pyarrow's own conversions import pandas.
"""

from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from permway.config.logs import TextOptions
from permway.samples import SECONDS_PER_DAY, Floats
from permway.sources.logs.table import Cells
from permway.tables.dates import DateParser, zone_of
from permway.tables.names import unit_factor

# Splits a time round its fraction of a second. What is left changes only once a second.
_FRACTION = r"^(?P<before>.*?\d:\d\d:\d\d|.*)(?:[.,:](?P<digits>\d+))?(?P<after>.*)$"


class BadCellError(ValueError):
    def __init__(self, row: int, cause: object) -> None:
        super().__init__(cause)
        self.row = row


def _view(array: Any, dtype: str) -> Any:
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def _cells(array: Any, values: Floats, is_clock: bool = False) -> Cells:
    if not array.null_count:
        return Cells(values, None, is_clock)
    bits = np.frombuffer(array.buffers()[0], np.uint8)
    valid = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")[array.offset :]
    return Cells(values, valid.view(np.bool_), is_clock)


def is_textual(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def number_cells(array: Any, options: TextOptions) -> Cells:
    """From numbers of any type, without a copy if they are floats. Times become seconds."""
    kind = array.type
    if pa.types.is_float32(kind) or pa.types.is_float64(kind):
        return _cells(array, _view(array, f"f{kind.byte_width}"))
    if pa.types.is_integer(kind):
        letter = "i" if pa.types.is_signed_integer(kind) else "u"
        return _cells(array, _view(array, f"{letter}{kind.byte_width}").astype(np.float64))
    if not pa.types.is_temporal(kind):
        return number_cells(array.cast(pa.float64()), options)
    ticks = _view(array, f"i{kind.byte_width}")
    if pa.types.is_date(kind):
        seconds = ticks * (SECONDS_PER_DAY if kind.byte_width == 4 else 1e-3)
    else:
        seconds = ticks / round(1 / (unit_factor(kind.unit, "s") or 1))
    if pa.types.is_timestamp(kind) and not kind.tz:
        seconds = local_to_utc_s(_cells(array, seconds).dense(), options)
    return _cells(array, seconds, is_clock=True)


def local_to_utc_s(wall_s: Floats, options: TextOptions) -> Floats:
    """For times that were read as UTC, but are on the clock of `options.timezone`."""
    zone = zone_of(options)
    if zone is UTC:
        return wall_s
    hours, index = np.unique(np.nan_to_num(wall_s) // 3600 * 3600, return_inverse=True)
    utc_s = [datetime.fromtimestamp(hour, UTC).replace(tzinfo=zone).timestamp() for hour in hours]
    return np.asarray(wall_s + (utc_s - hours)[index])


def date_cells(array: Any, parser: DateParser, options: TextOptions) -> Cells:
    """From dates and times written as text."""
    import pyarrow.compute as pc

    array = array.cast(pa.string())
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            # A cast that fails is slow, so the first rows are tried alone.
            array[:10].cast(kind)
            return number_cells(array.cast(kind), options)
        except pa.ArrowInvalid:
            continue
    parts = pc.extract_regex(array, _FRACTION).flatten()
    before, digits, after = (part.dictionary_encode(null_encoding="encode") for part in parts)
    befores, fractions, afters = (
        [text or "" for text in part.dictionary.to_pylist()] for part in (before, digits, after)
    )
    pairs = _view(before.indices, "i4").astype(np.int64) * len(afters) + _view(after.indices, "i4")
    pairs, first_rows, index = np.unique(pairs, return_index=True, return_inverse=True)
    whole_s = np.empty(len(pairs))
    for number, pair in enumerate(pairs.tolist()):
        try:
            whole_s[number] = parser.seconds(befores[pair // len(afters)] + afters[pair % len(afters)])
        except ValueError as error:
            raise BadCellError(int(first_rows[number]), error) from None
    fractions_s = np.array([float(f"0.{text}") for text in fractions])
    return Cells(whole_s[index] + fractions_s[_view(digits.indices, "i4")], is_clock=True)
