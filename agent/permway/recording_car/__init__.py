"""Profiles from a track recording car: import, alignment, segment indices and comparison."""

# The `source` of its rows in a segment table.
RECORDING_CAR = "recording_car"
# The track of a table that names none.
UNNAMED_TRACK = "main"
