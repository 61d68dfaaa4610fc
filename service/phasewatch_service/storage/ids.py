"""Ids that are never used again, so that an old link or form cannot reach another row.

PostgreSQL's sequences promise that. SQLite gives out the id of a deleted last row again, and
its AUTOINCREMENT cannot be added to a table that others refer to.
"""

from typing import Any, TypeVar

from sqlalchemy import Connection, event, func, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Mapped, Mapper, mapped_column

from phasewatch_service.storage.columns import Base

Table = TypeVar("Table", bound=type[Base])


class LastId(Base):
    """The last id given out for each `never_reused` table. Only SQLite needs it."""

    __tablename__ = "last_ids"

    name: Mapped[str] = mapped_column(primary_key=True)  # of a table
    last: Mapped[int]


def never_reused(table: Table) -> Table:
    """A class decorator: rows added through the ORM never get the id of a deleted row."""
    event.listen(table, "before_insert", _take_id)
    return table


def _take_id(_: Mapper[Any], connection: Connection, row: Any) -> None:
    if connection.dialect.name == "sqlite":
        table = row.__table__
        free = select(func.coalesce(func.max(table.c.id), 0) + 1).scalar_subquery()
        taken = insert(LastId).values(name=table.name, last=free)
        taken = taken.on_conflict_do_update(
            ["name"], set_={"last": func.max(LastId.last + 1, free)}
        )
        row.id = connection.scalar(taken.returning(LastId.last))
