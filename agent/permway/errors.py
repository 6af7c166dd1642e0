"""The errors that users see as one line, without a traceback."""

from importlib.util import find_spec


class InputError(Exception):
    """Something the user supplied cannot be used. The message names the file, the place and the cause."""


def require_extra(extra: str, *modules: str) -> None:
    """Name the install command if an optional feature's libraries are absent."""
    if any(find_spec(module) is None for module in modules):
        raise InputError(f"this needs the '{extra}' extra: pip install 'permway[{extra}]'")
