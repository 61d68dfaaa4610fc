"""The queue's work for GitHub. Each task sends the present state, so repeating it is harmless."""

from dataclasses import replace

from sqlalchemy.orm import Session

from phasewatch.github import checks, pulls, sticky
from phasewatch.github.acceptance import Slowdowns
from phasewatch_service.github import accepting, outbox, pushes
from phasewatch_service.github.credentials import Credentials
from phasewatch_service.github.pushes import Push
from phasewatch_service.github.tables import Comment, StoredAcceptance
from phasewatch_service.projects import registry
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.packing import pack
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks import queue
from phasewatch_service.tasks.workers import Handler

_OVERDUE = "overdue"
TASKS = (outbox.TASK, outbox.CHECK, accepting.TASK)  # those that speak to GitHub


class Delivery:
    """The task handlers for comments, checks and accept commands.

    They do nothing without credentials, and hold no database connection while GitHub answers.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings, self._credentials = settings, Credentials(settings)

    @property
    def handlers(self) -> dict[str, Handler]:
        handlers: dict[str, Handler] = {
            outbox.TASK: self._comment_then_checks,
            outbox.CHECK: self._check,
            accepting.TASK: self._accept,
            _OVERDUE: _give_up,
        }
        return handlers if self._settings.reaches_github else dict.fromkeys(handlers, _drop)

    def _comment_then_checks(self, db: Session, project: Project, key: str) -> None:
        db.commit()
        try:
            self._comment(db, project, int(key))
        finally:
            db.rollback()
            outbox.queue_checks(db, project, int(key))

    def _comment(self, db: Session, project: Project, pr: int) -> None:
        with self._credentials.client(project.name, f"comment on pull request {pr}") as github:
            pull = pulls.get(github, pr)
            push = pushes.newest(db, project, pr, pull.head)
            if not push or not push.is_worth_showing(pull.head):
                return
            review = push.review(db, self._settings, pull.base_branch)
            known = db.get(Comment, (project.id, pr))
            db.commit()
            start = review.starts_comment(push.is_quiet)
            sent = sticky.put(
                github, pr, review.comment(), known.github_id if known else None, start
            )
        if sent:
            shown = pack(Slowdowns(review.slowdowns))
            db.merge(Comment(project_id=project.id, pr=pr, github_id=sent, slowdowns=shown))
            db.commit()

    def _check(self, db: Session, project: Project, key: str) -> None:
        if not (push := _push(db, project, key)).jobs:
            return
        if push.roster().awaited:
            _remind(db, push)
        # A commit has one check, however many pull requests propose it.
        twins = push.twins(db)
        db.commit()
        with self._credentials.client(project.name, "set checks or commit statuses") as github:
            own = pulls.get(github, push.pr) if push.pr else pulls.Pull()
            asked = [(twin, pulls.get(github, twin.pr)) for twin in twins]
            shown = [self._check_of(db, push, own)] + [
                _in_twin(twin, self._check_of(db, twin, pull))
                for twin, pull in asked
                if pull.is_open_at(push.head)
            ]
            db.commit()
            checks.put(github, push.head, checks.gravest(shown))

    def _check_of(self, db: Session, push: Push, pull: pulls.Pull) -> checks.Check:
        return push.review(db, self._settings, pull.base_branch).check()

    def _accept(self, db: Session, project: Project, key: str) -> None:
        asked = db.get(StoredAcceptance, int(key))
        db.commit()
        if not asked or asked.allowed is not None:
            return
        with self._credentials.client(project.name, "read the collaborators") as github:
            allowed = bool(asked.reason) and pulls.may_write(github, asked.login)
            at = pulls.get(github, asked.pr).head
        registry.lock(db, project)
        asked.allowed, asked.slowdowns = allowed, asked.slowdowns if allowed else None
        if push := pushes.newest(db, project, asked.pr, at):
            outbox.out_of_date(db, project, push.pr, push.head)


def _push(db: Session, project: Project, key: str) -> Push:
    pr, head = key.split()
    return Push.load(db, project, int(pr), head)


def _in_twin(twin: Push, check: checks.Check) -> checks.Check:
    return replace(check, title=f"In #{twin.pr}: {check.title}")


def _remind(db: Session, push: Push) -> None:
    delay_s = (push.deadline - now()).total_seconds()
    queue.enqueue(db, push.project.id, _OVERDUE, outbox.check_key(push.pr, push.head), delay_s)


def _give_up(db: Session, project: Project, key: str) -> None:
    registry.lock(db, project)
    if not (push := _push(db, project, key)).jobs:
        return
    roster = push.roster()
    if roster.awaited:  # there has been news since
        _remind(db, push)
    elif roster.lost:
        outbox.out_of_date(db, project, push.pr, push.head)


def _drop(db: Session, project: Project, key: str) -> None:
    """Without credentials there is no one to tell."""
