"""A project's tokens, its visibility, and the background work that has failed."""

import secrets
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch_service.github import delivery
from phasewatch_service.history import branches
from phasewatch_service.notifications import outbox
from phasewatch_service.notifications.tables import Receiver
from phasewatch_service.pages.forms import Fields, ManagedProject, filled, require_current
from phasewatch_service.pages.page import OF_PROJECT, Page, Rows
from phasewatch_service.projects import registry, tokens
from phasewatch_service.routes import projects as api
from phasewatch_service.routes.access import ReadableProject
from phasewatch_service.routes.api import Id
from phasewatch_service.routes.dependencies import Database
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks import queue

router = APIRouter(prefix=f"{OF_PROJECT}/settings")


@router.get("")
def settings(
    page: Page, db: Database, project: ReadableProject, token: Literal["", "shown"] = ""
) -> Response:
    """The settings page. Only an admin sees the tokens and the failed tasks.

    `token=shown` says that a form was sent twice, and its token cannot be shown again.
    """
    return _shown(page, db, project, shown_before=bool(token))


def _shown(
    page: Page, db: Session, project: Project, secret: str = "", shown_before: bool = False
) -> Response:
    admin = page.administers(project)
    issued = tokens.of_project(db, project) if admin else []
    receiver = db.get(Receiver, project.id)

    def rows() -> Rows:
        return [api.TokenInfo.model_validate(token).model_dump() for token in issued]

    return page.show(
        "settings",
        project,
        rows if admin and not secret else None,
        tokens=issued,
        secret=secret,
        shown_before=shown_before,
        form_key=secrets.token_urlsafe(12),
        version=_version(project),
        branches=branches.names(db, project.id),
        receiver=receiver.service if receiver else None,
        reaches_github=page.settings.reaches_github,
        failures=queue.failures(db, project.id) if admin else [],
        public_url=page.settings.public_url,
    )


def _version(project: Project) -> str:
    return words.checksum(f"{project.public} {project.baseline_branch}")


@router.post("")
def change(page: Page, db: Database, project: ManagedProject, fields: Fields) -> Response:
    """Save the visibility and the baseline branch. Going public first asks for confirmation."""
    registry.lock(db, project)
    db.refresh(project)
    require_current(fields, _version(project), "The settings have")
    wanted = filled(api.ProjectChange, fields)
    if wanted.public and not project.public and not fields.get("confirmed"):
        return page.show("going_public", project, None, fields=fields)
    if wanted.baseline_branch == project.baseline_branch:  # or its history would be examined again
        wanted = wanted.model_copy(update={"baseline_branch": None})
    api.change_project(project, db, wanted)
    return page.go_to(project, "settings")


@router.post("/tokens")
def create_token(page: Page, db: Database, project: ManagedProject, fields: Fields) -> Response:
    """Issue a token and show its secret, once. Sending the same form again issues no other."""
    wanted, key = filled(api.TokenRequest, fields), fields.get("form_key")
    registry.lock(db, project)
    form_key = key and words.checksum(repr((key, wanted)))
    if form_key and any(token.form_key == form_key for token in tokens.of_project(db, project)):
        return page.go_to(project, "settings", token="shown")
    token, secret = tokens.issue(db, project, wanted.scope, wanted.label or "")
    token.form_key = form_key
    db.commit()
    return _shown(page, db, project, secret)


@router.post("/tokens/{token_id}/revoke")
def revoke_token(page: Page, db: Database, project: ManagedProject, token_id: Id) -> Response:
    """Revoke a token at once, and return to the settings. An unknown id is a 404."""
    api.revoke_token(project, db, token_id)
    return page.go_to(project, "settings")


@router.post("/failures/{task_id}/retry")
def retry(
    page: Page, db: Database, project: ManagedProject, task_id: Id, fields: Fields
) -> Response:
    """Queue a failed task again. A 404 if it no longer fails; a 409 if GitHub access is lacking."""
    task = _failed(db, project, task_id, fields)
    if task.kind in delivery.TASKS and not page.settings.reaches_github:
        raise HTTPException(
            409,
            "The service has no GitHub token, so this cannot be sent. Its operator can set "
            "PHASEWATCH_GITHUB_TOKEN, or a GitHub App.",
        )
    queue.enqueue(db, project.id, task.kind, task.key)
    db.commit()
    return page.go_to(project, "settings")


@router.post("/failures/{task_id}/drop")
def drop(
    page: Page, db: Database, project: ManagedProject, task_id: Id, fields: Fields
) -> Response:
    """Delete a failed task, and a notification's unsent messages. A 404 if it no longer fails."""
    task = _failed(db, project, task_id, fields)
    if task.kind == outbox.TASK:
        outbox.discard(db, project)
    queue.drop(db, task)
    db.commit()
    return page.go_to(project, "settings")


def _failed(db: Session, project: Project, task_id: int, fields: dict[str, str]) -> queue.Task:
    for task in queue.failures(db, project.id):
        if task.id == task_id and fields.get("task") in (None, f"{task.kind} {task.key}".strip()):
            return task
    raise HTTPException(404, "That delivery is no longer failing. Load the page again.")
