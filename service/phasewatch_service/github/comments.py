"""One comment on each pull request, edited in place."""

import time
from contextlib import closing

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.model.upload import CommentStatus
from phasewatch.reports import markdown
from phasewatch_service.github import outbox
from phasewatch_service.github.client import GitHub, GitHubError
from phasewatch_service.results import comparisons
from phasewatch_service.settings import Settings
from phasewatch_service.storage.tables import Comment, Project, StoredResult
from phasewatch_service.tasks import queue

MARKER = "<!-- phasewatch -->"

_WAIT_S = 5


def deliver(settings: Settings, db: Session, project: Project, key: str) -> None:
    if not settings.github_token:
        return
    pr = int(key)
    rows = db.execute(
        select(StoredResult.id, StoredResult.commit_sha)
        .filter_by(project_id=project.id, pr=pr)
        .order_by(StoredResult.id)
    ).all()
    if not rows:
        return
    # The commit that was first seen last, so a late job of an older push does not take it back.
    newest = list(dict.fromkeys(row.commit_sha for row in rows))[-1]
    ids = [row.id for row in rows if row.commit_sha == newest]
    sections = comparisons.latest_sections(db, project, ids, settings.public_url)
    known = db.get(Comment, (project.id, pr))
    db.commit()  # hold no connection while GitHub answers
    body = f"{MARKER}\n{markdown.render(sections)}"
    with closing(GitHub(settings.github_api_url, settings.github_token)) as github:
        try:
            github_id = _put(github, project.name, pr, body, known.github_id if known else None)
        except GitHubError as error:
            raise queue.Failed(
                f"{error}. Check that the service's PHASEWATCH_GITHUB_TOKEN may write to pull "
                f"request {pr} of {project.name}."
            ) from error
    db.merge(Comment(project_id=project.id, pr=pr, github_id=github_id))


def outcome(db: Session, settings: Settings, project: Project, pr: int) -> CommentStatus:
    """Waits a moment for the delivery, so that the runner's log can say how it went."""
    if not settings.github_token:
        return CommentStatus(
            status="skipped", message="the service has no PHASEWATCH_GITHUB_TOKEN."
        )
    waiting = select(queue.Task.failure, queue.Task.attempts).filter_by(
        project_id=project.id, kind=outbox.TASK, key=str(pr)
    )
    deadline = time.monotonic() + _WAIT_S
    while (task := db.execute(waiting).first()) and time.monotonic() < deadline:
        db.commit()
        if task.attempts:
            return CommentStatus(status="failed", message=task.failure)
        time.sleep(0.02)
    return CommentStatus(status="queued" if task else "posted")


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
