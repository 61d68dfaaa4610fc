"""The queue. A task says what is out of date, not what to do, so doing it twice is harmless."""

import threading
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Index, UniqueConstraint, delete, event, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from phasewatch_service.storage.columns import Base, now, owner
from phasewatch_service.storage.database import insert

LEASE = timedelta(seconds=20)  # renewed while the work lasts; a dead replica's runs out
_MOST_ATTEMPTS = 20
_LONGEST_PAUSE_S = 3600

# Spares this replica's workers the wait for their next look at the table.
news: defaultdict[str, threading.Event] = defaultdict(threading.Event)


class Task(Base):
    """Queued work, one row for each project, kind and key. It is deleted once it is done."""

    __tablename__ = "tasks"
    __table_args__ = (
        UniqueConstraint("project_id", "kind", "key", name="uq_tasks_key"),
        Index("ix_tasks_due", "kind", "due_at"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = owner("projects")
    kind: Mapped[str]
    key: Mapped[str]
    revision: Mapped[int]  # grows when it is asked for again, so that work under way is repeated
    attempts: Mapped[int]
    due_at: Mapped[datetime | None]  # none once it has been given up
    held_until: Mapped[datetime]  # by a worker's lease or a rate limit, which news does not lift
    holder: Mapped[str | None]
    failure: Mapped[str | None]
    failed_at: Mapped[datetime | None]


@dataclass
class Failed(Exception):
    """Raised by a task's handler. The message is for the project's admin."""

    message: str
    wait_s: float | None = None  # the other side's own demand, which counts as no attempt
    lasting: bool = False  # trying again would not help
    patient: bool = False  # it is never given up


def enqueue(db: Session, project_id: int, kind: str, key: str, delay_s: float = 0) -> None:
    """Queue a task, due in `delay_s` seconds, as part of the caller's transaction.

    One that exists already is not doubled: it gets the new due time, and its attempts start anew.
    """
    fresh = {"attempts": 0, "due_at": now() + timedelta(seconds=delay_s)}
    db.execute(
        insert(db, Task)
        .values(project_id=project_id, kind=kind, key=key, revision=0, held_until=now(), **fresh)
        .on_conflict_do_update(
            index_elements=["project_id", "kind", "key"],
            set_={"revision": Task.revision + 1, **fresh},
        )
    )
    event.listen(db, "after_commit", lambda _: news[kind].set(), once=True)


def claim(db: Session, kind: str, holder: str) -> Task | None:
    """Lease the free task of this kind that has been due longest to `holder`, or return None.

    The lease is committed and lasts for `LEASE`. The task is detached from the session.
    """
    while True:
        free = (Task.due_at <= now()) & (Task.held_until <= now())
        first = db.scalar(
            select(Task.id).where(Task.kind == kind, free).order_by(Task.due_at).limit(1)
        )
        if first is None:
            return None
        taken = update(Task).where(Task.id == first, free)
        taken = taken.values(holder=holder, held_until=now() + LEASE)
        task: Task | None = db.scalar(taken.returning(Task))
        db.commit()
        if task:
            db.expunge(task)
            return task


def renew(db: Session, holders: Collection[str]) -> None:
    """Extend the leases of these holders to `LEASE` from now, and commit."""
    db.execute(update(Task).where(Task.holder.in_(holders)).values(held_until=now() + LEASE))
    db.commit()


def finish(db: Session, task: Task, failed: Failed | None) -> None:
    """Delete a task that succeeded, or schedule a failed one's retry or give it up. Commits.

    One that was queued again meanwhile stays due. Does nothing if another holder has taken it.
    """
    mine = (Task.id == task.id) & (Task.holder == task.holder)
    unchanged = mine & (Task.revision == task.revision)
    if not failed:
        db.execute(delete(Task).where(unchanged))
    elif failed.wait_s is None:
        attempts = task.attempts + 1
        pause = timedelta(seconds=min(2 ** min(task.attempts, _MOST_ATTEMPTS), _LONGEST_PAUSE_S))
        given_up = failed.lasting or (attempts >= _MOST_ATTEMPTS and not failed.patient)
        due_at = None if given_up else now() + pause
        db.execute(update(Task).where(unchanged).values(attempts=attempts, due_at=due_at))
    db.execute(
        update(Task)
        .where(mine)
        .values(
            holder=None,
            held_until=now() + timedelta(seconds=(failed and failed.wait_s) or 0),
            failure=failed and failed.message,
            failed_at=failed and now(),
        )
    )
    db.commit()


def failures(db: Session, project_id: int) -> list[Task]:
    """Up to 100 tasks whose last attempt failed, given up or not, the newest failure first."""
    failing = select(Task).where(Task.project_id == project_id, Task.failure.is_not(None))
    return list(db.scalars(failing.order_by(Task.failed_at.desc()).limit(100)))


def drop(db: Session, task: Task) -> None:
    """Delete a task, even one that a worker holds. Does not commit."""
    db.execute(delete(Task).filter_by(id=task.id))
