"""The API for steps."""

from typing import Annotated

from fastapi import Query, Response

from phasewatch.model.base import Model, Name
from phasewatch_service import api
from phasewatch_service.api import Id, Page, Paging
from phasewatch_service.dependencies import Database
from phasewatch_service.projects.access import AdministeredProject, ReadableProject
from phasewatch_service.steps import triage
from phasewatch_service.steps.tables import State
from phasewatch_service.steps.triage import StepOnMain

router = api.router("steps", api.OF_PROJECT)


class Decision(Model):
    state: State
    reason: Name = ""


@router.get("/steps", response_model=Page[StepOnMain], responses=api.ALSO_CSV)
def list_steps(
    project: ReadableProject,
    db: Database,
    paging: Paging,
    state: Annotated[list[State], Query()] = [],  # noqa: B006
    form: api.Format = "json",
) -> Page[StepOnMain] | Response:
    """The change points of the baseline branch: the newest first, and each commit's together."""
    page = paging.counted(
        lambda limit, offset: triage.listed(db, project, states=state, limit=limit, offset=offset)
    )
    if form == "csv":
        return paging.as_csv(page, [row for step in page.items for row in step.rows()], "id")
    return page


@router.patch("/steps/{step_id}")
def decide_step(
    project: AdministeredProject, db: Database, step_id: Id, decision: Decision
) -> StepOnMain:
    return triage.decide(db, project, step_id, decision.state, decision.reason)
