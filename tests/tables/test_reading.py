from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from permway.config.logs import TextOptions
from permway.errors import InputError
from permway.tables import read_table

CLEAN = (
    "track,start_m,date,sd_mm\nSüd 1,900,2025-01-05,1.25\n007,12100,2025-02-14,0.8\n007,12200,2025-02-14,\n"
)
EXPECTED = pd.DataFrame(
    {
        "track": ["Süd 1", "007", "007"],
        "start_m": [900.0, 12100.0, 12200.0],
        "date": pd.to_datetime(["2025-01-05", "2025-02-14", "2025-02-14"], utc=True).as_unit("ns"),
        "sd_mm": [1.25, 0.8, None],
    }
)


def read(path, **options):
    return read_table(
        path,
        texts=["track"],
        numbers=["start_m", "sd_mm", "weight"],
        dates=["date"],
        optional=["weight"],
        aliases={"time": "date"},
        options=TextOptions(**options),
    )


def assert_expected(frame):
    pd.testing.assert_frame_equal(frame[EXPECTED.columns].reset_index(drop=True), EXPECTED)


SAVED = {
    "clean": CLEAN.encode(),
    "German": (
        "Messungen;;;\r\n;;;\r\nTrack;Start [km];Date;SD (mm)\r\nSüd 1;0,9;05.01.2025;1,25\r\n;;;\r\n"
        "007;12,1;14.02.2025;0,8\r\n007;12,2;14.02.2025;n/a\r\nTotal;;;2,05\r\n"
    ).encode("cp1252"),
    "American": (
        'time,track,start,sd\n,,m,mm\n1/5/25,Süd 1,900,1.25\n2/14/25,007,"12,100",.8\n'
        '"Feb 14, 2025",007,"12,200"'
    ).encode("utf-8-sig"),
    "dates as numbers": CLEAN.replace("2025-01-05", "45662")
    .replace("2025-02-14", "20250214")
    .encode("utf-16"),
    "tabs": CLEAN.replace(",", " \t").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_saved_another_way_is_the_same(tmp_path, way):
    (tmp_path / "table.csv").write_bytes(SAVED[way])
    assert_expected(read(tmp_path / "table.csv"))


def test_parquet_is_the_same(tmp_path):
    EXPECTED.astype({"track": "category", "start_m": int}).to_parquet(tmp_path / "table.parquet")
    assert_expected(read(tmp_path / "table.parquet"))


def test_a_workbook_is_the_same_and_two_like_sheets_need_a_choice(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("2025")
    for row in (
        ["Level by segment"],
        [],
        [None, "Track", "Start (m)", "Date", "SD [mm]"],
        [None, "Süd 1", 900, datetime(2025, 1, 5), 1.25],
        [None, "007", 12100, "14.02.2025", "0,8"],
        [None, "007", 12200, 45702],
    ):
        sheet.append(row)
    path = tmp_path / "table.xlsx"
    book.save(path)
    assert read(path).index.tolist() == [4, 5, 6]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read(path)
    assert_expected(read(path, sheet="2025"))


def test_other_columns_are_numbers_if_they_can_be(tmp_path):
    (tmp_path / "table.csv").write_text("Air Temp [°C];Remark;trip\n−1,5;icy;1\n2;3;2\n", encoding="utf-8")
    frame = read_table(tmp_path / "table.csv", texts=["trip"])
    assert frame.to_dict("list") == {"air_temp": [-1.5, 2], "remark": ["icy", "3"], "trip": ["1", "2"]}


def test_rows_that_look_like_units_comments_or_totals_are_kept(tmp_path):
    (tmp_path / "table.csv").write_text("track,kind,sd_mm\nN,main,\n#1,main,1.5\nEnd loop,siding,1\n")
    frame = read_table(tmp_path / "table.csv", texts=["track"], numbers=["sd_mm"])
    assert frame.track.tolist() == ["N", "#1", "End loop"]


BAD = {
    "is empty": "\n\n",
    "no rows of data": CLEAN.splitlines()[0],
    "no column 'sd_mm'; the columns are track, start_m, date, level": CLEAN.replace("sd_mm", "level"),
    "line 3, column 'sd_mm': '0.8x' is not a number": CLEAN.replace("0.8", "0.8x"),
    "line 3, column 'date'.*not a date": CLEAN.replace("02-14", "02-30"),
    "line 3: 5 cells": CLEAN.replace("0.8", "0,8"),
    "line 3: a quotation mark": CLEAN.replace("007,121", '"007,121'),
    "columns 2 and 4 could each be 'start_m'": CLEAN.replace("sd_mm", "Start M"),
    "'g' is not in mm": CLEAN.replace("sd_mm", "sd [g]"),
    "line 2.*--date-order": CLEAN.replace("2025-01-05", "05/01/2025"),
    "'1,250'.*--decimal": "track;start_m;date;sd_mm\nA;900;2025-01-05;1,250\n",
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_table_gets_its_place_and_cause(tmp_path, message):
    (tmp_path / "table.csv").write_text(BAD[message], encoding="utf-8")
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read(tmp_path / "table.csv")


def test_the_named_options_settle_the_doubt(tmp_path):
    (tmp_path / "table.csv").write_text("track;start_m;date;sd_mm\nA;1.200;05/01/2025 01:00;1,250\n")
    row = read(tmp_path / "table.csv", decimal=",", date_order="dmy", timezone="Europe/Oslo").iloc[0]
    assert (row.start_m, row.sd_mm, row.date) == (1200, 1.25, EXPECTED.date[0])
