"""Finds the servers and tools that tests and benchmarks run, also where Debian keeps them off the PATH."""

import os
import shutil
import sys
from pathlib import Path


def find_program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders))


def program(name):
    """For a benchmark. Tests use the fixture of this name, which skips."""
    return find_program(name) or sys.exit(f"{name} is not installed")
