"""What a CI system tells a job about the commit that it builds."""

import os

from phasewatch_runner.ci import buildkite, gitlab
from phasewatch_runner.github.event import Event


def current_event() -> Event:
    """Why this job runs, by GitHub Actions, Buildkite or GitLab CI. Outside CI, it is empty."""
    if not os.environ.get("GITHUB_ACTIONS"):
        if os.environ.get("BUILDKITE") or os.environ.get("BUILDKITE_COMMIT"):
            return buildkite.event()
        if os.environ.get("GITLAB_CI") or os.environ.get("CI_COMMIT_SHA"):
            return gitlab.event()
    return Event.from_environment()
