"""Reads and writes many rows of numbers, flags, text and bytes, without SQLAlchemy's work on each value.

SQLite runs one statement for each row. PostgreSQL's driver is slow at that, so it gets one JSON document.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import (
    JSON,
    Connection,
    CursorResult,
    Dialect,
    Executable,
    LargeBinary,
    Table,
    Text,
    bindparam,
    cast,
    column,
    func,
    select,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from permway.centre.database import Values, insert, replacing

# The SQL for a row's values, by column.
Given = dict[str, Any]
# From what is given for a new row, the SQL for what is stored.
Adjustment = Callable[[Given], Mapping[str, Any]]

# Imported tables bring NumPy's numbers.
_json = msgspec.json.Encoder(enc_hook=lambda number: number.item())
# Unless it is told, Python's SQLite driver searches at length for a way to store each of these.
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(type(None), lambda _: None)


def plain_rows(connection: Connection, query: Executable) -> list[Any]:
    """Named tuples, which are far quicker to read than a `Row`."""
    with connection.execute(query) as result:
        return list(map(_row_maker(tuple(result.keys())), result.cursor.fetchall()))


def add_rows(connection: Connection, table: Table, rows: Sequence[Values], adjust: Adjustment = dict) -> None:
    """Add rows that name every column, in order, leaving out those whose key exists.

    A query in `adjust` cannot count on seeing the other rows of the same call.
    """
    if rows:
        _execute(connection, _adding(table, connection.dialect.name, adjust), rows)


def added_rows(connection: Connection, table: Table, rows: Sequence[Values]) -> Sequence[Any]:
    """`add_rows`, which also returns those that it added."""
    if connection.dialect.name == "sqlite":
        # Its driver returns nothing from a statement that is run for each row.
        return connection.execute(
            insert(connection, table).on_conflict_do_nothing().returning(table), rows
        ).all()
    return _execute(connection, _adding(table, connection.dialect.name, dict).returning(table), rows).all()


def replace_rows(connection: Connection, table: Table, rows: Sequence[Values]) -> None:
    """Add rows that name every column, in place of any with the same key. Their own keys must differ."""
    if rows:
        _execute(connection, _replacing(table, connection.dialect.name), rows)


def update_by_id(connection: Connection, table: Table, rows: Sequence[Values]) -> None:
    """Set values in many rows. Each names the same columns, and its row's id as `key`."""
    if rows:
        _execute(connection, _updating(table, connection.dialect.name, tuple(rows[0])), rows)


@cache
def _row_maker(names: tuple[str, ...]) -> Callable[[Any], Any]:
    return partial(tuple.__new__, namedtuple("PlainRow", names))


def _execute(connection: Connection, statement: Any, rows: Sequence[Values]) -> CursorResult[Any]:
    if connection.dialect.name == "sqlite":
        text, values_of = _compiled(statement, connection.dialect)
        return connection.exec_driver_sql(text, list(map(values_of, rows)))
    return connection.execute(statement, {"rows": _json.encode(rows).decode()})


@lru_cache(maxsize=64)
def _compiled(statement: Any, dialect: Dialect) -> tuple[str, Callable[[Values], Any]]:
    """Remembered, since a wide statement takes milliseconds."""
    compiled = statement.compile(dialect=dialect)
    return str(compiled), itemgetter(*compiled.positiontup)


def _given(dialect: str, types: Mapping[str, Any]) -> Given:
    if dialect == "sqlite":
        return {name: bindparam(name, type_=kind) for name, kind in types.items()}
    # JSON carries bytes in base64.
    packed = {name for name, kind in types.items() if isinstance(kind, LargeBinary)}
    document = func.json_to_recordset(cast(bindparam("rows", type_=Text), JSON))
    columns = (column(name, Text if name in packed else kind) for name, kind in types.items())
    rows = document.table_valued(*columns).render_derived("given", with_types=True)
    return {name: func.decode(one, "base64") if name in packed else one for name, one in rows.c.items()}


def _inserting(table: Table, dialect: str, adjust: Adjustment = dict) -> Any:
    stored = adjust(_given(dialect, {one.name: one.type for one in table.c}))
    if dialect == "sqlite":
        return sqlite.insert(table).values(stored).inline()
    return postgresql.insert(table).from_select(list(stored), select(*stored.values()))


@cache
def _adding(table: Table, dialect: str, adjust: Adjustment) -> Any:
    return _inserting(table, dialect, adjust).on_conflict_do_nothing()


@cache
def _replacing(table: Table, dialect: str) -> Any:
    return replacing(_inserting(table, dialect), table.c.keys())


@cache
def _updating(table: Table, dialect: str, names: tuple[str, ...]) -> Any:
    given = _given(dialect, {name: table.c["id" if name == "key" else name].type for name in names})
    return update(table).where(table.c.id == given.pop("key")).values(given)
