"""Track level and ride quality monitoring from trains in service."""

__version__ = "0.2.0"
