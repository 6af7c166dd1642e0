"""Statistical studies for the engineering office."""
