"""Reporting a fork's results from a trusted workflow. Where they belong is asked of GitHub."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.github.client import GitHub, GitHubError
from phasewatch.model.base import MAX_LABEL, MAX_NAME
from phasewatch.model.policy import Policy
from phasewatch.model.result import Commit, Result
from phasewatch.model.upload import UNTIL_CLOSED, JobNote, UploadContext
from phasewatch.reports.markdown import Section
from phasewatch.verdicts import with_own_base
from phasewatch_runner import ancestry
from phasewatch_runner.github import artifact, step
from phasewatch_runner.github.access import patiently
from phasewatch_runner.github.destination import Destination, Measurement, Say
from phasewatch_runner.github.event import title_of

_MOST_JOBS = 256  # of a matrix


@dataclass(frozen=True)
class Relay:
    """Passes the artifacts of a fork's finished workflow run on to `destination`.

    It checks with GitHub which pull request and commit they belong to, and trusts only `policy`.
    """

    github: GitHub
    destination: Destination
    policy: Policy  # the default branch's
    say: Say

    def report(self, run_id: int, workflow: str, quiet: bool) -> list[Section]:
        run = patiently(lambda: self.github.get(f"actions/runs/{run_id}"))
        if not (request := patiently(lambda: self._pull_request(run, workflow))):
            return []
        # GitHub calls such a run completed. Once approved, it runs and completes again.
        if run["conclusion"] in (None, "action_required"):
            self.say("that run awaits approval or runs again, so there is nothing to report yet")
            return []
        head, base_branch = run["head_sha"], request["base"]["ref"]
        context = UploadContext(
            commit=head,
            pr=request["number"],
            branch=words.clip(run["head_branch"], MAX_LABEL),
            base_branch=base_branch,
            title=title_of(request),
            trial=True,
            job=closer(Path(workflow).name),
            run=run_id,
            workflow=Path(workflow).name,
            expect=UNTIL_CLOSED,
            quiet=quiet,
        )
        listed = patiently(lambda: list(islice(self._artifacts(run_id), _MOST_JOBS)))
        passed = [self._pass_on(each, context) for each in listed]
        # The closing note carries it, so that what a fork expects cannot end the wait sooner.
        expected = {expect for _, expect in passed if expect} - {UNTIL_CLOSED}
        closed = context.model_copy(update={"expect": max(expected, key=len, default=UNTIL_CLOSED)})
        self.destination.tell(closing(run["conclusion"]), closed)
        return [section for section, _ in passed if section]

    def _pull_request(self, run: dict[str, Any], workflow: str) -> dict[str, Any] | None:
        """A fork's run names none, and its artifact may name any."""
        source = run["head_repository"]
        if run["event"] != "pull_request" or not source or source["id"] == run["repository"]["id"]:
            self.say("that run was not for a fork's pull request, so there is nothing to report")
            return None
        if (path := run["path"].partition("@")[0]) != f".github/workflows/{Path(workflow).name}":
            raise PhasewatchError(f"that run is of {path}, and `from-workflow` is {workflow}.")
        query = urlencode({"head": f"{source['owner']['login']}:{run['head_branch']}"})
        for request in self.github.pages(f"pulls?{query}"):
            head = request["head"]
            if head["sha"] == run["head_sha"] and (head["repo"] or {}).get("id") == source["id"]:
                return request
        self.say("no open pull request is at that run's commit, so there is nothing to report")
        return None

    def _artifacts(self, run_id: int) -> Iterator[dict[str, Any]]:
        listed = self.github.pages(f"actions/runs/{run_id}/artifacts", "artifacts")
        return (each for each in listed if each["name"].startswith(artifact.RESULTS))

    def _pass_on(
        self, listed: dict[str, Any], context: UploadContext
    ) -> tuple[Section | None, str | None]:
        """Reports an artifact. Gives its comparison, and the jobs that its own expects."""
        job, expect = words.clip(listed["name"], MAX_LABEL), None
        try:
            note, head = artifact.read(patiently(lambda: self._download(listed)))
            job, expect = note.job, note.expect
            if head:
                placed = patiently(lambda: self._placed(head.commit, context))
                placed = placed.model_copy(update={"job": job})
                return self.destination.report(self._judged(head, placed), placed), expect
            state = "skipped" if note.state == "skipped" else "failed"
            said = JobNote.model_validate({"state": state, "message": note.message})
        except PhasewatchError as error:
            message = words.printable(f"Its artifact could not be reported: {error}")
            step.annotate("warning", f"{job}: {message}")
            said = JobNote(state="failed", message=words.clip(message, MAX_NAME))
        self.destination.tell(said, context.model_copy(update={"job": job}))
        return None, expect

    def _download(self, listed: dict[str, Any]) -> bytes:
        too_large = PhasewatchError(
            f"it is over the limit of {words.size(artifact.MAX_ZIP_BYTES)}."
        )
        if listed["size_in_bytes"] > artifact.MAX_ZIP_BYTES:
            raise too_large
        url, content = self.github.location(f"actions/artifacts/{listed['id']}/zip"), bytearray()
        try:
            with httpx.stream("GET", url, timeout=60, follow_redirects=True) as response:
                for block in response.raise_for_status().iter_bytes():
                    content += block
                    if len(content) > artifact.MAX_ZIP_BYTES:
                        raise too_large
        except httpx.HTTPError as error:
            raise GitHubError(f"its download failed ({type(error).__name__}).") from error
        return bytes(content)

    def _placed(self, claimed: Commit | None, context: UploadContext) -> UploadContext:
        """The commit must be the run's, or a merge of it into a commit of the base branch."""
        assert context.base_branch
        head = context.commit
        sha = claimed.sha if claimed else head
        [commit] = self.github.get(f"commits?sha={quote(sha)}&per_page=1")
        parents = [parent["sha"] for parent in commit["parents"]]
        base = ancestry.merge_base(self.github, context.base_branch, sha)
        if sha != head and parents != [base, head]:
            raise PhasewatchError(
                f"it is of {words.commit(sha)}, which is not this pull request's."
            )
        found = {"commit": sha, "parent": parents[0], "head": head if sha != head else None}
        line = ancestry.ancestors(Path.cwd(), self.github, base)
        return context.model_copy(update=found | {"base": base, "ancestors": line})

    def _judged(self, head: Result, context: UploadContext) -> Measurement:
        """By our policy, whatever the artifact says that of its base is."""
        assert context.base
        trusted = {"policy": self.policy, "commit": Commit(sha=context.base)}
        against = head.against and head.against.model_copy(update=trusted)
        head = head.model_copy(update={"against": against})
        return Measurement(head, with_own_base(head))


def closer(job: str) -> str:
    """The name of a step that closes the set. Under the job's own, it would replace its result."""
    return words.clip_uniquely(f"{job}, closing", MAX_LABEL)


def closing(result: str) -> JobNote:
    """The note that closes a set of jobs, from how GitHub says that they ended.

    Anything but "success" or "skipped" closes it as a failure.
    """
    if result == "success":
        return JobNote(state="closed")
    if result == "skipped":
        return JobNote(state="closed", message="GitHub skipped the jobs that measure.")
    message = f"The jobs that measure ended in the state {result}. See their logs."
    return JobNote(state="closed_on_failure", message=message)
