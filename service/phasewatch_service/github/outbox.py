"""Queuing what GitHub has to be told, in the transaction that stores the news."""

from sqlalchemy.orm import Session

from phasewatch_service.storage.tables import Project, StoredResult
from phasewatch_service.tasks import queue

TASK = "github"


def comparison_stored(db: Session, project: Project, row: StoredResult) -> None:
    if row.pr:
        queue.enqueue(db, project.id, TASK, str(row.pr))
