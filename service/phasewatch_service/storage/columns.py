"""What all tables share."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, DateTime, Dialect, Double, ForeignKey, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


def now() -> datetime:
    """The current time in UTC, with its time zone."""
    return datetime.now(UTC)


class _Utc(TypeDecorator[datetime]):
    """SQLite forgets the time zone, and PostgreSQL answers in the server's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Base(DeclarativeBase):
    """The base of all tables. A `datetime` column is stored in UTC and read back with its zone."""

    type_annotation_map = {datetime: _Utc, float: Double, dict[str, Any]: JSON}


def owner(table: str, primary_key: bool = False) -> Mapped[int]:
    """A foreign key to `table`'s id. Deleting the row there deletes this one too."""
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), primary_key=primary_key)
