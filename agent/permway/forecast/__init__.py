"""Degradation forecasts and the maintenance list made from them."""
