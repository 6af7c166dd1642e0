"""The whole configuration file, and reading it."""

import tomllib
from pathlib import Path

from pydantic import Field, ValidationError

from permway.config.logs import LogOptions
from permway.config.section import ConfigPath
from permway.config.settings import Settings
from permway.config.sources import SourceConfig
from permway.errors import InputError


class Config(Settings):
    route: ConfigPath | None = None
    state_dir: ConfigPath | None = None
    log: LogOptions = Field(default_factory=LogOptions)
    sources: list[SourceConfig] = Field(default_factory=list)


def load_config(path: Path) -> Config:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Config.model_validate(table, context={"folder": path.resolve().parent})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from error
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: "
            + ("unknown key" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise InputError(f"{path}: {'; '.join(problems)}") from error
