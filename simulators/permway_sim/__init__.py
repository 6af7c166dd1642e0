"""A simulated railway with its truth: track, vehicle, sensors and their faults.

It shares no signal code with the agent, so that it can judge it.
"""
