"""Loads filterpy's Kalman update without the rest of filterpy.

Importing any part of that package imports all of it, and with it most of SciPy: half a second, and 55 MB for
as long as an agent runs. The update itself needs only NumPy. So its module is run by itself here, and
`sys.modules` is left as it is: whatever else imports filterpy gets the whole of it, as usual.
"""

import builtins
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from permway.model.arrays import Floats


@cache
def kalman_update() -> Callable[..., tuple[Floats, Floats]]:
    """`filterpy.kalman.update`."""
    try:
        module = _run_alone("kalman/kalman_filter.py")
    except (ImportError, OSError):
        # Another version of filterpy may arrange its files otherwise.
        module = import_module("filterpy.kalman")
    update: Callable[..., tuple[Floats, Floats]] = module.update
    return update


def _run_alone(file: str) -> ModuleType:
    package = find_spec("filterpy")
    if not (package and package.origin):
        raise ImportError("filterpy")
    spec = spec_from_file_location(f"filterpy.{Path(file).stem}", Path(package.origin).parent / file)
    assert spec and spec.loader
    module = module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_sparingly}
    spec.loader.exec_module(module)
    return module


def _import_sparingly(name: str, *details: Any) -> object:
    if name == "filterpy.common":
        return _run_alone("common/helpers.py")
    if name == "filterpy.stats":
        # SciPy is needed only for a likelihood, so it is loaded if one is asked for.
        return SimpleNamespace(logpdf=lambda *values: import_module(name).logpdf(*values))
    return builtins.__import__(name, *details)
