"""Ride quality from track geometry, by a Takagi-Sugeno fuzzy model."""
