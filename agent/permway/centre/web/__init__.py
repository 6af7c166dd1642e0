"""The HTTP side of the centre: the API, who may use it, and the page."""
