"""Opens and migrates the database, and hides the few differences between SQLite and PostgreSQL."""

import json
import re
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import psycopg
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import (
    URL,
    BigInteger,
    ColumnElement,
    Connection,
    Table,
    any_,
    bindparam,
    create_engine,
    event,
    func,
    literal,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import (
    ArgumentError,
    DataError,
    DBAPIError,
    IntegrityError,
    InterfaceError,
    OperationalError,
)
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from permway.centre import schema
from permway.errors import InputError
from permway.uplink.messages import utc

Values = Mapping[str, Any]

_DIALECTS: dict[str, Any] = {"sqlite": sqlite, "postgresql": postgresql}
# The database is away or busy, which is no fault of the message or request in hand.
UNAVAILABLE = (OperationalError, InterfaceError)
# The class of SQLSTATE for a value beyond PostgreSQL's limits, such as one too long for an index.
_LIMIT_EXCEEDED = "54"
# Any number will do that other users of the database do not lock. It spells "perm".
_MIGRATION_LOCK = 0x7065726D
_COUNTER = select(schema.counters.c.value).where(schema.counters.c.name == bindparam("name"))
# The first with RETURNING.
_OLDEST_SQLITE = (3, 35)
_SQLITE_PRAGMAS = (
    "journal_mode=WAL",
    # The broker forgets a message once it is acknowledged, so a commit must survive a power cut.
    "synchronous=FULL",
    "cache_size=-32000",
    "wal_autocheckpoint=10000",
    "journal_size_limit=100000000",
)
# Queries join each segment to its few newest passes. PostgreSQL cannot tell that they are few, and would
# read every pass. So it is held to joins through an index, which are all that SQLite has.
_POSTGRESQL_PLANNING = ("enable_hashjoin = off", "enable_mergejoin = off", "jit = off")


def database_url(data_dir: Path, url: str | None = None) -> URL:
    """The PostgreSQL database that was named, or else SQLite in the data folder."""
    if url is None:
        data_dir.mkdir(parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(data_dir / "centre.db"))
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError("the database must be given as postgresql://USER@HOST:PORT/NAME")
    return parsed.set(drivername="postgresql+psycopg")


def name_of(url: URL) -> str:
    """A database as a message names it."""
    is_file = url.get_backend_name() == "sqlite"
    return str(url.database) if is_file else url.render_as_string(hide_password=True)


@contextmanager
def explained(name: object) -> Iterator[None]:
    """Turns the failure of the named database into an InputError."""
    try:
        yield
    except (DBAPIError, sqlite3.Error, psycopg.Error) as error:
        raise InputError(f"{name}: {cause(error)}") from error
    except CommandError as error:
        raise InputError(f"{name}: written by a newer permway ({error})") from error


def _migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", "permway.centre:migrations")
    return config


def migrate(connection: Connection, revision: str = "head") -> None:
    """Bring a database up to a revision of the schema, within the connection's transaction."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    config = _migrations()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def is_known_revision(revision: str) -> bool:
    """Whether this permway has that revision of the schema."""
    return any(
        one.revision == revision for one in ScriptDirectory.from_config(_migrations()).walk_revisions()
    )


class Database:
    """The centre's database, migrated to the present schema as it opens. Threads may share it."""

    def __init__(self, url: URL) -> None:
        self._one_writer: AbstractContextManager[Any] = nullcontext()
        self._ids: dict[str, dict[tuple[Any, ...], int]] = {}
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
                raise InputError(
                    f"the centre needs SQLite 3.35 or later, and Python has {sqlite3.sqlite_version}. "
                    "Upgrade it, or use PostgreSQL"
                )
            # Threads queue here, where SQLite's own lock would have them sleep and poll.
            self._one_writer = threading.Lock()
            arguments = {"timeout": 30, "isolation_level": None}
            self.engine = create_engine(url, connect_args=arguments, max_overflow=50)
            # A connection loses its cached pages whenever another writes, so one does all the writing.
            self._writing = create_engine(url, connect_args=arguments, pool_size=1, max_overflow=0)
            for engine in (self.engine, self._writing):
                event.listen(engine, "connect", _set_pragmas)
        else:
            self.engine = create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 5})
            event.listen(self.engine, "connect", _set_planning)
            self._writing = self.engine
        with explained(name_of(url)), self.write() as connection:
            migrate(connection)

    def read(self) -> Connection:
        """A connection for reading, to be used in a `with` block."""
        return self.engine.connect()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection whose queries all see the database as it was at the first of them."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, durable once the block ends."""
        with self._one_writer, self._writing.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def ids(
        self, table: Table, columns: Sequence[str], keys: Collection[tuple[Any, ...]]
    ) -> Mapping[tuple[Any, ...], int]:
        """Row ids by natural key, adding the rows that are missing. Call it outside `write`.

        Such rows are never deleted and are committed here, which is what makes them safe to remember.
        """
        known = self._ids.setdefault(table.name, {})

        def learn(missing: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
            # All of a track or a vehicle at once, since its other rows will soon be wanted too.
            same = table.c[columns[0]].in_({key[0] for key in missing})
            query = select(table.c.id, *(table.c[name] for name in columns)).where(same)
            with self.read() as connection, connection.execute(query) as result:
                known.update({row[1:]: row[0] for row in result.cursor.fetchall()})
            return [key for key in missing if key not in known]

        if (missing := sorted({key for key in keys if key not in known})) and (missing := learn(missing)):
            with self.write() as connection:
                insert_new(connection, table, [dict(zip(columns, key, strict=True)) for key in missing])
            learn(missing)
        return known

    def write_back(self) -> None:
        """Copy SQLite's write-ahead log into its file, which would otherwise hold up a commit."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()
        self._writing.dispose()


def _set_pragmas(connection: Any, _record: object) -> None:
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _set_planning(connection: Any, _record: object) -> None:
    for setting in _POSTGRESQL_PLANNING:
        connection.execute(f"SET {setting}")
    connection.commit()


def cause(error: Exception) -> str:
    """One line, without the statement and its values."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def is_fault_of_content(error: Exception) -> bool:
    """Whether the same values would fail again, however well the database is."""
    if not isinstance(error, DBAPIError):
        return not isinstance(error, PoolTimeoutError)
    # psycopg raises the same class for an exceeded limit as for a lost connection.
    is_over_limit = str(getattr(error.orig, "sqlstate", "")).startswith(_LIMIT_EXCEEDED)
    return is_over_limit or isinstance(error, DataError | IntegrityError)


def iso(time_s: float | None) -> str | None:
    """A stored time as the API and the exports write it: ISO 8601 in UTC."""
    return utc(time_s).isoformat(timespec="milliseconds").replace("+00:00", "Z") if time_s else None


def chunks(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    """Consecutive slices of at most `size` items."""
    return (items[start : start + size] for start in range(0, len(items), size))


def among(connection: Connection, column: ColumnElement[int], ids: Collection[int]) -> ColumnElement[bool]:
    """`column.in_(ids)` with a single parameter, which is far quicker for a thousand ids."""
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(json.dumps(list(ids))).table_valued("value")))
    return column == any_(literal(list(ids), postgresql.ARRAY(BigInteger)))


def holds_text(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """Whether a column has a text in it, whatever its case."""
    # SQLite's LIKE, and PostgreSQL in its C locale, know the case of ASCII letters only.
    cases = ({re.escape(letter), re.escape(letter.lower()), re.escape(letter.upper())} for letter in text)
    return column.regexp_match("".join(f"(?:{'|'.join(sorted(forms))})" for forms in cases))


def insert(connection: Connection, table: Table) -> Any:
    """An INSERT that can be told what to do on a conflict."""
    return _DIALECTS[connection.dialect.name].insert(table)


def insert_new(connection: Connection, table: Table, rows: Sequence[Values]) -> None:
    """Add rows, leaving out those whose key exists."""
    if rows:
        connection.execute(insert(connection, table).on_conflict_do_nothing(), rows)


def replacing(statement: Any, names: Iterable[str]) -> Any:
    """An INSERT that sets the named columns of a row whose primary key exists."""
    table = statement.table
    changed = {name: statement.excluded[name] for name in names if not table.c[name].primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)


def upsert(connection: Connection, table: Table, rows: Sequence[Values]) -> None:
    """Add rows, or set the given columns where the primary key exists."""
    if rows:
        connection.execute(replacing(insert(connection, table), rows[0]), rows)


def count(connection: Connection, name: str, amount: int = 1) -> None:
    """Add to a counter. Its row stays locked until the transaction ends."""
    connection.execute(_counting(connection.dialect.name), {"name": name, "value": amount})


@cache
def _counting(dialect: str) -> Any:
    statement = _DIALECTS[dialect].insert(schema.counters)
    total = {"value": schema.counters.c.value + statement.excluded.value}
    return statement.on_conflict_do_update(index_elements=["name"], set_=total)


def counter(connection: Connection, name: str) -> int:
    """One counter's value, which starts at zero."""
    return connection.scalar(_COUNTER, {"name": name}) or 0


def counts(connection: Connection) -> dict[str, int]:
    """Every counter, by name."""
    return {row.name: row.value for row in connection.execute(select(schema.counters))}


def lock_defects(connection: Connection) -> None:
    """Take the turn to change defects, and tell open pages that they changed."""
    count(connection, "revision")
