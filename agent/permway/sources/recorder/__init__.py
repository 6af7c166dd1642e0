"""A size-capped ring of raw samples that `permway replay` reads."""

from permway.sources.recorder.writing import RawRecorder

__all__ = ["RawRecorder"]
