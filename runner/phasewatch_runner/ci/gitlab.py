"""GitLab CI: its own merge requests, and the pull requests of a GitHub repository."""

from dataclasses import replace

from phasewatch_runner.ci.variables import number, text
from phasewatch_runner.github.event import Event, title_of


def event() -> Event:
    """The push, merge request or GitHub pull request that the CI_* variables describe."""
    tag = text("CI_COMMIT_TAG")
    push = Event(
        name="push",
        commit=text("CI_COMMIT_SHA"),
        branch=f"tags/{tag}" if tag else text("CI_COMMIT_BRANCH") or text("CI_COMMIT_REF_NAME"),
        run=number("CI_PIPELINE_ID"),
        may_fetch=True,
    )
    if pr := number("CI_EXTERNAL_PULL_REQUEST_IID"):
        return _pull_request(push, pr)
    if pr := number("CI_MERGE_REQUEST_IID"):
        return _merge_request(push, pr)
    return push


def _pull_request(push: Event, pr: int) -> Event:
    def said(name: str) -> str | None:
        return text(f"CI_EXTERNAL_PULL_REQUEST_{name}")

    fork = said("SOURCE_REPOSITORY") not in (None, said("TARGET_REPOSITORY"))
    return replace(
        push,
        name="pull_request",
        pr=pr,
        head=push.commit,
        branch=said("SOURCE_BRANCH_NAME") or push.branch,
        base=said("TARGET_BRANCH_SHA"),
        base_branch=said("TARGET_BRANCH_NAME"),
        fork=fork,
        trial=fork,
    )


def _merge_request(push: Event, pr: int) -> Event:
    def said(name: str) -> str | None:
        return text(f"CI_MERGE_REQUEST_{name}")

    fork = said("SOURCE_PROJECT_ID") not in (None, said("PROJECT_ID"))
    return replace(
        push,
        name="pull_request",
        pr=pr,
        on_github=False,
        # Only a merged-results pipeline names it, whose own commit is a test merge.
        head=said("SOURCE_BRANCH_SHA") or push.commit,
        branch=said("SOURCE_BRANCH_NAME") or push.branch,
        base=said("TARGET_BRANCH_SHA"),
        fork_point=said("DIFF_BASE_SHA"),
        base_branch=said("TARGET_BRANCH_NAME"),
        title=title_of({"title": said("TITLE")}),
        fork=fork,
        trial=fork or said("EVENT_TYPE") == "merge_train",
    )
