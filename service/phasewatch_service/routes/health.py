"""The API for a project's health."""

from phasewatch.model.base import Label
from phasewatch_service.health import status
from phasewatch_service.health.status import Status
from phasewatch_service.orchestration import curation
from phasewatch_service.routes import api
from phasewatch_service.routes.access import AdministeredProject, ReadableProject
from phasewatch_service.routes.dependencies import Database

router = api.router("health", api.OF_PROJECT)


@router.get("/status")
def get_status(project: ReadableProject, db: Database) -> Status:
    """Whether the baseline branch is failing, slower, unknown or steady, and why."""
    return status.of_project(db, project)


@router.post("/testbeds/{testbed}/retire", status_code=204)
def retire_testbed(project: AdministeredProject, db: Database, testbed: Label) -> None:
    """Leave the testbed with this key out of the project's health. Needs the scope `admin`.

    Its results stay, and its next upload for a branch brings it back.
    """
    curation.retire(db, project, testbed)
