"""Recorded logs of every format, behind one interface."""

from permway.sources.logs.journeys import find_journeys
from permway.sources.logs.log import Log, open_log, read_fixes

__all__ = ["Log", "find_journeys", "open_log", "read_fixes"]
