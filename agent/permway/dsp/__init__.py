"""Streaming filters and buffers."""
