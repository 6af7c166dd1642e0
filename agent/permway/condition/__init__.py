"""What the passes say about the track: segments, their state, and alerts."""
