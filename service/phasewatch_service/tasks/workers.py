"""The threads that work the queue: one for each kind, so that none waits for another."""

import logging
import threading
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Self

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from phasewatch_service.storage.database import new_session
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks import queue

Handler = Callable[[Session, Project, str], None]  # given the task's key
Chore = Callable[[Session], object]

_POLL_S = 1
_CHORE_PAUSE_S = 3600
_STOP_TIMEOUT_S = 5

_log = logging.getLogger(__name__)


class Workers:
    """Threads that run inside a `with` block: one for each kind of task, and one to renew leases.

    Another runs `hourly`, at the start and then every hour.
    """

    def __init__(self, engine: Engine, handlers: Mapping[str, Handler], hourly: Chore) -> None:
        self._engine, self._stopping = engine, threading.Event()
        self._holders: set[str] = set()
        self.kinds = list(handlers)
        loops: list[tuple[Chore, float, threading.Event | None]] = [
            (partial(self._drain, kind, handler), _POLL_S, queue.news[kind])
            for kind, handler in handlers.items()
        ]
        loops += [(self._renew, queue.LEASE.seconds / 4, None), (hourly, _CHORE_PAUSE_S, None)]
        self._threads = [threading.Thread(None, self._repeat, args=a, daemon=True) for a in loops]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Work that outlasts the wait is taken up by another replica when its lease ends."""
        for flag in (self._stopping, *(queue.news[kind] for kind in self.kinds)):
            flag.set()
        for thread in self._threads:
            thread.join(_STOP_TIMEOUT_S)

    @property
    def alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def _repeat(self, chore: Chore, pause_s: float, waker: threading.Event | None) -> None:
        while not self._stopping.is_set():
            try:
                with new_session(self._engine) as db:
                    chore(db)
            except DBAPIError as error:
                _log.error("the database failed: %s", error.orig)
            except Exception:
                _log.exception("background work failed")
            (waker or self._stopping).wait(pause_s)
            if waker:
                waker.clear()

    def _renew(self, db: Session) -> None:
        if holders := set(self._holders):
            queue.renew(db, holders)

    def _drain(self, kind: str, handler: Handler, db: Session) -> None:
        while not self._stopping.is_set():
            if not (task := queue.claim(db, kind, holder := uuid.uuid4().hex)):
                return
            self._holders.add(holder)
            try:
                failed = self._attempt(task, handler)
            finally:
                self._holders.discard(holder)
            queue.finish(db, task, failed)

    def _attempt(self, task: queue.Task, handler: Handler) -> queue.Failed | None:
        about = {"kind": task.kind, "key": task.key, "project_id": task.project_id}
        try:
            with new_session(self._engine) as db:
                if project := db.get(Project, task.project_id):
                    handler(db, project, task.key)
                db.commit()
        except queue.Failed as failed:
            _log.warning("a task failed: %s", failed.message, extra=about)
            return failed
        except DBAPIError as error:
            _log.error("the database failed: %s", error.orig, extra=about)
            return queue.Failed("The database failed.")
        except Exception:
            _log.exception("a task failed", extra=about)
            return queue.Failed("The service failed. Its log says how.")
        return None
