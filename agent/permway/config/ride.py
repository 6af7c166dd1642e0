"""Ride limits and section lengths."""

from permway.config.section import Section


class Ride(Section):
    pass
