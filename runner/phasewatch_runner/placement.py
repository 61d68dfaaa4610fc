"""Where a result belongs: from flags, or else the result itself, the CI job and git."""

import json
import os
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from phasewatch.errors import PhasewatchError
from phasewatch.model.base import first_fault
from phasewatch.model.result import Commit
from phasewatch.model.upload import Placement
from phasewatch_runner import git


def place(
    measured: Commit | None,
    commit: str | None = None,
    parent: str | None = None,
    branch: str | None = None,
    pr: int | None = None,
    base: str | None = None,
) -> Placement:
    """A result may be uploaded long after it was measured, so its own commit comes before git's."""
    here, job = Path.cwd(), _github_job()
    sha = (
        _full(here, commit)
        or (measured and measured.sha)
        or job.get("commit")
        or git.resolve(here, "HEAD")
    )
    if not sha:
        raise PhasewatchError(
            "the result names no commit, and this is no git repository. Give it with --commit."
        )
    known = next((c for c in (measured, git.checked_out(here)) if c and c.sha == sha), None)
    known = known or git.describe(here, sha)
    if job.get("commit") != sha and job.get("pr_head") != sha:
        job = {}  # the job is about another commit
    parent = _full(here, parent) or (known.parent if known else None)
    pr = pr or job.get("pr")
    branch = branch or job.get("branch") or (known.branch if known else None)
    if pr and not base:
        # On GitHub's test merge the first parent is the true base; the event's may be stale.
        merged = job.get("pr") and job.get("pr_head") != sha
        base = (parent if merged else None) or job.get("base") or _fork_point(here, sha)
    try:
        return Placement(commit=sha, parent=parent, branch=branch, pr=pr, base=_full(here, base))
    except ValidationError as error:
        raise PhasewatchError(
            f"--{first_fault(error)}. Give a commit by its hash, or by a name that git knows here."
        ) from error


def _full(folder: Path, ref: str | None) -> str | None:
    return ref and (git.resolve(folder, ref) or ref)


def _fork_point(folder: Path, sha: str) -> str | None:
    forks = (
        git.ask(folder, "merge-base", sha, ref) for ref in ("origin/HEAD", "origin/main", "main")
    )
    return next((fork for fork in forks if fork and fork != sha), None)


def _github_job() -> dict[str, Any]:
    ref = os.environ.get("GITHUB_REF", "")
    job: dict[str, Any] = {"commit": os.environ.get("GITHUB_SHA")}
    if found := re.fullmatch(r"refs/pull/(\d+)/\w+|refs/heads/pull-request/(\d+)", ref):
        job |= {"pr": int(found[1] or found[2]), "branch": os.environ.get("GITHUB_HEAD_REF")}
        job |= {"pr_head": job["commit"]} if found[2] else {}
    elif ref.startswith("refs/heads/"):
        job["branch"] = ref.removeprefix("refs/heads/")
    try:
        request = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
        job |= {"pr_head": request["head"]["sha"], "base": request["base"]["sha"]}
        job |= {"pr": request["number"], "branch": request["head"]["ref"]}
    except (KeyError, OSError, TypeError, ValueError):
        pass  # no pull request's event
    return job
