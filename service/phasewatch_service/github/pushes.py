"""What is known of one pushed commit: its jobs, their results, and what has been accepted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.github.client import site_of
from phasewatch.github.review import Retargeted, Review
from phasewatch.github.roster import FROM_CONTEXT, JobReport, Roster
from phasewatch.model.upload import DEFAULT_WAIT_S, UploadContext
from phasewatch.reports.markdown import Section
from phasewatch_service.github import accepting, outbox
from phasewatch_service.github.tables import NO_PR, StoredJob
from phasewatch_service.results import comparisons
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.tables import Project, StoredResult


@dataclass(frozen=True)
class Push:
    """One pushed commit and the CI jobs heard of for it. `pr` is `NO_PR` outside a pull request."""

    project: Project
    pr: int
    head: str
    jobs: Sequence[StoredJob]  # the one last heard of comes last

    @classmethod
    def load(cls, db: Session, project: Project, pr: int, head: str) -> "Push":
        jobs = select(StoredJob).filter_by(project_id=project.id, pr=pr, head_sha=head)
        return cls(
            project, pr, head, db.scalars(jobs.order_by(StoredJob.heard_at, StoredJob.id)).all()
        )

    def twins(self, db: Session) -> list["Push"]:
        """The same commit in other pull requests, as for a second base branch."""
        jobs = select(StoredJob.pr).filter_by(project_id=self.project.id, head_sha=self.head)
        others = db.scalars(jobs.where(StoredJob.pr.not_in([self.pr, NO_PR])).distinct())
        return [Push.load(db, self.project, pr, self.head) for pr in sorted(others)]

    @property
    def _contexts(self) -> list[UploadContext]:
        return [
            UploadContext.model_validate({"commit": self.head} | job.placement) for job in self.jobs
        ]

    @property
    def is_quiet(self) -> bool:
        return any(context.quiet for context in self._contexts)

    @property
    def deadline(self) -> datetime:
        waits = [context.wait_s for context in self._contexts if context.wait_s]
        return self.jobs[-1].heard_at + timedelta(seconds=max(waits, default=DEFAULT_WAIT_S))

    def is_worth_showing(self, at: str | None) -> bool:
        """Whether this push may replace the comment, with the pull request now at commit `at`.

        With no result it may not, if its jobs are still running or a later push has overtaken it.
        """
        states = {job.state for job in self.jobs}
        overtaken = at and not at.startswith(self.head)
        running = states == {"started"} and now() < self.deadline
        return "measured" in states or not (overtaken or running)

    def roster(self) -> Roster:
        reports = [
            JobReport.model_validate(
                {"job": job.name, "state": job.state, "message": job.message}
                | said.model_dump(include=FROM_CONTEXT)
            )
            for job, said in zip(self.jobs, self._contexts, strict=True)
        ]
        return Roster.of(reports, overdue=now() >= self.deadline)

    def sections(self, db: Session, settings: ServiceSettings) -> list[Section]:
        """The comparisons for the comment: the last of each named job, and the rest by testbed."""
        rows = select(StoredResult.id, StoredResult.placement).where(
            StoredResult.project_id == self.project.id,
            StoredResult.pr == self.pr
            if self.pr
            else StoredResult.pr.is_(None) & StoredResult.trial,
            (StoredResult.head_sha == self.head)
            | (StoredResult.head_sha.is_(None) & (StoredResult.commit_sha == self.head)),
        )
        named = {job.result_id for job in self.jobs if job.result_id and "job" in job.placement}
        own = (row for row in db.execute(rows) if outbox.is_on_github(row.placement))
        others = {row.id for row in own if "job" not in (row.placement or {})}
        others |= {job.result_id for job in self.jobs if job.result_id}
        return [
            section
            for ids in (sorted(others - named), *([each] for each in sorted(named)))
            for section in comparisons.latest_sections(db, self.project, ids, settings.public_url)
        ]

    def review(self, db: Session, settings: ServiceSettings, base_branch: str | None) -> Review:
        """The comment and the check. `base_branch` is the pull request's present one, if known."""
        accepted = accepting.granted(db, self.project, self.pr or self._queued_pr())
        takes_commands = bool(self.pr and settings.github_webhook_secret)
        sections = self.sections(db, settings)
        refused = accepting.last_refused(db, self.project, self.pr)
        site = f"{site_of(settings.github_api_url)}/{self.project.name}"
        roster, moved = self.roster(), self._retargeted(base_branch)
        return Review(self.head, sections, roster, accepted, takes_commands, refused, site, moved)

    def _retargeted(self, new: str | None) -> Retargeted | None:
        measured = filter(None, (context.base_branch for context in self._contexts))
        old = next((branch for branch in measured if branch != new), None)
        return Retargeted(old, new) if old and new else None

    def _queued_pr(self) -> int:
        branch = self._contexts[-1].branch or ""
        found = re.fullmatch(r"gh-readonly-queue/.+/pr-(\d{1,9})-\w+", branch)
        return int(found[1]) if found else NO_PR


def newest(db: Session, project: Project, pr: int, at: str | None) -> Push | None:
    """The push that the comment should show, or None if no job has been heard of.

    That is the commit `at`, GitHub's head; else that of the latest CI run; or, without run ids, the
    one first heard of last, so that a late job of an older push does not take the comment back.
    """
    jobs = select(StoredJob.head_sha, StoredJob.placement).filter_by(project_id=project.id, pr=pr)
    runs: dict[str, int] = {}
    for head, context in db.execute(jobs.order_by(StoredJob.id)):
        runs[head] = max(runs.get(head, 0), context.get("run", 0))
    heads = sorted(runs, key=runs.__getitem__) if all(runs.values()) else list(runs)
    heads = [head for head in heads if at and at.startswith(head)] or heads
    return Push.load(db, project, pr, heads[-1]) if heads else None
