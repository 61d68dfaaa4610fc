"""Read-only access to an export, with whole columns fetched into NumPy."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from phasewatch.arrays import Ints
from phasewatch.errors import PhasewatchError
from phasewatch.readers.unpack import first_bytes

MAGIC = b"SQLite format 3\0"
_CHUNK_ROWS = 100_000
_THREADS = 4
_IDS = ("globalTid", "place", "nameId", "subject")
# Control characters that no name holds. As text, since SQLite would convert a blob for each row.
_SEPARATOR, _NO_TEXT = "\x1f\x1e\x1f", "\x1d"


class Database:
    """An SQLite file, opened read-only until `close`. Text comes back as bytes.

    Raises `PhasewatchError` if the file is truncated.
    """

    def __init__(self, file: Path) -> None:
        _require_whole(file)
        # Immutable: SQLite then takes no lock and leaves no journal beside the input.
        self._uri = f"{file.resolve().as_uri()}?mode=ro&immutable=1"
        self._connection = self._connect()
        self._tables = {
            name.decode(errors="replace")
            for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
        }
        self._columns: dict[str, set[bytes]] = {}

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._uri, uri=True)
        connection.text_factory = bytes  # names need not be UTF-8
        connection.execute(f"PRAGMA mmap_size = {2**31}")
        return connection

    def has(self, table: str, *columns: str) -> bool:
        """Whether the export has this table, with all these columns.

        Tables without rows are absent, and columns come and go between releases.
        """
        if table not in self._tables:
            return False
        if table not in self._columns:
            self._columns[table] = {row[1] for row in self.rows(f"PRAGMA table_info({table})")}
        return {column.encode() for column in columns} <= self._columns[table]

    def optional(self, table: str, column: str) -> str:
        return column if self.has(table, column) else "NULL"

    def rows(self, query: str, *parameters: object) -> list[Any]:
        return self._connection.execute(query, parameters).fetchall()

    def select(self, table: str, *columns: str, where: str = "1") -> list[Any]:
        if not self.has(table, *columns):
            return []
        return self.rows(f"SELECT {', '.join(columns)} FROM {table} WHERE {where}")

    def arrays(
        self,
        table: str,
        numbers: Mapping[str, tuple[str, type]],
        text: str | None = None,
        where: str = "1",
    ) -> tuple[dict[str, Ints], list[bytes]]:
        """An array for each `(expression, dtype)`; the array "text" indexes the distinct texts.

        SQLite joins each column into one string and NumPy parses it: three times as fast as
        fetching rows, and both let go of the interpreter, so chunks are read side by side.
        """
        # Ids are long and nearly all alike, so their differences make far shorter strings.
        bases = [self._first(table, e) if name in _IDS else 0 for name, (e, _) in numbers.items()]
        joined = [
            f"group_concat(({expression}) - {base})" if base else f"group_concat({expression})"
            for (expression, _), base in zip(numbers.values(), bases, strict=True)
        ]
        if text:
            # group_concat skips NULL, and in older releases a leading empty text.
            filled = f"CASE WHEN {text} > '' THEN {text} ELSE '{_NO_TEXT}' END"
            joined.append(f"group_concat({filled}, '{_SEPARATOR}')")
        query = (
            f"SELECT count(*), {', '.join(joined)} FROM {table} "
            f"WHERE rowid BETWEEN ?1 AND ?1 + {_CHUNK_ROWS - 1} AND ({where})"
        )
        texts: dict[bytes, int] = defaultdict(count().__next__)
        numbering = threading.Lock()

        def chunk(connection: sqlite3.Connection, first_row: int) -> list[Ints]:
            rows, *columns = connection.execute(query, (first_row,)).fetchone()
            parsed: list[Ints] = [
                (_parsed(column, rows, f"{table}.{name}") + base).astype(dtype, copy=False)
                for column, base, (name, (_, dtype)) in zip(
                    columns, bases, numbers.items(), strict=False
                )
            ]
            if text:
                each = (columns[-1] or b"").split(_SEPARATOR.encode()) if rows else []
                if len(each) != rows:
                    raise _damaged(f"{table}.text")
                with numbering:
                    parsed.append(np.fromiter(map(texts.__getitem__, each), np.int32, rows))
            return parsed

        def chunk_in_thread(first_row: int) -> list[Ints]:
            with closing(self._connect()) as connection:
                return chunk(connection, first_row)

        starts = self._chunk_starts(table)
        if len(starts) == 1:  # a thread and its connection would cost more than a small table
            chunks = [chunk(self._connection, starts[0])]
        else:
            with ThreadPoolExecutor(_THREADS) as pool:
                chunks = list(pool.map(chunk_in_thread, starts))
        names = [*numbers, "text"] if text else list(numbers)
        # Popping frees each column's chunks as soon as they are joined.
        arrays = {name: np.concatenate([c.pop(0) for c in chunks]) for name in names}
        return arrays, [b"" if text == _NO_TEXT.encode() else text for text in texts]

    def _first(self, table: str, expression: str) -> int:
        rows = self.rows(f"SELECT {expression} FROM {table} LIMIT 1")
        return next((value for (value,) in rows if isinstance(value, int)), 0)

    def _chunk_starts(self, table: str) -> list[int]:
        starts, next_row = [], -(2**63)
        query = f"SELECT min(rowid) FROM {table} WHERE rowid >= ?"
        while next_row < 2**63 and (start := self.rows(query, next_row)[0][0]) is not None:
            starts.append(start)
            next_row = start + _CHUNK_ROWS
        return starts or [0]


def _parsed(joined: bytes | None, rows: int, column: str) -> Ints:
    # NumPy reads a fraction or a word as the end of the data, and says so only in a warning.
    if (joined or b"").translate(None, b"0123456789,-"):
        raise _damaged(column)
    try:
        values = np.fromstring(joined or b"", np.int64, sep=",")
    except ValueError as error:
        raise _damaged(column) from error
    if len(values) != rows:
        raise _damaged(column)
    return values


def _damaged(column: str) -> PhasewatchError:
    return PhasewatchError(f"{column} holds values that nsys never writes. Export the trace again.")


def _require_whole(file: Path) -> None:
    """SQLite notices a cut only if it happens to read a missing page."""
    header, size = first_bytes(file, 100), file.stat().st_size
    page = int.from_bytes(header[16:18])
    expected = (65536 if page == 1 else page) * int.from_bytes(header[28:32])
    if size < max(expected, 100):
        raise PhasewatchError(
            f"the file is truncated: it ends after {size:,} bytes. Copy or export it again."
        )
