"""The whole configuration file, and reading it."""

import tomllib
from pathlib import Path

from pydantic import Field, ValidationError

from permway.config.logs import LogOptions
from permway.config.section import ConfigPath
from permway.config.service import Metrics, Storage
from permway.config.settings import Settings
from permway.config.sources import Recorder, Sources
from permway.config.uplink import Mqtt
from permway.errors import InputError


class Config(Settings):
    route: ConfigPath | None = None
    state_dir: ConfigPath | None = None
    # Marks messages as a trial's, while the installation is not yet trusted.
    commissioning: bool = False
    mqtt: Mqtt = Field(default_factory=Mqtt)
    metrics: Metrics = Field(default_factory=Metrics)
    storage: Storage = Field(default_factory=Storage)
    log: LogOptions = Field(default_factory=LogOptions)
    sources: Sources = Field(default_factory=list)
    recorder: Recorder = Field(default_factory=Recorder)


def load_config(path: Path) -> Config:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Config.model_validate(table, context={"folder": path.resolve().parent})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from error
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: "
            + (
                "unknown key"
                if problem["type"] == "extra_forbidden"
                else problem["msg"].removeprefix("Value error, ")
            )
            for problem in error.errors()
        )
        raise InputError(f"{path}: {'; '.join(problems)}") from error
