"""The tests' helpers for running a simulated log through the pipeline."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.running import level_errors_mm, measured_share, p95, route_of, run

__all__ = ["level_errors_mm", "measured_share", "p95", "route_of", "run"]
