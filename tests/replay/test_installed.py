"""The package as users get it: away from the checkout, with none of the extras."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.replays import alerts, dipped_track, write_day

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.installs
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_demo_and_replay_work_once_installed(program, tmp_path, origin):
    def run(*command):
        done = subprocess.run(
            list(map(str, command)), cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    uv = shutil.which("uv", path=Path(sys.executable).parent) or program("uv")
    if origin == "wheel":
        run(uv, "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", CHECKOUT)
        (package,) = tmp_path.glob("dist/*.whl")
    else:
        program("git")
        package = f"git+{CHECKOUT.as_uri()}"
    run(uv, "venv", "--python", sys.executable, "environment")
    run(uv, "pip", "install", "--python", "environment/bin/python", package)
    assert str(tmp_path) in run(
        tmp_path / "environment/bin/python", "-c", "import permway; print(permway.__file__)"
    )

    permway = tmp_path / "environment/bin/permway"
    run(permway, "replay", write_day(dipped_track(), 0, tmp_path / "log.csv"), "--out", "out")
    assert len(alerts(tmp_path / "out", "level_d1_peak")) == 1
    assert "level_d1_peak" in run(permway, "demo")
    assert (tmp_path / "demo-output/report.html").exists()
