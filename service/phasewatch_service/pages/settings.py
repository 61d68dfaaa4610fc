"""A project's tokens, its visibility, and the background work that has failed."""

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from phasewatch_service.api import Id
from phasewatch_service.dependencies import Database
from phasewatch_service.pages.forms import Fields, ManagedProject, filled
from phasewatch_service.pages.page import OF_PROJECT, Page, Rows
from phasewatch_service.projects import routes as api
from phasewatch_service.projects import tokens
from phasewatch_service.projects.access import ReadableProject, not_found
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks import queue

router = APIRouter(prefix=f"{OF_PROJECT}/settings")


@router.get("")
def settings(page: Page, db: Database, project: ReadableProject) -> Response:
    return _shown(page, db, project)


def _shown(page: Page, db: Session, project: Project, secret: str = "") -> Response:
    admin = page.administers(project)
    issued = tokens.of_project(db, project) if admin else []

    def rows() -> Rows:
        return [api.TokenInfo.model_validate(token).model_dump() for token in issued]

    return page.show(
        "settings",
        project,
        rows if admin and not secret else None,
        tokens=issued,
        secret=secret,
        failures=queue.failures(db, project.id) if admin else [],
        public_url=page.settings.public_url,
    )


@router.post("")
def change(page: Page, db: Database, project: ManagedProject, fields: Fields) -> Response:
    if fields.get("baseline_branch") == project.baseline_branch:
        del fields["baseline_branch"]  # or all of its history would be examined again
    api.change_project(project, db, filled(api.ProjectChange, fields))
    return page.go_to(project, "settings")


@router.post("/tokens")
def create_token(page: Page, db: Database, project: ManagedProject, fields: Fields) -> Response:
    created = api.create_token(project, db, filled(api.TokenRequest, fields))
    response = _shown(page, db, project, created.token)
    response.headers["Cache-Control"] = "no-store"
    return response


@router.post("/tokens/{token_id}/revoke")
def revoke_token(page: Page, db: Database, project: ManagedProject, token_id: Id) -> Response:
    api.revoke_token(project, db, token_id)
    return page.go_to(project, "settings")


@router.post("/failures/{task_id}/retry")
def retry(page: Page, db: Database, project: ManagedProject, task_id: Id) -> Response:
    failed = {task.id: task for task in queue.failures(db, project.id)}
    if task_id not in failed:
        raise not_found()
    queue.enqueue(db, project.id, failed[task_id].kind, failed[task_id].key)
    db.commit()
    return page.go_to(project, "settings")
