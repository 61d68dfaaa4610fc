"""The comment and the check with no service, from the workflow's own token.

GitHub cannot lock a comment, so no job edits another's words. Each stores its part in a check run
of its own, writes the whole from all parts, and repeats that until they have not changed meanwhile.
Whichever job writes last has then seen them all.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from phasewatch.github import checks, pulls, sticky
from phasewatch.github.client import GitHub, GitHubError
from phasewatch.github.review import Review
from phasewatch.github.roster import FROM_CONTEXT, Roster
from phasewatch.model.upload import JobNote, UploadContext
from phasewatch.reports.markdown import Section
from phasewatch_runner.github import step
from phasewatch_runner.github.access import patiently
from phasewatch_runner.github.destination import Measurement
from phasewatch_runner.github.parts import JobPart

_PART = f"{checks.NAME} / "
_MOST_ROUNDS = 50


@dataclass(frozen=True)
class _View:
    parts: Sequence[Sequence[JobPart]]  # of this job's commit, by pull request; its own first
    head: str  # where the pull request is now
    parts_of_head: Sequence[JobPart]


class Direct:
    """The `Destination` that writes the comment and the check itself, with no service.

    Trouble with GitHub is a warning: the job's log and summary still have the verdict.
    """

    def __init__(self, github: GitHub | None) -> None:
        self._github = github
        self._warned: set[str] = set()

    def tell(self, note: JobNote, context: UploadContext) -> None:
        self._deliver(context, **dict(note))

    def report(self, measurement: Measurement, context: UploadContext) -> Section:
        assert measurement.comparison
        self._deliver(context, state="measured", comparison=measurement.comparison)
        return Section(measurement.comparison, step.run_page())

    def _deliver(self, context: UploadContext, **news: object) -> None:
        if context.is_history:
            return
        if not (github := self._github):
            self._warn("nothing was sent to GitHub, as the input `github-token` is empty.")
            return
        about = context.model_dump(include={"job", "quiet", "pr", *FROM_CONTEXT})
        own = JobPart.model_validate(about | news | {"at": time.time(), "link": step.run_page()})
        github = self._store(github, context.checked, own)
        try:
            patiently(lambda: self._publish(github, context, own))
        except GitHubError as error:
            remedy = "Run the job again." if error.may_pass else "It needs `pull-requests: write`."
            self._warn(f"no comment was posted: {error}. {remedy}")

    def _store(self, github: GitHub, sha: str, own: JobPart) -> GitHub:
        """With its App, as GitHub's answer names it."""
        check = _review(sha, [own.model_copy(update={"expect": None})]).check()
        check = replace(check, annotations=())  # the whole check has them
        name, text = _PART + own.job, own.packed()
        try:
            run = patiently(lambda: checks.put_run(github, sha, _of_this_run(check), name, text))
        except GitHubError as error:
            self._warn(
                f"no check run was made: {error}. Without `checks: write`, the jobs of a matrix "
                "overwrite each other's comment."
            )
            return github
        return replace(github, app_id=run["app"]["id"])

    def _publish(self, github: GitHub, context: UploadContext, own: JobPart) -> None:
        written = None
        for _ in range(_MOST_ROUNDS):
            if (view := _view(github, context, own)) == written:
                return
            try:
                if context.pr and any(part.state != "started" for part in view.parts_of_head):
                    review = _review(view.head, view.parts_of_head)
                    start = review.starts_comment(any(part.quiet for part in view.parts_of_head))
                    sticky.put(github, context.pr, review.comment(), start=start)
            finally:
                self._check(github, context.checked, view.parts)
            written = view

    def _check(self, github: GitHub, sha: str, parts: Sequence[Sequence[JobPart]]) -> None:
        """A commit has one check, however many pull requests propose it."""
        check = _of_this_run(checks.gravest([_review(sha, each).check() for each in parts]))
        try:
            patiently(lambda: checks.put(github, sha, check))
        except GitHubError as error:
            if github.app_id:  # otherwise `_store` has said why
                self._warn(f"the check was not set: {error}. Run the job again.")

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            step.annotate("warning", message)


def _view(github: GitHub, context: UploadContext, own: JobPart) -> _View:
    sha, pr = context.checked, context.pr
    stored = [*_stored(github, sha), own]
    others = sorted({part.pr for part in stored if part.pr and part.pr != pr})
    twins = [other for other in others if pulls.get(github, other).is_open_at(sha)]
    head = (pulls.get(github, pr).head if pr else None) or sha
    of_head = _standing(stored if head == sha else _stored(github, head), pr)
    return _View([_standing(stored, each) for each in (pr, *twins)], head, of_head)


def _stored(github: GitHub, sha: str) -> list[JobPart]:
    """In the order of their check runs. Only our own App's are believed."""
    runs = sorted(checks.runs(github, sha), key=lambda run: run["id"]) if github.app_id else []
    # A job of a reusable workflow can have such a name too, but holds no part.
    named = (run for run in runs if run["name"].startswith(_PART))
    texts = (text for run in named if (text := run["output"].get("text")))
    return list(filter(None, map(JobPart.unpacked, texts)))


def _standing(parts: Sequence[JobPart], pr: int | None) -> list[JobPart]:
    """Each job's last part of its latest workflow run: an earlier may have had an older base."""
    own = (part for part in parts if part.pr in (pr, None))
    last = {part.job: part for part in sorted(own, key=lambda part: part.run or 0)}
    return sorted(last.values(), key=lambda part: part.at)


def _of_this_run(check: checks.Check) -> checks.Check:
    occasion = os.environ.get("GITHUB_RUN_ID", "")
    return replace(check, link=check.link or step.run_page(), occasion=occasion)


def _review(sha: str, parts: Sequence[JobPart]) -> Review:
    sections = [Section(part.comparison, part.link) for part in parts if part.comparison]
    return Review(sha, sections, Roster.of(parts), repository=step.repository_page())
