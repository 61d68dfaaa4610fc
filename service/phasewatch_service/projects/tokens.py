"""The tokens that open a project. Only a token's hash is stored."""

import hashlib
import secrets
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch_service.projects.scopes import Scope
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.tables import Project, Token


def issue(
    db: Session, project: Project, scope: Scope = Scope.UPLOAD, label: str = ""
) -> tuple[Token, str]:
    """The stored token, and the secret that cannot be had again."""
    secret = f"pw_{secrets.token_urlsafe(32)}"
    db.add(token := Token(project_id=project.id, digest=_digest(secret), scope=scope, label=label))
    db.flush()
    return token, secret


def by_secret(db: Session, secret: str) -> tuple[Project, Token] | None:
    """The project and token that a secret belongs to, or None if it is unknown or revoked."""
    valid = select(Project, Token).join(Token)
    row = db.execute(valid.filter_by(digest=_digest(secret.strip()), revoked_at=None)).first()
    return (row[0], row[1]) if row else None


def of_project(db: Session, project: Project) -> Sequence[Token]:
    """All of a project's tokens, including revoked ones, oldest first."""
    return db.scalars(select(Token).filter_by(project_id=project.id).order_by(Token.id)).all()


def revoke(db: Session, project: Project, token_id: int) -> bool:
    """Mark a token as revoked, without committing. False if the project has no such token."""
    if token := db.scalar(select(Token).filter_by(project_id=project.id, id=token_id)):
        token.revoked_at = token.revoked_at or now()
    return token is not None


def _digest(secret: str) -> str:
    # A slow hash protects guessable passwords; 256 random bits need none.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
