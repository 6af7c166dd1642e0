"""Simulated trains and an embedded broker, with nothing to set up."""
