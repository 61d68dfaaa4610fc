"""Renamed cases. A project remembers each alias that its baseline branch has declared."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.model.policy import CaseAlias
from phasewatch_service.history.tables import (
    StoredAlias,
)


def of_project(db: Session, project_id: int) -> list[CaseAlias]:
    """The project's case aliases, oldest first. A later one overrules an earlier one."""
    rows = select(StoredAlias).filter_by(project_id=project_id).order_by(StoredAlias.id)
    return [CaseAlias(old=row.old, new=row.new) for row in db.scalars(rows)]
