"""Where samples come from: devices, recordings and logs."""
