"""The control centre: collects a fleet's messages, merges them into defects and shows them live."""
