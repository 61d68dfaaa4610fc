"""Creating projects, and the tokens that open them. Only a token's hash is stored."""

import hashlib
import re
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.errors import PhasewatchError
from phasewatch_service.storage.tables import Project, Token

_REPOSITORY = re.compile(r"[a-z0-9][a-z0-9_-]{0,38}/(?!\.+$)[a-z0-9._-]{1,100}")


def create(db: Session, name: str, public: bool = False, baseline_branch: str = "main") -> Project:
    if not _REPOSITORY.fullmatch(name.lower()):
        raise PhasewatchError(f'"{name}" is no project name. Use the repository\'s: OWNER/NAME.')
    if by_name(db, name):
        raise PhasewatchError(
            f"{name} exists already. `phasewatch-server token create {name}` gives a new token."
        )
    project = Project(name=name.lower(), public=public, baseline_branch=baseline_branch)
    db.add(project)
    db.flush()
    return project


def by_name(db: Session, name: str) -> Project | None:
    if not _REPOSITORY.fullmatch(name.lower()):
        return None
    return db.scalar(select(Project).where(Project.name == name.lower()))


def issue_token(db: Session, project: Project) -> str:
    token = f"pw_{secrets.token_urlsafe(32)}"
    db.add(Token(project_id=project.id, digest=_digest(token)))
    return token


def by_token(db: Session, token: str) -> Project | None:
    return db.scalar(select(Project).join(Token).where(Token.digest == _digest(token.strip())))


def _digest(token: str) -> str:
    # A slow hash protects guessable passwords; 256 random bits need none.
    return hashlib.sha256(token.encode()).hexdigest()
