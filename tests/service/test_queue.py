import uuid
from datetime import timedelta

import pytest

from phasewatch_service.storage.columns import now
from phasewatch_service.storage.database import new_session
from phasewatch_service.tasks import queue


@pytest.fixture
def tasks(project, engine, monkeypatch):
    """A kind of task that no worker takes, and a clock that the test moves."""

    class Tasks:
        kind, time = uuid.uuid4().hex, now()

        def ask(self):
            queue.enqueue(db, project.id, self.kind, "key")
            db.commit()

        def claim(self, after_s=0):
            self.time += timedelta(seconds=after_s)
            return queue.claim(db, self.kind, uuid.uuid4().hex)

        def finish(self, task, failed=None):
            queue.finish(db, task, failed)

        def failures(self):
            db.expunge_all()
            return [(task.failure, task.due_at) for task in queue.failures(db, project.id)]

    tasks = Tasks()
    monkeypatch.setattr(queue, "now", lambda: tasks.time)
    with new_session(engine) as db:
        yield tasks


def test_a_task_is_held_by_one_and_repeated_if_asked_for_meanwhile(tasks):
    tasks.ask()
    tasks.ask()
    first = tasks.claim()
    tasks.ask()
    assert tasks.claim() is None
    tasks.finish(first)
    tasks.finish(tasks.claim())
    assert tasks.claim(after_s=3600) is None


def test_a_dead_workers_task_is_taken_over_and_its_late_word_ignored(tasks):
    tasks.ask()
    dead = tasks.claim()
    alive = tasks.claim(after_s=queue.LEASE.seconds)
    tasks.finish(dead)
    tasks.finish(alive, queue.Failed("down"))
    assert tasks.claim() is None
    assert tasks.claim(after_s=1).attempts == 1


def test_news_lifts_no_rate_limit_but_revives_what_was_given_up(tasks):
    tasks.ask()
    tasks.finish(tasks.claim(), queue.Failed("slow down", wait_s=60))
    tasks.ask()
    assert tasks.claim(after_s=59) is None
    tasks.finish(tasks.claim(after_s=1), queue.Failed("no access", lasting=True))
    assert (tasks.claim(after_s=10**6), tasks.failures()) == (None, [("no access", None)])
    tasks.ask()
    tasks.finish(tasks.claim())
    assert tasks.failures() == []
