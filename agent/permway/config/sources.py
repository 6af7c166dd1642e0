"""Where live samples come from."""

from typing import Literal

from pydantic import PositiveFloat

from permway.config.logs import LogOptions
from permway.config.section import ConfigPath


class ReplaySource(LogOptions):
    kind: Literal["replay"]
    path: ConfigPath
    speedup: PositiveFloat = 1.0


SourceConfig = ReplaySource
