"""Passes that are stored together fare as they would one by one, on both databases."""

from contextlib import closing

import numpy as np
from sqlalchemy import select

from permway.assess.history import DUPLICATE_PASS_S
from permway.centre import results
from permway.centre.bulk_rows import plain_rows, replace_rows, update_by_id
from permway.centre.database import Database, database_url
from permway.centre.schema import checkpoints, passes, segments
from tests.support.centre import on_day, segment


def stored(folder, url, rows):
    with closing(Database(database_url(folder, url))) as database:
        ids = results.segment_ids(database, rows)
        with database.write() as connection:
            results.store_passes(connection, rows, ids)
            return connection.execute(select(passes).order_by(passes.c.time_s)).all()


def test_a_repeat_of_a_trusted_pass_is_left_out_within_one_transaction(tmp_path, url):
    sent = [
        ("a", 0.0, {"estimate": True}, True),
        ("a", 0.1, {}, True),
        ("b", 0.2, {}, True),
        ("a", 0.3, {}, False),
        ("a", 0.4, {"direction": -1}, True),
        ("a", 1.0, {}, False),
        ("a", 1.2, {}, True),
    ]
    rows = [
        results.pass_row(vehicle, segment(0.0, on_day(0) + share * DUPLICATE_PASS_S, **more))
        for vehicle, share, more, _ in sent
    ]
    kept_s = [row["time_s"] for row, (*_, is_kept) in zip(rows, sent, strict=True) if is_kept]
    assert [one.time_s for one in stored(tmp_path, url, rows[::-1])] == kept_s


def test_values_are_stored_exactly(tmp_path, url):
    result = segment(0.0, on_day(0), np.float64(1 / 3), 5e-324, d2_peak_mm=np.inf, indicators={"a": 0.1})
    row = results.pass_row('ü "7" \\ %s', result)
    (found,) = stored(tmp_path, url, [row])
    assert found._asdict() == {name: row[name] for name in found._fields}
    assert (found.sd_mm, found.d2_peak_mm) == (1 / 3, None)


def test_rows_are_updated_and_replaced_exactly(tmp_path, url):
    every_byte = bytes(range(256))
    with closing(Database(database_url(tmp_path, url))) as database:
        ids = database.ids(
            segments, ("track", "start_m", "end_m"), [("a", n, n + 1.0) for n in (0.0, 1.0, 2.0)]
        )
        first, second, untouched = ids.values()
        changes = [
            {"key": first, "sd_mm": 1 / 3, "state": every_byte, "weeks": b"", "status": 'ü "7" \\ %s'},
            {"key": second, "sd_mm": None, "state": None, "weeks": b"\0", "status": None},
        ]
        with database.write() as connection:
            update_by_id(connection, segments, changes)
            for state in (b"old", every_byte):
                saved = {"segment_id": first, "week": 1, "measured_s": len(state) / 7, "state": state}
                replace_rows(connection, checkpoints, [saved])
            query = select(segments.c.id, segments.c["sd_mm", "state", "weeks", "status"])
            assert set(plain_rows(connection, query)) == {
                *(tuple(change.values()) for change in changes),
                (untouched, None, None, None, None),
            }
            assert [row._asdict() for row in plain_rows(connection, select(checkpoints))] == [saved]
