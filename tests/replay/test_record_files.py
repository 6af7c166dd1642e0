import csv
import math
from dataclasses import dataclass

import numpy as np

from permway.replay.record_files import RecordFile


@dataclass
class Row:
    track: str | None = None
    time_s: float | None = None
    start_m: float | None = None
    sd_mm: float | None = None
    passes: int = 0


def written(tmp_path, rows):
    with RecordFile.open(tmp_path / "rows.csv", Row, extra=["journey"]) as file:
        file.write(rows, 7)
    with (tmp_path / "rows.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def test_numbers_read_as_python_formats_them(tmp_path):
    rng = np.random.default_rng(1)
    usual = (rng.normal(size=2000) * 10 ** rng.uniform(-6, 6, 2000)).tolist()
    for numbers in ([*usual, 0.0, 9.99996, 10.0, -1000.0], [0.00001], [1e300, 0.5]):
        cells = [row[3] for row in written(tmp_path, [Row(sd_mm=number) for number in numbers])]
        assert cells == [f"{number:.4f}" for number in numbers]


def test_what_is_unknown_is_empty_and_text_is_quoted(tmp_path):
    rows = [Row('Süd, "up"', 86_400.25, 100.0, math.inf, 12), Row(start_m=math.nan, sd_mm=math.nan), Row()]
    assert written(tmp_path, rows) == [
        ['Süd, "up"', "1970-01-02T00:00:00.250Z", "100", "", "12", "7"],
        *[["", "", "", "", "0", "7"]] * 2,
    ]
