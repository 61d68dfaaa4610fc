"""What is new in a project. No query reads more for a longer history."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import exists, func, select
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
_SPARE = 5  # commits, in place of those whose results are excluded

# Their rows are sorted here: asked for the order of ids, SQLite would walk through all results.
_UPLOADS = select(StoredResult, StoredComparison).join(StoredComparison)


class Totals(NamedTuple):
    case: TrackedCase
    values: list[tuple[int, float]]  # each with its commit's position, oldest first


class Stretch:
    """The baseline branch's last measured commits. It may be measured only now and then."""

    def __init__(self, db: Session, project: Project) -> None:
        measured = exists().where(
            StoredResult.project_id == project.id, StoredResult.commit_sha == Place.sha
        )
        rows = select(Place.sha, Place.position).order_by(Place.position.desc()).limit(COMMITS)
        rows = rows.where(branches.on(project.id, project.baseline_branch), measured)
        self.position = {row.sha: row.position for row in db.execute(rows)}  # the newest first
        self.count, known = len(self.position), self.position.values()
        self.places = range(min(known, default=0), max(known, default=-1) + 1)


def totals(db: Session, cases: Sequence[TrackedCase], stretch: Stretch) -> list[Totals]:
    """Of each commit's last job."""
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


def commits(db: Session, project: Project, stretch: Stretch, count: int) -> list[Upload]:
    """The gravest word on each of the last commits, newest first."""
    shas = list(stretch.position)[: count + _SPARE]
    rows = _UPLOADS.where(StoredResult.project_id == project.id, StoredResult.commit_sha.in_(shas))
    by_commit = defaultdict(list)
    for result, comparison in sorted(db.execute(rows), key=lambda row: row[0].id):
        if not (result.pr or result.trial or result.excluded):
            by_commit[result.commit_sha].append(catalogue.described(result, comparison))
    return _gravest(db, [by_commit[sha] for sha in shas if sha in by_commit][:count])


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
    return [min(standing(g), key=lambda u: order.index(u.verdict)) for g in groups]


def _only(upload: Upload, whole: Comparison, names: set[str]) -> Upload:
    rest = whole.only(names)
    return upload.model_copy(update={"verdict": rest.verdict, "headline": phrases.headline([rest])})
