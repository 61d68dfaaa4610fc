"""Who is asking. A route declares the access that it needs as a parameter."""

from typing import Annotated

from fastapi import Cookie, Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from phasewatch_service.dependencies import Database
from phasewatch_service.projects import registry
from phasewatch_service.storage.tables import Project

COOKIE = "phasewatch_token"

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def not_found() -> HTTPException:
    """The same for what is private and what does not exist."""
    return HTTPException(404, "There is nothing here, or it belongs to a private project.")


def _uploader(db: Database, bearer: _Bearer) -> Project:
    if bearer and (project := registry.by_token(db, bearer.credentials)):
        db.commit()  # a slow upload must not hold a connection
        return project
    raise HTTPException(
        401,
        f"The token is {'not one of this service' if bearer else 'missing'}. Set PHASEWATCH_TOKEN "
        "to the one that `phasewatch-server project create` printed.",
        headers={"WWW-Authenticate": "Bearer"},
    )


def _member(
    db: Database, bearer: _Bearer, cookie: Annotated[str, Cookie(alias=COOKIE)] = ""
) -> Project | None:
    token = bearer.credentials if bearer else cookie
    return registry.by_token(db, token) if token else None


UploadingProject = Annotated[Project, Depends(_uploader)]
OwnProject = Annotated[Project | None, Depends(_member)]


def may_read(project: Project, own: Project | None) -> bool:
    return project.public or (own is not None and own.id == project.id)


def _readable(db: Database, own: OwnProject, owner: str, name: str) -> Project:
    project = registry.by_name(db, f"{owner}/{name}")
    if not project or not may_read(project, own):
        raise not_found()
    return project


ReadableProject = Annotated[Project, Depends(_readable)]
