"""Who is asking. A route declares the access that it needs as a parameter."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.orm import Session

from phasewatch.model.upload import UploadContext
from phasewatch_service.errors import not_found
from phasewatch_service.github.oidc import Issuer, Workflow
from phasewatch_service.projects import registry, tokens
from phasewatch_service.projects.scopes import Scope
from phasewatch_service.routes.dependencies import Database
from phasewatch_service.storage.tables import Project

COOKIE = "phasewatch_token"  # holds a token for each project
SEPARATOR, MOST_SIGN_INS = ".", 20

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


@dataclass(frozen=True)
class Member:
    """A caller with access to one project, by a token or by the OIDC token of a workflow."""

    project: Project
    scope: Scope
    name: str
    token_id: int | None = None
    secret: str = field(default="", repr=False)
    workflow: Workflow | None = None  # where GitHub's OIDC has said who it is

    def uploading(self, context: UploadContext) -> Project:
        """The project, if this member may upload with this context. Otherwise raises a 403."""
        if self.workflow:
            self.workflow.permit(self.project, context)
        return self.require(Scope.UPLOAD)

    def require(self, scope: Scope) -> Project:
        """The project, if this member's scope covers `scope`. Otherwise raises a 403."""
        if not self.scope.covers(scope):
            raise HTTPException(
                403,
                f"This takes a token with the scope {scope}, and yours has {self.scope}. "
                f"`phasewatch-server token create --scope {scope}` makes one.",
            )
        return self.project


def _member(db: Session, secret: str) -> Member | None:
    if not (found := tokens.by_secret(db, secret)):
        return None
    project, token = found
    return Member(project, Scope(token.scope), token.holder, token.id, secret)


def _bearing(request: Request, db: Database, bearer: _Bearer) -> Member:
    if bearer and (member := _member(db, bearer.credentials)):
        db.commit()  # a slow upload must not hold a connection
        return member
    issuer: Issuer = request.app.state.issuer
    if bearer and (job := issuer.identify(db, bearer.credentials)):
        return Member(job[0], Scope.UPLOAD, "a workflow", workflow=job[1])
    raise HTTPException(
        401,
        f"The token is {'revoked, or not one of this service' if bearer else 'missing'}. Set "
        "PHASEWATCH_TOKEN to the one that `phasewatch-server project create` printed.",
        headers={"WWW-Authenticate": "Bearer"},
    )


@dataclass(frozen=True)
class _Visitor:
    """Whoever asks, with a membership for each token that they show."""

    members: list[Member]

    @property
    def project_ids(self) -> list[int]:
        return [member.project.id for member in self.members]

    def of(self, project: Project) -> Member | None:
        return next((member for member in self.members if member.project.id == project.id), None)


def _visiting(request: Request, db: Database, bearer: _Bearer) -> _Visitor:
    """Browsers send the cookie by themselves, so it opens nothing in the API that writes."""
    if bearer:
        return _Visitor([_bearing(request, db, bearer)])
    held = request.cookies.get(COOKIE, "").split(SEPARATOR)[:MOST_SIGN_INS]
    return _Visitor([member for secret in held if secret and (member := _member(db, secret))])


TokenHolder = Annotated[Member, Depends(_bearing)]
Visitor = Annotated[_Visitor, Depends(_visiting)]


def may_read(project: Project, visitor: _Visitor) -> bool:
    """Whether the project is public, or the visitor holds a token of it, of any scope."""
    return project.public or visitor.of(project) is not None


def _readable(db: Database, visitor: Visitor, owner: str, name: str) -> Project:
    project = registry.by_name(db, f"{owner}/{name}")
    if not project or not may_read(project, visitor):
        raise not_found()
    db.commit()  # a request that waits for its turn must not hold a connection
    return project


def _administered(holder: TokenHolder, owner: str, name: str) -> Project:
    if holder.project.name != f"{owner}/{name}".lower():
        raise not_found()
    return holder.require(Scope.ADMIN)


def _measured(holder: TokenHolder, owner: str, name: str) -> Project:
    """For whoever may add to the history of the baseline branch."""
    if holder.project.name != f"{owner}/{name}".lower():
        raise not_found()
    return holder.uploading(UploadContext(commit="any", branch=holder.project.baseline_branch))


MeasuredProject = Annotated[Project, Depends(_measured)]
ReadableProject = Annotated[Project, Depends(_readable)]
AdministeredProject = Annotated[Project, Depends(_administered)]
