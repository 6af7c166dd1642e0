"""Options that take several values."""


def listed(texts: list[str] | None) -> tuple[str, ...]:
    """They may be separated by commas, or the option repeated."""
    return tuple(item.strip() for text in texts or () for item in text.split(",") if item.strip())
