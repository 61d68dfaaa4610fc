"""Creating, finding and changing projects."""

import re
from collections.abc import Collection, Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from phasewatch.errors import PhasewatchError
from phasewatch_service.storage.tables import Project

_REPOSITORY = re.compile(r"[a-z0-9][a-z0-9_-]{0,38}/(?!\.+$)[a-z0-9._-]{1,100}")


def create(db: Session, name: str, public: bool = False, baseline_branch: str = "main") -> Project:
    """Add a project, with its name in lower case. Does not commit.

    Raises `PhasewatchError` if the name is not OWNER/NAME, or is taken.
    """
    if not _REPOSITORY.fullmatch(name.lower()):
        raise PhasewatchError(f'"{name}" is no project name. Use the repository\'s: OWNER/NAME.')
    if by_name(db, name):
        raise PhasewatchError(
            f"{name} exists already. `phasewatch-server token create {name}` gives a new token."
        )
    project = Project(name=name.lower(), public=public, baseline_branch=baseline_branch)
    db.add(project)
    db.flush()
    return project


def by_name(db: Session, name: str) -> Project | None:
    """The project called OWNER/NAME, in upper or lower case, or None."""
    if not _REPOSITORY.fullmatch(name.lower()):
        return None
    return db.scalar(select(Project).where(Project.name == name.lower()))


def visible(
    db: Session, own: Collection[int], limit: int | None = None, offset: int = 0
) -> Sequence[Project]:
    """The public projects and those whose ids are in `own`, sorted by name."""
    rows = select(Project).where(Project.public | Project.id.in_(own))
    return db.scalars(rows.order_by(Project.name).limit(limit).offset(offset)).all()


def lock(db: Session, project: Project) -> None:
    """Take the project's write lock, waiting for it if need be, until the transaction ends.

    Raises `PhasewatchError` if the project has been deleted.
    """
    row = update(Project).filter_by(id=project.id).values(public=Project.public)
    if not db.scalar(row.returning(Project.id).execution_options(synchronize_session=False)):
        raise PhasewatchError(f"The project {project.name} has been deleted.")
