"""Geometry limits by line speed."""

from permway.config.section import Section


class Limits(Section):
    pass
