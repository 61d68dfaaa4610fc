"""Who is asking. A route declares the access that it needs as a parameter."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from phasewatch.model.upload import Placement
from phasewatch_service.dependencies import Database
from phasewatch_service.github.oidc import Issuer, Workflow
from phasewatch_service.projects import registry, tokens
from phasewatch_service.projects.scopes import Scope
from phasewatch_service.storage.tables import Project

COOKIE = "phasewatch_token"

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


@dataclass(frozen=True)
class Member:
    project: Project
    scope: Scope
    workflow: Workflow | None = None  # where GitHub's OIDC has said who it is

    def uploading(self, placement: Placement) -> Project:
        if self.workflow:
            self.workflow.permit(self.project, placement)
        return self.require(Scope.UPLOAD)

    def require(self, scope: Scope) -> Project:
        if not self.scope.covers(scope):
            raise HTTPException(
                403,
                f"This takes a token with the scope {scope}, and yours has {self.scope}. "
                f"`phasewatch-server token create --scope {scope}` makes one.",
            )
        return self.project


def not_found() -> HTTPException:
    """The same for what is private and what does not exist."""
    return HTTPException(404, "There is nothing here, or it belongs to a private project.")


def _bearing(request: Request, db: Database, bearer: _Bearer) -> Member:
    if bearer and (found := tokens.by_secret(db, bearer.credentials)):
        db.commit()  # a slow upload must not hold a connection
        return Member(*found)
    issuer: Issuer = request.app.state.issuer
    if bearer and (job := issuer.identify(db, bearer.credentials)):
        return Member(job[0], Scope.UPLOAD, job[1])
    raise HTTPException(
        401,
        f"The token is {'revoked, or not one of this service' if bearer else 'missing'}. Set "
        "PHASEWATCH_TOKEN to the one that `phasewatch-server project create` printed.",
        headers={"WWW-Authenticate": "Bearer"},
    )


def _visiting(request: Request, db: Database, bearer: _Bearer) -> Member | None:
    """Browsers send the cookie by themselves, so it opens nothing in the API that writes."""
    if bearer:
        return _bearing(request, db, bearer)
    found = (cookie := request.cookies.get(COOKIE)) and tokens.by_secret(db, cookie)
    return Member(*found) if found else None


TokenHolder = Annotated[Member, Depends(_bearing)]
Visitor = Annotated[Member | None, Depends(_visiting)]


def may_read(project: Project, visitor: Member | None) -> bool:
    return project.public or (visitor is not None and visitor.project.id == project.id)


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


ReadableProject = Annotated[Project, Depends(_readable)]
AdministeredProject = Annotated[Project, Depends(_administered)]
