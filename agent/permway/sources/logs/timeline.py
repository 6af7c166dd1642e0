"""A table's time column as checked seconds: its unit, its date, and that it never runs backwards."""

import numpy as np

from permway.config.logs import LogOptions
from permway.errors import InputError
from permway.samples import SECONDS_PER_DAY, Floats
from permway.sources.logs.binding import Binding
from permway.sources.logs.table import Batch, Notes
from permway.tables.arrow import local_to_utc_s
from permway.tables.cells import Cells
from permway.tables.dates import SPREADSHEET_DAYS, SPREADSHEET_EPOCH_S, epoch_unit_s


class Timeline:
    """For one pass through a table. The time, and then the date if apart, are a batch's last cells."""

    def __init__(self, where: str, time: Binding, has_date: bool, options: LogOptions, notes: Notes) -> None:
        self._where, self._binding, self._has_date = where, time, has_date
        self._options, self._notes = options, notes
        self._unit_s: float | None = None
        self._days_s = 0.0
        self._last_s = -np.inf

    def take(self, batch: Batch) -> tuple[Batch, Floats]:
        """The rows that have a time, and their times."""
        time_s = self._seconds(batch)
        if not (time_s[0] >= self._last_s and np.all(time_s[1:] >= time_s[:-1]) and time_s[-1] < np.inf):
            timed = np.isfinite(time_s)
            if not timed.all():
                if any(len(cells.take(np.flatnonzero(~timed)).filled_rows()) for cells in batch.cells):
                    self._notes.add(
                        self._where, "rows without a time were dropped", batch.place(int(timed.argmin()))
                    )
                batch, time_s = batch.take(np.flatnonzero(timed)), time_s[timed]
            time_s = self._past_midnight(batch, time_s)
        if len(time_s):
            self._last_s = time_s[-1]
        return batch, time_s

    def _seconds(self, batch: Batch) -> Floats:
        cells = batch.cells[-2 if self._has_date else -1]
        values: Floats = cells.dense().astype(np.float64, copy=False)
        if self._unit_s is None and len(rows := cells.filled_rows()[:1000]):
            self._unit_s = self._find_unit_s(cells, values[rows])
        unit_s = self._unit_s or 1.0
        if unit_s == SECONDS_PER_DAY:
            values = values * unit_s
            if np.nanmax(values, initial=0) > SPREADSHEET_DAYS[0] * unit_s:
                values = local_to_utc_s(values + SPREADSHEET_EPOCH_S, self._options)
        elif unit_s != 1:
            values = values * unit_s if unit_s > 1 else values / round(1 / unit_s)
        if self._has_date and cells.is_clock and batch.cells[-1].is_clock:
            values = np.where(values <= SECONDS_PER_DAY, values + batch.cells[-1].dense(), values)
        return values + self._days_s if self._days_s else values

    def _find_unit_s(self, cells: Cells, first: Floats) -> float:
        if cells.is_clock:
            return 1.0
        if self._binding.unit:
            return self._binding.factor
        # As seconds, such steps would be far beyond any logger's rate.
        if SPREADSHEET_DAYS[0] < first[0] < SPREADSHEET_DAYS[1] and 0 < np.ptp(first) < 2e-6 * len(first):
            return SECONDS_PER_DAY
        return epoch_unit_s(first[0])

    def _past_midnight(self, batch: Batch, time_s: Floats) -> Floats:
        """A time of day starts again at midnight. Any other step back is refused."""
        steps_s = np.diff(time_s, prepend=self._last_s)
        midnights = abs(steps_s + SECONDS_PER_DAY) < 600
        back = (steps_s < 0) & ~midnights
        if back.any():
            row = int(back.argmax())
            raise InputError(
                f"{self._where}, {batch.place(row)}: time runs backwards, by {-steps_s[row]:.6g} s"
            )
        self._days_s += SECONDS_PER_DAY * int(midnights.sum())
        return np.asarray(time_s + SECONDS_PER_DAY * np.cumsum(midnights))
