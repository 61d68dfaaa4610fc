"""The check on a commit: a check run, or a commit status where the token may make none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from urllib.parse import urlencode

from phasewatch import words
from phasewatch.github.client import GitHub, GitHubError

NAME = "phasewatch"

Conclusion = Literal["pending", "success", "neutral", "skipped", "failure"]


MOST_ANNOTATIONS = 50  # in one request


class Annotation(NamedTuple):
    """A note on lines of a file, with the field names of GitHub's check run API."""

    path: str
    start_line: int
    end_line: int
    annotation_level: Literal["notice", "warning", "failure"]
    title: str
    message: str


@dataclass(frozen=True)
class Check:
    """What to show on a commit. `summary` is Markdown; a commit status shows only the title."""

    conclusion: Conclusion
    title: str
    summary: str
    link: str | None = None
    annotations: Sequence[Annotation] = ()
    # The workflow run. An earlier one's check run may lie in a suite that is no longer shown.
    occasion: str = ""


def gravest(checks: Sequence[Check]) -> Check:
    """The first of those that are furthest from letting a commit pass."""
    order = ["failure", "pending", "neutral", "success", "skipped"]
    return min(checks, key=lambda check: order.index(check.conclusion))


def put(github: GitHub, sha: str, check: Check) -> None:
    """Show the check as a check run, or as a commit status if the token may make no runs.

    There is no such fallback for a known App. Any other failure raises `GitHubError`.
    """
    try:
        put_run(github, sha, check)
    except GitHubError as error:
        if error.may_pass or github.app_id or error.status not in (403, 404):
            raise
        _put_status(github, sha, check)


def put_run(
    github: GitHub, sha: str, check: Check, name: str = NAME, text: str = ""
) -> dict[str, Any]:
    """Create or update the commit's check run, and return it. Safe to call again after any error.

    Of runs with one name, GitHub shows the latest. Ours are known by their `external_id`: a job of
    the same name has a run that we may not change. Those left open are closed, and keep their text.
    """
    body, known = _body(check, text), runs(github, sha, name)
    latest = max(known, key=lambda run: run["id"], default=None)
    plain = f"{NAME}:{check.occasion}:"
    # Annotations are only ever added to a run, so other ones need a new run.
    wanted = plain + (words.checksum(repr(check.annotations)) if check.annotations else "")
    had = latest and latest.get("external_id")
    # A run that has been completed cannot be opened again.
    is_closed = latest and latest["status"] == "completed" and check.conclusion == "pending"
    reusable = latest if had in (plain, wanted) and not is_closed else None
    own = body | {"external_id": wanted}
    if check.annotations and not (reusable and had == wanted):
        marks = [each._asdict() for each in check.annotations]
        own["output"] = body["output"] | {"annotations": marks}
    if reusable:
        run = github.send("PATCH", f"check-runs/{reusable['id']}", own)
    else:
        run = github.send("POST", "check-runs", own | {"name": name, "head_sha": sha})
    if check.conclusion != "pending":  # one left open in another suite would block the merge
        for other in known:
            if other["id"] != run["id"] and _is_ours_and_open(other, run["app"]["id"]):
                output = body["output"] | {"text": other["output"].get("text") or ""}
                github.send("PATCH", f"check-runs/{other['id']}", body | {"output": output})
    return dict(run)


def _body(check: Check, text: str) -> dict[str, Any]:
    summary = check.summary
    # GitHub ignores the `details_url` of a run that a workflow's token has made.
    if check.link and check.link not in summary:
        summary += f"\n[Details]({check.link})\n"
    title = words.clip(words.printable(check.title), 250)
    body: dict[str, Any] = {"output": {"title": title, "summary": summary, "text": text}}
    if check.link:
        body["details_url"] = check.link
    if check.conclusion == "pending":
        return body | {"status": "in_progress"}
    return body | {"conclusion": check.conclusion}


def _is_ours_and_open(run: dict[str, Any], app_id: int) -> bool:
    is_ours = run["app"]["id"] == app_id and (run.get("external_id") or "").startswith(f"{NAME}:")
    return is_ours and run["status"] != "completed"


def runs(github: GitHub, sha: str, name: str | None = None) -> list[dict[str, Any]]:
    """The commit's check runs, superseded ones too; only of `name` and of our App, where known."""
    filters = {"check_name": name, "app_id": github.app_id}
    query = urlencode({key: value for key, value in filters.items() if value} | {"filter": "all"})
    return list(github.pages(f"commits/{sha}/check-runs?{query}", "check_runs"))


def _put_status(github: GitHub, sha: str, check: Check) -> None:
    """A status has no neutral state, and its description takes no character of four bytes."""
    state = check.conclusion if check.conclusion in ("pending", "failure") else "success"
    said = re.sub(r"[^\x00-\uffff]", "?", words.clip(words.printable(check.title), 140))
    body = {"state": state, "context": NAME, "description": said, "target_url": check.link}
    github.send("POST", f"statuses/{sha}", body)
