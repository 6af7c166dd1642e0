"""How a log is read."""

from permway.config.section import Section


class LogOptions(Section):
    pass
