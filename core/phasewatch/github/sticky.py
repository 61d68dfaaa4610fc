"""One comment on a pull request, edited in place."""

from contextlib import suppress
from typing import Any

from phasewatch.github.client import GitHub, GitHubError

MARKER = "<!-- phasewatch -->"


def put(
    github: GitHub, pr: int, text: str, known: int | None = None, start: bool = True
) -> int | None:
    """The comment's id. Without `start`, a comment is only brought up to date, never posted.

    It is safe to call again after any error: a POST that timed out may have gone through, so the
    comments are read before each.
    """
    body = {"body": f"{MARKER}\n{text}"}
    # One that was posted with earlier credentials may not be ours to edit.
    if known and _edit(github, known, body, gone=(403, 404)):
        return known
    if (found := _only_one(github, pr)) and _edit(github, found, body):
        return found
    if not start:
        return None
    posted = int(github.send("POST", f"issues/{pr}/comments", body)["id"])
    first = _only_one(github, pr) or posted  # another job may have posted in the same moment
    return first if first != posted and _edit(github, first, body) else posted


def _edit(
    github: GitHub, comment: int, body: dict[str, str], gone: tuple[int, ...] = (404,)
) -> bool:
    """False if it has been deleted."""
    try:
        github.send("PATCH", f"issues/comments/{comment}", body)
    except GitHubError as error:
        if error.status in gone and not error.may_pass:
            return False
        raise
    return True


def _only_one(github: GitHub, pr: int) -> int | None:
    """The oldest comment of ours. Any other is deleted."""
    comments = github.pages(f"issues/{pr}/comments")
    marked = [comment for comment in comments if (comment.get("body") or "").startswith(MARKER)]
    ours = [int(comment["id"]) for comment in _by_us(github, marked)] if marked else []
    for double in ours[1:]:
        with suppress(GitHubError):  # its poster may have been quicker
            github.send("DELETE", f"issues/comments/{double}")
    return ours[0] if ours else None


def _by_us(github: GitHub, comments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Anyone can type the marker, so the author must match too."""
    if github.app_id:
        apps = [(comment.get("performed_via_github_app") or {}).get("id") for comment in comments]
        return [c for c, app in zip(comments, apps, strict=True) if app == github.app_id]
    login = _login(github)
    authors = [(comment.get("user") or {}).get("login", "") for comment in comments]
    return [
        comment
        for comment, author in zip(comments, authors, strict=True)
        if (author == login if login else author.endswith("[bot]"))
    ]


def _login(github: GitHub) -> str | None:
    """Whose token this is. The tokens of apps and workflows may not ask."""
    try:
        return str(github.get("/user")["login"])
    except GitHubError as error:
        if error.status in (403, 404) and not error.may_pass:
            return None
        raise
