"""What is new in a project. No query reads more for a longer history."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Comparison, Kind, Verdict
from phasewatch.github import acceptance
from phasewatch.github.acceptance import Acceptance
from phasewatch.reports import headlines, markdown, phrases
from phasewatch.reports.markdown import Section
from phasewatch_service.github import accepting
from phasewatch_service.history import branches
from phasewatch_service.history.tables import BranchPosition, Summary, TrackedCase
from phasewatch_service.results import catalogue, comparisons
from phasewatch_service.results.catalogue import Upload
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult

COMMITS = 100
_SPARE = 5  # commits, in place of those whose results are excluded

# Their rows are sorted here: asked for the order of ids, SQLite would walk through all results.
_UPLOADS = select(StoredResult, StoredComparison).join(StoredComparison)
_GRAVITY = [Verdict.FAILED, Verdict.REGRESSION, "accepted", *Verdict]


class Word(NamedTuple):
    """An upload with its verdict and headline after acceptances, exclusions and later uploads."""

    upload: Upload
    verdict: str  # or "accepted"
    headline: str


class Totals(NamedTuple):
    """A case's total time, in nanoseconds, at each recent commit that measured it."""

    case: TrackedCase
    values: list[tuple[int, float]]  # each with its commit's position, oldest first


class Stretch:
    """The baseline branch's last `COMMITS` measured commits, however far apart they lie."""

    def __init__(self, db: Session, project: Project) -> None:
        measured = exists().where(
            StoredResult.project_id == project.id, StoredResult.commit_sha == BranchPosition.sha
        )
        rows = (
            select(BranchPosition.sha, BranchPosition.position)
            .order_by(BranchPosition.position.desc())
            .limit(COMMITS)
        )
        rows = rows.where(branches.on(project.id, project.baseline_branch), measured)
        self.position = {row.sha: row.position for row in db.execute(rows)}  # the newest first
        self.count, known = len(self.position), self.position.values()
        self.places = range(min(known, default=0), max(known, default=-1) + 1)


def totals(db: Session, cases: Sequence[TrackedCase], stretch: Stretch) -> list[Totals]:
    """Each case's totals along the stretch, from each commit's last job that is not excluded.

    A job with uncommitted changes counts only where the commit has no other.
    """
    rows = select(Summary.case_id, Summary.commit_sha, Summary.total_ns).where(
        Summary.case_id.in_([case.id for case in cases]),
        Summary.commit_sha.in_(stretch.position),
        ~Summary.excluded,
    )
    found: dict[int, dict[int, float]] = defaultdict(dict)
    for case_id, sha, ns in db.execute(rows.order_by(Summary.dirty.desc(), Summary.result_id)):
        if ns is not None:
            found[case_id][stretch.position[sha]] = ns
    return [Totals(case, sorted(found[case.id].items())) for case in cases]


def commits(db: Session, project: Project, stretch: Stretch, count: int) -> list[Word]:
    """The worst verdict of each of the last `count` measured commits, newest first."""
    shas = list(stretch.position)[: count + _SPARE]
    rows = _UPLOADS.where(StoredResult.project_id == project.id, StoredResult.commit_sha.in_(shas))
    by_commit = defaultdict(list)
    for result, comparison in sorted(db.execute(rows), key=lambda row: row[0].id):
        if not (result.pr or result.trial or result.excluded):
            by_commit[result.commit_sha].append(catalogue.described(result, comparison))
    measured = [sha for sha in shas if sha in by_commit][:count]
    return [_gravest(db, by_commit[sha]) for sha in measured]


def pull_requests(db: Session, project: Project, count: int) -> list[Word]:
    """The worst verdict at the newest commit of each of the last `count` pull requests."""
    own = StoredResult.project_id == project.id
    numbers = select(StoredResult.pr).where(own, StoredResult.pr > 0).group_by(StoredResult.pr)
    latest = db.scalars(numbers.order_by(func.max(StoredResult.id).desc()).limit(count)).all()
    rows = _UPLOADS.where(own, StoredResult.pr.in_(latest))
    by_pr: dict[int | None, list[Upload]] = defaultdict(list)
    for row in sorted(db.execute(rows), key=lambda row: -row[0].id):
        later = by_pr[row[0].pr]
        if not later or later[0].commit == row[0].commit_sha:
            later.insert(0, catalogue.described(*row))
    return [_gravest(db, by_pr[pr], accepting.granted(db, project, pr)) for pr in latest if pr]


def _gravest(db: Session, uploads: Sequence[Upload], accepted: Sequence[Acceptance] = ()) -> Word:
    """Of one commit's uploads. Their comparisons are opened only if the headlines may not hold."""
    said = [Word(upload, upload.verdict, upload.headline) for upload in uploads]
    excluded = {upload.id: upload.excluded for upload in uploads if upload.excluded}
    if accepted or excluded or len({upload.testbed for upload in uploads}) < len(uploads):
        by_id = {upload.id: upload for upload in uploads}
        rows = select(StoredComparison.result_id, StoredComparison.content)
        rows = rows.where(StoredComparison.result_id.in_(by_id))
        opened = {each: unpack(Comparison, content) for each, content in db.execute(rows)}
        standing = comparisons.last_words(opened, excluded)
        said = [_word(by_id[each], rest, accepted) for each, rest in standing.items()]
    return min(reversed(said), key=lambda word: _GRAVITY.index(word.verdict))


def _word(upload: Upload, comparison: Comparison, accepted: Sequence[Acceptance]) -> Word:
    marked, _ = acceptance.apply(accepted, [Section(comparison)])
    slower = markdown.rows(marked, Kind.REGRESSION)
    if comparison.verdict == Verdict.REGRESSION and all(entry.accepted for entry in slower):
        gist = phrases.gist([entry.finding for entry in slower])
        return Word(upload, "accepted", f"Regression accepted: {gist}")
    if upload.excluded:
        return Word(upload, comparison.verdict, f"Excluded: {upload.excluded}")
    return Word(upload, comparison.verdict, headlines.headline([comparison]))
