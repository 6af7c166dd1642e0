"""Times a command as a whole process, for the benchmarks."""

import subprocess
import sys
from typing import NamedTuple

# A process starts with its parent's peak memory, so a bare interpreter stands between it and the benchmark.
_LAUNCHER = """
import os, sys, time
start_s = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def timed(*arguments, cwd=None):
    """The cost of `python ARGUMENTS`. A failure ends the benchmark."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-Sc", _LAUNCHER, *command], capture_output=True, text=True, cwd=cwd
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))
