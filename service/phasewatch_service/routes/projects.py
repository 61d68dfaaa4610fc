"""The API for projects and their tokens."""

from datetime import datetime

from pydantic import ConfigDict
from sqlalchemy import delete

from phasewatch.model.base import Label, Model
from phasewatch_service.errors import not_found
from phasewatch_service.orchestration import curation
from phasewatch_service.projects import registry, tokens
from phasewatch_service.projects.scopes import Scope
from phasewatch_service.routes import api
from phasewatch_service.routes.access import (
    AdministeredProject,
    ReadableProject,
    TokenHolder,
    Visitor,
)
from phasewatch_service.routes.api import OF_PROJECT, Id, Page, Paging
from phasewatch_service.routes.dependencies import Database
from phasewatch_service.storage.tables import Project

router = api.router("projects")


class _OfRow(Model):
    model_config = ConfigDict(from_attributes=True)


class ProjectInfo(_OfRow):
    """A project's settings. `name` is its repository, and anyone may read it if it is `public`."""

    name: str
    public: bool
    baseline_branch: str


class OwnProject(ProjectInfo):
    """The project that your token belongs to, with the token's scope."""

    scope: Scope


class ProjectChange(Model):
    """The settings to change. A field that is left out or null stays as it is."""

    public: bool | None = None
    baseline_branch: Label | None = None


class TokenInfo(_OfRow):
    """A token, without its secret. `revoked_at` is null while it is valid."""

    id: int
    scope: Scope
    label: str
    created_at: datetime
    revoked_at: datetime | None


class NewToken(TokenInfo):
    """A token that was just created. `token` is its secret, which cannot be shown again."""

    token: str


class TokenRequest(Model):
    """The scope of the token to create, and an optional label that says what it is for."""

    scope: Scope
    label: Label | None = None


@router.get("/project")
def own_project(holder: TokenHolder) -> OwnProject:
    """The project that the token belongs to."""
    return OwnProject(**dict(ProjectInfo.model_validate(holder.project)), scope=holder.scope)


@router.get("/projects")
def list_projects(db: Database, visitor: Visitor, paging: Paging) -> Page[ProjectInfo]:
    """The public projects and your token's own, sorted by name."""
    own = visitor.project_ids
    return paging.counted(
        lambda *part: list(map(ProjectInfo.model_validate, registry.visible(db, own, *part)))
    )


@router.get(OF_PROJECT)
def get_project(project: ReadableProject) -> ProjectInfo:
    """A project's visibility and baseline branch. A private one is 404 without its token."""
    return ProjectInfo.model_validate(project)


@router.patch(OF_PROJECT)
def change_project(
    project: AdministeredProject, db: Database, change: ProjectChange
) -> ProjectInfo:
    """Change a project's visibility or baseline branch. Needs the scope `admin`.

    Setting the branch has its whole history searched for steps again, in the background.
    """
    if change.public is not None:
        project.public = change.public
    if change.baseline_branch:
        curation.follow(db, project, change.baseline_branch)
    db.commit()
    return ProjectInfo.model_validate(project)


@router.delete(OF_PROJECT, status_code=204)
def delete_project(project: AdministeredProject, db: Database) -> None:
    """Delete a project with all its results and tokens, for good. Needs the scope `admin`."""
    db.execute(delete(Project).filter_by(id=project.id))
    db.commit()


@router.get(f"{OF_PROJECT}/tokens")
def list_tokens(project: AdministeredProject, db: Database, paging: Paging) -> Page[TokenInfo]:
    """The project's tokens, including revoked ones, oldest first. Needs the scope `admin`."""
    found = list(map(TokenInfo.model_validate, tokens.of_project(db, project)))
    return paging.counted(lambda limit, offset: found[offset:][:limit])


@router.post(f"{OF_PROJECT}/tokens", status_code=201)
def create_token(project: AdministeredProject, db: Database, wanted: TokenRequest) -> NewToken:
    """Create a token. The answer holds its secret, which cannot be shown again.

    Needs the scope `admin`.
    """
    token, secret = tokens.issue(db, project, wanted.scope, wanted.label or "")
    db.commit()
    return NewToken(**dict(TokenInfo.model_validate(token)), token=secret)


@router.delete(f"{OF_PROJECT}/tokens/{{token_id}}", status_code=204)
def revoke_token(project: AdministeredProject, db: Database, token_id: Id) -> None:
    """Revoke a token, at once and for good. It stays in the list. Needs the scope `admin`."""
    if not tokens.revoke(db, project, token_id):
        raise not_found()
    db.commit()
