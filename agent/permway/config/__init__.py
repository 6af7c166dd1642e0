"""The configuration file, one module per group of sections."""
