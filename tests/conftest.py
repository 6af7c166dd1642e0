import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.programs import find_program

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def missing(what):
    """Skip on a developer's machine. CI installs everything, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        missing("../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def program():
    """Find a program that the test needs."""
    return lambda name: find_program(name) or missing(name)


@pytest.fixture(scope="session")
def permway():
    """Run the command as a user does."""

    def run(*arguments, check=True, cwd=None):
        command = [sys.executable, "-m", "permway", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=300)
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_data" in item.fixturenames:
            item.add_marker(pytest.mark.shared_data)
