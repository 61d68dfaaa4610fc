"""One comment on each pull request, edited in place."""

import logging
import threading
from contextlib import closing

from sqlalchemy.orm import Session

from phasewatch.model.upload import CommentStatus
from phasewatch.reports import markdown
from phasewatch_service.github.client import GitHub, GitHubError
from phasewatch_service.results import comparisons
from phasewatch_service.settings import Settings
from phasewatch_service.storage.tables import Comment, Project

MARKER = "<!-- phasewatch -->"

_log = logging.getLogger(__name__)
# Two jobs of one pull request must not both find no comment and post one.
_turns = [threading.Lock() for _ in range(64)]


def publish(db: Session, settings: Settings, project: Project, pr: int) -> CommentStatus:
    """Trouble with GitHub is reported, and never fails the upload."""
    if not settings.github_token:
        return CommentStatus(
            status="skipped", message="the service has no PHASEWATCH_GITHUB_TOKEN."
        )
    github = GitHub(settings.github_api_url, settings.github_token)
    db.commit()
    with _turns[hash((project.id, pr)) % len(_turns)], closing(github):
        sections = comparisons.of_pull_request(db, project, pr, settings.public_url)
        known = db.get(Comment, (project.id, pr))
        db.commit()  # hold no connection while GitHub answers
        body = f"{MARKER}\n{markdown.render(sections)}"
        try:
            github_id = _put(github, project.name, pr, body, known.github_id if known else None)
        except GitHubError as error:
            _log.warning("no comment on %s#%d: %s", project.name, pr, error)
            return CommentStatus(
                status="failed",
                message=f"{error}. Check that the service's PHASEWATCH_GITHUB_TOKEN may write to "
                f"pull request {pr} of {project.name}, then upload again.",
            )
        db.merge(Comment(project_id=project.id, pr=pr, github_id=github_id))
        db.commit()
    return CommentStatus(status="posted")


def _put(github: GitHub, repository: str, pr: int, body: str, known: int | None) -> int:
    if known and github.edit_comment(repository, known, body):
        return known
    # A POST that timed out may have gone through, so look before posting.
    if (found := _find(github, repository, pr)) and github.edit_comment(repository, found, body):
        return found
    return github.add_comment(repository, pr, body)


def _find(github: GitHub, repository: str, pr: int) -> int | None:
    """Anyone can type the marker, so the author must match too."""
    marked = [
        c for c in github.comments(repository, pr) if (c.get("body") or "").startswith(MARKER)
    ]
    login = github.login() if marked else None
    for comment in marked:
        author = (comment.get("user") or {}).get("login", "")
        if author == login or (login is None and author.endswith("[bot]")):
            return int(comment["id"])
    return None
