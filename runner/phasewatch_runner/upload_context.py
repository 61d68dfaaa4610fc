"""Where a result belongs: from flags, or else the result itself, the CI job and git."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from phasewatch.errors import PhasewatchError
from phasewatch.github.client import GitHub, GitHubError
from phasewatch.model.base import first_fault
from phasewatch.model.result import Commit
from phasewatch.model.upload import UploadContext
from phasewatch_runner import ancestry, branches, ci, git
from phasewatch_runner.github.access import connected
from phasewatch_runner.github.event import Event

_OPTIONS = {"wait_s": "wait"}
_COMMITS = ("commit", "parent", "base", "head")


def find_context(
    measured: Commit | None,
    commit: str | None = None,
    parent: str | None = None,
    branch: str | None = None,
    pr: int | None = None,
    base: str | None = None,
    **given: object,
) -> UploadContext:
    """Where a result belongs: by the arguments, or else `measured`, the CI job, and then git.

    `given` has more fields, of which false ones are ignored. It may fetch, and ask GitHub.
    `measured` outranks git, since a result may be uploaded long after it was measured.
    """
    here, event = Path.cwd(), ci.current_event()
    sha = (
        _full(here, commit)
        or (measured and measured.sha)
        or event.commit
        or git.resolve(here, "HEAD")
    )
    if not sha:
        git.require_trust(here)
        raise PhasewatchError(
            "the result names no commit, and this is no git repository. Give it with --commit."
        )
    known = next((c for c in (measured, git.checked_out(here)) if c and c.sha == sha), None)
    known = known or git.describe(here, sha)
    parent = _full(here, parent) or (known.parent if known else None)
    unsure = event.may_run_a_pull_request
    # Another number than the event's can only be meant for GitHub.
    on_github = event.on_github or pr not in (None, event.pr)
    if not _is_about(event, here, sha):
        event = Event(run=event.run, trial=event.fork)
    # Where the event does not say whose code was measured, only --branch makes it history.
    trial = event.trial or (unsure and not (event.pr or pr or branch))
    with connected() as github:
        event = _checked_copy(event, github) if event.copied and github else event
        is_test_merge = event.pr and event.head != sha
        pr = pr or event.pr
        if not base and (pr or event.copied):
            # On GitHub's test merge the first parent is the true base; the event's may be stale.
            base = (parent if is_test_merge else None) or _fork_point(here, github, event, sha)
        own_branch = known.branch if known else None
        if branch or pr or base or trial:
            branch = branch or event.branch or own_branch
        else:
            branch, base, trial = _in_history(here, event, sha, own_branch)
        found = {
            "commit": sha,
            "parent": parent,
            "branch": branch,
            "pr": pr,
            "base": _full(here, base) or event.base,
            "head": event.head if is_test_merge else None,
            "base_branch": event.base_branch,
            "title": event.title,
            "trial": trial,
            "run": event.run,
            "on_github": on_github,
        }
        context = _valid(found | {name: value for name, value in given.items() if value})
        line = [a for start in context.lineage for a in ancestry.ancestors(here, github, start)]
    return context.model_copy(update={"ancestors": line})


def _valid(fields: dict[str, object]) -> UploadContext:
    try:
        return UploadContext.model_validate(fields)
    except ValidationError as error:
        field, _, fault = first_fault(error).partition(":")
        remedy = " Give a commit by its hash, or by a name that git knows here."
        raise PhasewatchError(
            f"--{_OPTIONS.get(field, field)}:{fault}.{remedy if field in _COMMITS else ''}"
        ) from error


def _full(folder: Path, ref: str | None) -> str | None:
    return ref and (git.resolve(folder, ref) or ref)


def _is_about(event: Event, folder: Path, sha: str) -> bool:
    if sha == event.commit and event.name != "pull_request_target":  # whose commit is the base's
        return True
    return event.head in (sha, *git.parents(folder, sha)[1:])


def _checked_copy(event: Event, github: GitHub) -> Event:
    """A bot's branch speaks for its pull request only while both are at the same commit."""
    try:
        request = github.get(f"pulls/{event.pr}")
    except GitHubError:
        return event
    pr = event.pr if request["head"]["sha"] == event.commit else None
    return replace(event, pr=pr, base_branch=request["base"]["ref"])


def _fork_point(folder: Path, github: GitHub | None, event: Event, sha: str) -> str | None:
    if github and event.base_branch:
        with suppress(GitHubError):
            return ancestry.merge_base(github, event.base_branch, sha)
    if event.fork_point:
        return event.fork_point
    if not event.base_branch:
        return _left_at(folder, sha, branches.USUAL)
    if event.may_fetch:
        branches.fetch_to_fork_point(folder, sha, event.base_branch)
    return _left_at(folder, sha, [f"origin/{event.base_branch}", event.base])


def _left_at(folder: Path, sha: str, refs: Iterable[str | None]) -> str | None:
    forks = (branches.fork_point(folder, sha, ref) for ref in refs if ref)
    return next((fork for fork in forks if fork and fork != sha), None)


def _in_history(
    folder: Path, event: Event, sha: str, own_branch: str | None
) -> tuple[str | None, str | None, bool]:
    """The branch, the base, and whether it is a trial, for a commit of no pull request.

    The service takes a commit that has none of the three for the baseline branch's newest.
    """
    if event.branch and event.branch_is_unsure:
        branches.fetch_to_fork_point(folder, sha, event.branch)
        if base := _left_at(folder, sha, [f"origin/{event.branch}"]):
            return None, base, False
    if (branch := event.branch or own_branch) or not branches.is_off_the_usual_branch(folder, sha):
        return branch, None, False
    if branch := branches.only_branch_of(folder, sha):
        return branch, None, False
    base = _left_at(folder, sha, branches.USUAL)
    return None, base, not base
