"""The API for steps."""

from typing import Annotated

from fastapi import Query, Response

from phasewatch.model.bisection import Bisection
from phasewatch_service.orchestration import decisions
from phasewatch_service.orchestration.decisions import Decision
from phasewatch_service.routes import api
from phasewatch_service.routes.access import (
    AdministeredProject,
    MeasuredProject,
    ReadableProject,
    TokenHolder,
)
from phasewatch_service.routes.api import Id, Page, Paging
from phasewatch_service.routes.dependencies import Database
from phasewatch_service.steps import triage
from phasewatch_service.steps.tables import State
from phasewatch_service.steps.triage import StepOnMain

router = api.router("steps", api.OF_PROJECT)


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


@router.get("/steps/{step_id}")
def get_step(project: ReadableProject, db: Database, step_id: Id) -> StepOnMain:
    """One step of the baseline branch. It is 404 once later commits have shown that it was none."""
    return triage.get(db, project, step_id)


@router.patch("/steps/{step_id}")
def decide_step(
    project: AdministeredProject, holder: TokenHolder, db: Database, step_id: Id, decision: Decision
) -> StepOnMain:
    """Set a step's state, with a reason, and return the step. Needs the scope `admin`.

    The decision covers the step's origins at about their present size. If it grows, it reopens.
    """
    return decisions.decide(db, project, step_id, decision, holder.name)


@router.post("/steps/{step_id}/bisection")
def narrow_step(
    project: MeasuredProject, db: Database, step_id: Id, bisection: Bisection
) -> StepOnMain:
    """Narrow a step's suspects to those that `phasewatch bisect --step` found.

    Needs the scope `upload`. A suspect on the branch outside the step's range gets 422.
    """
    return decisions.narrow(db, project, step_id, bisection)
