"""Track level and ride quality monitoring from trains in service."""

__version__ = "0.1.0"
