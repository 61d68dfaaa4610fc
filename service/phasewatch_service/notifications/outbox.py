"""Queuing the work, in the transaction that stores the news."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from phasewatch_service.notifications.tables import Incident, Message, Receiver
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks import queue

TASK = "notify"


def out_of_date(db: Session, project: Project) -> None:
    """Queue a look for news in the project's health, if it has a receiver. Does not commit."""
    if db.get(Receiver, project.id):
        queue.enqueue(db, project.id, TASK, "")


def start_afresh(db: Session, project: Project) -> None:
    """Forget what has been told, and queue a look for news. Does not commit."""
    db.execute(delete(Incident).filter_by(project_id=project.id))
    out_of_date(db, project)


def discard(db: Session, project: Project) -> None:
    """Delete the project's unsent messages. Does not commit."""
    db.execute(delete(Message).filter_by(project_id=project.id))
