"""A backup is a SQLite database of its own, whichever kind it was taken from."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL, Connection, Engine, delete, func, insert, select, text

from phasewatch.errors import PhasewatchError
from phasewatch_service.schema import METADATA
from phasewatch_service.storage.database import open_database
from phasewatch_service.storage.ids import LastId

_ROWS_AT_ONCE = 50  # a row may hold a whole result


def back_up(engine: Engine, file: Path) -> None:
    """Write a consistent snapshot to a new file that only its owner may read.

    The service may go on running. Raises `PhasewatchError` if the file exists.
    """
    if file.exists():
        raise PhasewatchError(f"{file} exists already. Give each backup a name of its own.")
    with TemporaryDirectory(dir=file.parent) as folder:
        with _opened(partial := Path(folder, "backup")) as backup, engine.connect() as source:
            if engine.dialect.name == "sqlite":
                source.exec_driver_sql("BEGIN")
            else:
                source.execution_options(isolation_level="REPEATABLE READ")
            _copy(source, backup)
        partial.chmod(0o600)
        partial.rename(file)


def restore(engine: Engine, file: Path) -> None:
    """Copy a backup into the database, in one transaction. An older one is migrated on the way.

    Raises `PhasewatchError` if the file is no sound backup, or the database holds a project.
    """
    _require_backup(file)
    with TemporaryDirectory() as folder, engine.begin() as target:
        if target.scalar(select(func.count()).select_from(METADATA.tables["projects"])):
            raise PhasewatchError(
                "the database holds projects already. Set PHASEWATCH_DATABASE_URL to an empty one."
            )
        # A backup of an earlier release has to be migrated, and must itself stay as it is.
        with _opened(Path(shutil.copy(file, folder))) as backup:
            _copy(backup, target)
        if engine.dialect.name == "postgresql":
            _continue_ids(target)


def _require_backup(file: Path) -> None:
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as db:
            db.execute("SELECT 1 FROM alembic_version, projects")
            whole = db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.Error as error:
        raise PhasewatchError(
            f"{file} is no backup of phasewatch ({error}). Give one that `backup` wrote."
        ) from error
    if not whole:
        raise PhasewatchError(f"{file} is damaged. Restore an earlier backup.")


@contextmanager
def _opened(file: Path) -> Iterator[Connection]:
    engine = open_database(URL.create("sqlite", database=str(file)))
    try:
        with engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


def _copy(source: Connection, target: Connection) -> None:
    target.execute(delete(LastId))  # a new database has its rows already
    for table in METADATA.sorted_tables:
        rows = source.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
        for some in rows.mappings().partitions():
            target.execute(insert(table), list(map(dict, some)))


def _continue_ids(target: Connection) -> None:
    for name, table in METADATA.tables.items():
        if "id" in table.c:
            sequence = f"pg_get_serial_sequence('{name}', 'id')"
            last = (
                f"greatest(max(id), (SELECT nullif(last, 0) FROM last_ids WHERE name = '{name}'))"
            )
            target.execute(text(f"SELECT setval({sequence}, {last}) FROM {name}"))
