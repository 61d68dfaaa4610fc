"""The two events that matter. Both are stored by what they say, so a redelivery changes nothing."""

from typing import TypeVar

from pydantic import ValidationError
from sqlalchemy.orm import Session

from phasewatch.errors import PhasewatchError
from phasewatch.github.acceptance import reason_in
from phasewatch.model.base import Count, Label, Model, first_fault
from phasewatch.model.result import PullNumber, Sha
from phasewatch_service.github import accepting, outbox, pushes
from phasewatch_service.github.tables import TrustedRepository
from phasewatch_service.history import branches
from phasewatch_service.projects import registry
from phasewatch_service.steps import tracking
from phasewatch_service.storage.tables import Project


class _Repository(Model):
    id: Count
    full_name: str


class _Event(Model):
    action: str
    repository: _Repository


class _User(Model):
    login: Label


class _Comment(Model):
    id: Count
    body: str
    user: _User


class _Issue(Model):
    number: PullNumber
    pull_request: dict[str, object] | None = None


class _Commented(_Event):
    issue: _Issue
    comment: _Comment


class _Head(Model):
    sha: Sha


class _Pull(Model):
    number: PullNumber
    head: _Head | None = None
    merged: bool | None = None
    merge_commit_sha: Sha | None = None


class _PullChanged(_Event):
    pull_request: _Pull
    changes: dict[str, object] = {}


Event = TypeVar("Event", bound=_Event)


def receive(db: Session, name: str, payload: bytes) -> None:
    """Store a GitHub event's accept command, merge or new base branch, and commit.

    Other events are ignored. The caller checks the signature. Raises `PhasewatchError` if the
    payload cannot be read.
    """
    if name == "issue_comment":
        _commented(db, _parsed(_Commented, payload))
    elif name == "pull_request":
        _pull_changed(db, _parsed(_PullChanged, payload))
    db.commit()


def _parsed(kind: type[Event], payload: bytes) -> Event:
    try:
        return kind.model_validate_json(payload)
    except ValidationError as error:
        raise PhasewatchError(
            f"The event cannot be read ({first_fault(error)}). Set the webhook's content type to "
            "application/json."
        ) from error


def _project(db: Session, event: _Event) -> Project | None:
    project = registry.by_name(db, event.repository.full_name)
    trusted = db.get(TrustedRepository, project.id) if project else None
    return None if trusted and trusted.repository_id != event.repository.id else project


def _commented(db: Session, event: _Commented) -> None:
    comment, reason = event.comment, reason_in(event.comment.body)
    is_command = event.action == "created" and event.issue.pull_request is not None
    if is_command and reason is not None and (project := _project(db, event)):
        accepting.ask(db, project, event.issue.number, comment.id, comment.user.login, reason)


def _pull_changed(db: Session, event: _PullChanged) -> None:
    pull = event.pull_request
    if event.action == "closed" and (project := _project(db, event)):
        outbox.twins_out_of_date(db, project, pull.number)
    if "base" in event.changes and (project := _project(db, event)):
        registry.lock(db, project)
        if push := pushes.newest(db, project, pull.number, pull.head.sha if pull.head else None):
            outbox.out_of_date(db, project, push.pr, push.head)
    is_merged = event.action == "closed" and pull.merged
    if is_merged and pull.merge_commit_sha and (project := _project(db, event)):
        accepting.merged(db, project, pull.number, pull.merge_commit_sha)
        # Its step may have been found already, if this delivery is late.
        placed = branches.positions(
            db, project.id, project.baseline_branch, [pull.merge_commit_sha]
        )
        for position in placed.values():
            tracking.look_again_at(db, project, range(position, position + 1))
