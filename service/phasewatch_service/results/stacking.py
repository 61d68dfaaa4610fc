"""The one use of a pull request's result as a baseline: for a pull request stacked on it."""

from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.model.case import Case
from phasewatch.model.upload import UploadContext
from phasewatch_service.history import ancestry
from phasewatch_service.results.loading import ResultLoader, context_of
from phasewatch_service.results.pooling import MOST_POOLED
from phasewatch_service.storage.tables import Project, StoredResult


@dataclass(frozen=True)
class Below:
    """The results of the pull request below, at one of the head's ancestors."""

    pr: int
    distance: int
    rows: list[StoredResult]
    merged_as: str | None  # its test merge, if that holds commits which the head lacks

    def holding(self, loader: ResultLoader, like: Case) -> list[int]:
        return [
            row.id
            for row in self.rows
            if not loader.is_dirty(row.id)
            and any(case.runs for case in loader.cases([row.id], like.name, needed=True))
        ]


def lineage(
    db: Session, project: Project, context: UploadContext, testbed: str
) -> tuple[list[str], Below | None]:
    """The ancestors of an upload, and the nearest pull request that was measured among them."""
    line = ancestry.lineage(db, project.id, context)
    if not context.pr or context.base_branch == project.baseline_branch:
        return line, None
    # Whatever a pull request claims, it cannot speak for a commit of a branch.
    merged = ancestry.known(db, project.id, line)
    if not (unmerged := list(takewhile(lambda sha: sha not in merged, line))):
        return line, None
    others = select(StoredResult).filter_by(
        project_id=project.id, testbed_key=testbed, trial=False, excluded=None
    )
    rows = [
        row
        for column in (StoredResult.commit_sha, StoredResult.head_sha)
        for row in db.scalars(others.where(column.in_(unmerged), StoredResult.pr != context.pr))
    ]
    for distance, sha in enumerate(unmerged):
        if found := {row.id: row for row in rows if sha in (row.commit_sha, row.head_sha)}:
            last = found[max(found)]
            if distance == len(line) - 1:  # nothing was sent of what lies behind
                behind = ancestry.lineage(db, project.id, context_of(last))
                line = list(dict.fromkeys([*line, *behind]))
            alike = [
                row
                for _, row in sorted(found.items())
                if (row.pr, row.commit_sha) == (last.pr, last.commit_sha)
            ]
            exact = last.commit_sha == sha or last.base_sha in line
            merged_as = None if exact else last.commit_sha
            return line, Below(last.pr or 0, distance, alike[-MOST_POOLED:], merged_as)
    return line, None
