"""Opening the database, which also brings it up to date."""

import sqlite3
from typing import Any

from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from phasewatch.errors import PhasewatchError
from phasewatch_migrations import upgrade
from phasewatch_service.storage.columns import Base

_MIGRATION_LOCK = 0x70686173  # any number that other users of the database do not take
_EXAMPLES = "sqlite:///phasewatch.db or postgresql://user:password@host/database"
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_DEFAULTS = {"connect_timeout": "10"}
# An error would otherwise quote the statement's values, such as a link's key, into the log.
_COMMON: dict[str, Any] = {"pool_size": 10, "max_overflow": 40, "hide_parameters": True}


def new_session(engine: Engine) -> Session:
    """A session whose loaded rows stay readable after a commit, without being read again."""
    return Session(engine, expire_on_commit=False)


def insert(db: Session, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT in the session's own dialect, which has the `on_conflict_*` methods."""
    return (sqlite if db.get_bind().dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def is_disk_full(error: Exception) -> bool:
    """Whether a SQLAlchemy error wraps SQLite's or PostgreSQL's report of a full disk."""
    cause = getattr(error, "orig", None)
    in_sqlite = getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return in_sqlite or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL


def open_database(address: str | URL) -> Engine:
    """An engine for a SQLite file or PostgreSQL, after migrating it to this release's schema.

    Raises `PhasewatchError` if the address or the database is unusable, or a newer release wrote
    it.
    """
    engine = _engine(address)
    shown = engine.url.set(query={}).render_as_string(hide_password=True)
    try:
        with engine.begin() as connection:
            # Servers that start together take turns, and a failed migration leaves nothing behind.
            if engine.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(
                    text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK}
                )
            upgrade(connection)
    except DBAPIError as error:
        reason = str(error.orig).splitlines()[0]
        raise PhasewatchError(
            f"the database {shown} cannot be used: {reason}. Check PHASEWATCH_DATABASE_URL."
        ) from error
    except CommandError as error:
        raise PhasewatchError(
            f"the database {shown} was written by a newer phasewatch ({error}). Upgrade phasewatch."
        ) from error
    return engine


def _engine(address: str | URL) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError) as error:
        raise PhasewatchError(f"PHASEWATCH_DATABASE_URL is no URL. Use {_EXAMPLES}.") from error
    if url.get_backend_name() in ("postgres", "postgresql"):
        return create_engine(
            url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query}),
            pool_pre_ping=True,
            **_COMMON,
        )
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise PhasewatchError(
            f"PHASEWATCH_DATABASE_URL names no supported database. Use {_EXAMPLES}."
        )
    engine = create_engine(url, connect_args={"timeout": 60}, **_COMMON)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")  # pages stay readable during an upload
        connection.execute("PRAGMA foreign_keys = ON")

    return engine
