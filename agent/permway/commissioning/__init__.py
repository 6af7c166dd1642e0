"""Checks of an installation: in the depot, and on the log of a trial run."""
