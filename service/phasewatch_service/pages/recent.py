"""What is new in a project. No query reads more for a longer history."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Comparison, Verdict
from phasewatch.reports import phrases
from phasewatch_service.history import branches
from phasewatch_service.history.tables import Place, Summary, TrackedCase
from phasewatch_service.results import catalogue
from phasewatch_service.results.catalogue import Upload
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult

COMMITS = 100

# Their rows are sorted here: asked for the order of ids, SQLite would walk through all results.
_UPLOADS = select(StoredResult, StoredComparison).join(StoredComparison)


class Totals(NamedTuple):
    case: TrackedCase
    values: list[tuple[int, float]]  # each with its commit's position, oldest first


def places(db: Session, project: Project, branch: str | None = None) -> range:
    """The positions of the branch's last commits."""
    on_branch = branches.on(project.id, branch or project.baseline_branch)
    tip = db.scalar(select(func.max(Place.position)).where(on_branch))
    return range(0) if tip is None else range(max(tip + 1 - COMMITS, 0), tip + 1)


def totals(db: Session, project: Project, cases: Sequence[TrackedCase], at: range) -> list[Totals]:
    """Of each commit's last job."""
    # With the commits named, the database looks them up and cannot choose to scan a case.
    on_branch = branches.on(project.id, project.baseline_branch) & (Place.position >= at.start)
    position = {p.sha: p.position for p in db.execute(select(Place.__table__).where(on_branch))}
    rows = select(Summary.case_id, Summary.commit_sha, Summary.total_ns).where(
        Summary.case_id.in_([case.id for case in cases]),
        Summary.commit_sha.in_(position),
        ~Summary.excluded,
    )
    found: dict[int, dict[int, float]] = defaultdict(dict)
    for case_id, sha, ns in db.execute(rows.order_by(Summary.dirty.desc(), Summary.result_id)):
        if ns is not None:
            found[case_id][position[sha]] = ns
    return [Totals(case, sorted(found[case.id].items())) for case in cases]


def commits(db: Session, project: Project, count: int) -> list[Upload]:
    """The gravest word on each of the baseline branch's last measured commits, newest first."""
    last = select(Place.sha).where(branches.on(project.id, project.baseline_branch))
    shas = db.scalars(last.order_by(Place.position.desc()).limit(COMMITS)).all()
    own = (
        StoredResult.project_id == project.id,
        StoredResult.pr.is_(None),
        StoredResult.excluded.is_(None),
        ~StoredResult.trial,
    )
    known = select(StoredResult.commit_sha).where(*own, StoredResult.commit_sha.in_(shas))
    measured = sorted(set(db.scalars(known)), key=shas.index)[:count]
    rows = _UPLOADS.where(*own, StoredResult.commit_sha.in_(measured))
    by_commit = defaultdict(list)
    for row in sorted(db.execute(rows), key=lambda row: row[0].id):
        by_commit[row[0].commit_sha].append(catalogue.described(*row))
    return _gravest(db, [by_commit[sha] for sha in measured])


def pull_requests(db: Session, project: Project, count: int) -> list[Upload]:
    """The gravest word on the newest commit of each of the last pull requests."""
    own = StoredResult.project_id == project.id
    numbers = select(StoredResult.pr).where(own, StoredResult.pr > 0).group_by(StoredResult.pr)
    latest = db.scalars(numbers.order_by(func.max(StoredResult.id).desc()).limit(count)).all()
    rows = _UPLOADS.where(own, StoredResult.pr.in_(latest))
    by_pr: dict[int | None, list[Upload]] = defaultdict(list)
    for row in sorted(db.execute(rows), key=lambda row: -row[0].id):
        later = by_pr[row[0].pr]
        if not later or later[0].commit == row[0].commit_sha:
            later.insert(0, catalogue.described(*row))
    return _gravest(db, [by_pr[number] for number in latest])


def _gravest(db: Session, groups: Sequence[list[Upload]]) -> list[Upload]:
    """Each group holds uploads of one commit, oldest first. A later one may overrule its cases."""
    doubled = [
        upload.id
        for group in groups
        if len({upload.testbed for upload in group}) < len(group)
        for upload in group
    ]
    contents = select(StoredComparison.result_id, StoredComparison.content)
    opened = {
        result_id: unpack(Comparison, content)
        for result_id, content in db.execute(
            contents.where(StoredComparison.result_id.in_(doubled))
        )
    }

    def standing(group: list[Upload]) -> list[Upload]:
        said, kept = set[tuple[str, str]](), []
        for upload in reversed(group):
            if whole := opened.get(upload.id):
                names = {c.name for c in whole.cases if (upload.testbed, c.name) not in said}
                said |= {(upload.testbed, name) for name in names}
                kept += [_only(upload, whole, names)] if names else []
            else:
                kept.append(upload)
        return kept

    order = list(Verdict)
    return [min(standing(g), key=lambda u: order.index(u.verdict)) for g in groups if g]


def _only(upload: Upload, whole: Comparison, names: set[str]) -> Upload:
    cases = [case for case in whole.cases if case.name in names]
    verdict = Verdict.worst([case.verdict for case in cases])
    findings = [finding for finding in whole.findings if finding.case in names]
    rest = Comparison(verdict=verdict, cases=cases, findings=findings)
    return upload.model_copy(update={"verdict": verdict, "headline": phrases.headline([rest])})
