"""Why a job runs, as GitHub Actions tells it. `ci` puts other systems' variables in these terms."""

import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phasewatch import words

# Every other event may run a pull request's code, some under the default branch's name.
_OWN_CODE = ("push", "schedule", "workflow_dispatch", "repository_dispatch", "release", "create")
_DEPENDABOT = "dependabot[bot]"


@dataclass(frozen=True)
class Event:
    """What a CI system says of a job: its trigger, commit, branch and pull request.

    `name` is GitHub's name for the trigger, and is empty outside CI. None means not said.
    """

    name: str = ""
    commit: str | None = None
    branch: str | None = None
    pr: int | None = None
    head: str | None = None  # the pull request's own commit
    base: str | None = None  # as the payload has it, which for a pull request may be stale
    fork_point: str | None = None  # where the pull request left its base branch, if that is said
    base_branch: str | None = None
    title: str | None = None
    run: int | None = None
    fork: bool = False
    trial: bool = False
    copied: bool = False  # a bot has pushed the pull request's commits to a branch
    finished_run: int | None = None  # what a `workflow_run` event is about
    on_github: bool = True  # or else `pr` is a number of another site's
    by_dependabot: bool = False  # then the job has none of the repository's secrets
    may_fetch: bool = False  # git must find the base, as GitHub is seldom there to ask
    branch_is_unsure: bool = False  # nothing has checked that the commit is on it

    @property
    def may_run_a_pull_request(self) -> bool:
        return bool(self.pr) or self.name not in ("", *_OWN_CODE)

    @classmethod
    def from_environment(cls) -> "Event":
        ref, run = os.environ.get("GITHUB_REF", ""), os.environ.get("GITHUB_RUN_ID", "")
        payload = _payload()
        event = cls(
            name=os.environ.get("GITHUB_EVENT_NAME", ""),
            commit=os.environ.get("GITHUB_SHA") or None,
            branch=_branch(ref),
            run=int(run) if run.isdecimal() else None,
            finished_run=_at(payload, "workflow_run.id"),
            by_dependabot=_DEPENDABOT
            in (os.environ.get("GITHUB_ACTOR"), _at(payload, "pull_request.user.login")),
        )
        if request := _at(payload, "pull_request"):
            fork = _at(request, "head.repo.id") != _at(request, "base.repo.id")
            return replace(
                event,
                pr=_at(request, "number"),
                head=_at(request, "head.sha"),
                branch=_at(request, "head.ref"),
                base=_at(request, "base.sha"),
                base_branch=_at(request, "base.ref"),
                title=title_of(request),
                fork=fork,
                trial=fork,
            )
        if group := _at(payload, "merge_group"):
            base_branch = _branch(_at(group, "base_ref") or "")
            return replace(event, base=_at(group, "base_sha"), base_branch=base_branch, trial=True)
        if found := re.fullmatch(r"refs/pull/(\d+)/\w+", ref):
            return replace(
                event, pr=int(found[1]), branch=os.environ.get("GITHUB_HEAD_REF") or None
            )
        if found := re.fullmatch(r"refs/heads/pull-request/(\d+)", ref):
            return replace(event, pr=int(found[1]), head=event.commit, copied=True, trial=True)
        return event


def title_of(request: object) -> str | None:
    """A pull request's title from its JSON, or None. It is clipped, as it travels in an address."""
    return words.clip(words.printable(_at(request, "title") or ""), 100) or None


def _branch(ref: str) -> str | None:
    """A tag keeps `tags/` in front, so that it is never taken for a branch."""
    return re.sub(r"^refs/(heads/)?", "", ref) or None


def _payload() -> Any:
    try:
        return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    except (KeyError, OSError, ValueError):
        return None


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
