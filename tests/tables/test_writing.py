import io
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from permway.tables import read_table
from permway.tables.writing import CsvWriter, write_csv, write_tables


def test_values_are_written_plainly_and_what_is_missing_is_empty():
    stream = io.StringIO()
    row = [-0.1 - 0.2, np.float32(0.1), 3, None, np.nan, datetime(2026, 3, 14, 8, tzinfo=UTC)]
    CsvWriter(stream, "abcdef").write([row])
    assert stream.getvalue().splitlines()[1] == "-0.3,0.1,3,,,2026-03-14T08:00:00Z"


def test_text_is_no_formula_in_a_spreadsheet_and_reads_back_unchanged(tmp_path):
    names = ["=1+1", "@up", "-north", "+41", "'=kept", "it's", 'a,"b"\nc']
    write_csv(tmp_path / "table.csv", ["track", "sd_mm"], ([name, 1.5] for name in names))
    lines = (tmp_path / "table.csv").read_text().splitlines()
    assert not any(line.startswith(("=", "@", "-", "+")) for line in lines)
    assert read_table(tmp_path / "table.csv", texts=["track"]).track.tolist() == names


def test_a_frame_is_written_as_its_rows_would_be(tmp_path):
    frame = pd.DataFrame(
        {
            "text": ["=1", None, 'a,"b"', "=1"],
            "number": [0.1 + 0.2, np.nan, np.inf, -2.0],
            "whole": range(4),
            "flag": [True, None, False, True],
            "time": pd.to_datetime(["2026-03-14", None, "2026-03-15", "2026-03-14"], utc=True),
        }
    )
    write_csv(tmp_path / "rows.csv", frame.columns, frame.itertuples(index=False))
    (tmp_path / "stale.csv").touch()
    write_tables(tmp_path, {"frame": frame, "stale": None})
    assert (tmp_path / "frame.csv").read_text() == (tmp_path / "rows.csv").read_text()
    assert not (tmp_path / "stale.csv").exists()
