import json

import pytest


def test_written_logs_replay_to_the_dips_in_their_truth(permway, tmp_path):
    permway("simulate", "--out", tmp_path, "--length-km", 2, "--stops", 0, "--passes", 2, "--format", "csv")
    assert (tmp_path / "truth" / "level-2.csv").is_file()
    logs = sorted(tmp_path.glob("pass-*"))
    permway("replay", *logs, "--route", tmp_path / "route.geojson", "--out", tmp_path / "results")
    events = map(json.loads, (tmp_path / "results" / "alerts.jsonl").read_text().splitlines())
    peaks = [e["chainage_m"] for e in events if e["kind"] == "level_d1_peak" and e["event"] == "raised"]
    assert peaks == pytest.approx([600, 1480], abs=15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fault", "rust"], "'rust' is not a fault"),
        (["--channels", "speed,axle"], "'axle' is not a channel"),
        (["--length-km", 300, "--rate", 20_000], "would not fit in memory"),
        ([], "route.geojson: is already there"),
    ],
)
def test_bad_options_give_one_message_and_overwrite_nothing(permway, tmp_path, options, message):
    (tmp_path / "route.geojson").write_text("mine")
    done = permway("simulate", "--out", tmp_path, *options, check=False)
    assert done.returncode and message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
