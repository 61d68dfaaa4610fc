"""Finding the cases that have a trend."""

from collections.abc import Sequence

from sqlalchemy import Select, exists, select
from sqlalchemy.orm import Session

from phasewatch.model.policy import case_renames
from phasewatch_service.errors import ChooseTestbed, not_found
from phasewatch_service.history import aliases
from phasewatch_service.history.tables import Summary, TrackedCase
from phasewatch_service.storage.tables import Project


def matching(
    project: Project, name: str | None = None, testbed: str | None = None, ranks: int | None = None
) -> Select[TrackedCase]:
    """A query for the cases that have a summary, by name and then by testbed name.

    `testbed` is a key. A filter that is None matches all.
    """
    wanted = {"name": name, "testbed_key": testbed, "ranks": ranks}
    return (
        select(TrackedCase)
        .filter_by(project_id=project.id, **{k: v for k, v in wanted.items() if v is not None})
        .where(exists().where(Summary.case_id == TrackedCase.id))
        .order_by(TrackedCase.name, TrackedCase.testbed_name, TrackedCase.id)
    )


def one(
    db: Session, project: Project, name: str, testbed: str | None = None, ranks: int | None = None
) -> TrackedCase:
    """The case with this name, or once so named. Of several rank counts, the last to be added.

    Raises a 404 if there is none, and `ChooseTestbed` if several testbeds have it.
    """
    found: Sequence[TrackedCase] = db.scalars(matching(project, name, testbed, ranks)).all()
    if not found:
        name = case_renames(aliases.of_project(db, project.id)).get(name, name)
        found = db.scalars(matching(project, name, testbed, ranks)).all()
    if not found:
        raise not_found()
    if len(testbeds := {case.testbed_key: case.testbed_name for case in found}) > 1:
        raise ChooseTestbed(testbeds)
    return found[-1]
