"""Track geometry from accelerations."""
