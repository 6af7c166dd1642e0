import io
from datetime import UTC, datetime

import numpy as np

from permway.tables import read_table
from permway.tables.writing import write_csv


def test_values_are_written_plainly_and_what_is_missing_is_empty():
    stream = io.StringIO()
    row = [-0.1 - 0.2, np.float32(0.1), 3, None, np.nan, datetime(2026, 3, 14, 8, tzinfo=UTC)]
    write_csv(stream, "abcdef", [row])
    assert stream.getvalue().splitlines()[1] == "-0.3,0.1,3,,,2026-03-14T08:00:00Z"


def test_text_is_no_formula_in_a_spreadsheet_and_reads_back_unchanged(tmp_path):
    names = ["=1+1", "@up", "-north", "+41", "'=kept", "it's", 'a,"b"\nc']
    write_csv(tmp_path / "table.csv", ["track", "sd_mm"], ([name, 1.5] for name in names))
    lines = (tmp_path / "table.csv").read_text().splitlines()
    assert not any(line.startswith(("=", "@", "-", "+")) for line in lines)
    assert read_table(tmp_path / "table.csv", texts=["track"]).track.tolist() == names
