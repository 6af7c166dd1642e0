"""Recorded logs through the pipeline, into files and a report."""
