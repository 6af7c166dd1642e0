"""One thin module per command, each with `register(app)`. Heavy imports wait until it runs."""
