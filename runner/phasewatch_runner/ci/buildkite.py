"""Buildkite."""

import re
from dataclasses import replace
from pathlib import Path

from phasewatch_runner import git
from phasewatch_runner.ci.variables import number, text
from phasewatch_runner.github.event import Event


def event() -> Event:
    """The push, pull request or merge queue entry that the BUILDKITE_* variables describe."""
    # It may be a name, such as HEAD.
    named, tag = text("BUILDKITE_COMMIT") or "HEAD", text("BUILDKITE_TAG")
    push = Event(
        name="push",
        commit=git.resolve(Path.cwd(), named) or (None if named == "HEAD" else named),
        branch=f"tags/{tag}" if tag else text("BUILDKITE_BRANCH"),
        # Whoever starts a build by hand can pair any commit with any branch.
        branch_is_unsure=not tag and text("BUILDKITE_SOURCE") not in (None, "webhook", "schedule"),
        run=number("BUILDKITE_BUILD_NUMBER"),
        on_github=(text("BUILDKITE_PIPELINE_PROVIDER") or "github").startswith("github"),
        may_fetch=True,
    )
    if base := text("BUILDKITE_MERGE_QUEUE_BASE_COMMIT"):
        base_branch = text("BUILDKITE_MERGE_QUEUE_BASE_BRANCH")
        return replace(push, name="merge_group", base=base, base_branch=base_branch, trial=True)
    if not (pr := number("BUILDKITE_PULL_REQUEST")):
        return push
    commit = head = push.commit
    if text("BUILDKITE_PULL_REQUEST_USING_MERGE_REFSPEC") == "true":
        commit, head = _test_merge(push.commit)
    source, own = text("BUILDKITE_PULL_REQUEST_REPO"), text("BUILDKITE_REPO")
    fork = bool(source and own and _owner_and_name(source) != _owner_and_name(own))
    return replace(
        push,
        name="pull_request",
        commit=commit,
        pr=pr,
        head=head,
        base_branch=text("BUILDKITE_PULL_REQUEST_BASE_BRANCH"),
        fork=fork,
        trial=fork,
    )


def _test_merge(named: str | None) -> tuple[str | None, str | None]:
    """The merge that is checked out, and the pull request's own commit. Either may be `named`."""
    merge, parents = git.resolve(Path.cwd(), "HEAD"), git.parents(Path.cwd(), "HEAD")
    return (merge, parents[1]) if len(parents) == 2 else (named, named)


def _owner_and_name(address: str) -> list[str]:
    """The same for a repository's git, ssh and https addresses."""
    return re.split("[:/]", address.lower().rstrip("/").removesuffix(".git"))[-2:]
