"""A simulated track, train and sensors. Shares no signal code with the agent that it tests."""
