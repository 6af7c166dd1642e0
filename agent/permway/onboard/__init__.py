"""The on-board agent: live samples through the pipeline, into the store and out to the broker."""
