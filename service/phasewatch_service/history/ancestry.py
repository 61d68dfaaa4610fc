"""First-parent links between commits."""

from collections.abc import Collection
from itertools import pairwise

from sqlalchemy import String, cast, literal, select
from sqlalchemy.orm import Session

from phasewatch.model.upload import UploadContext
from phasewatch_service.history.tables import KnownCommit
from phasewatch_service.storage.tables import StoredResult

FARTHEST_ANCESTOR = 500


def lineage(db: Session, project_id: int, context: UploadContext) -> list[str]:
    """The commit to compare with and its ancestors: those that were sent, then the stored ones."""
    if not (sent := context.lineage):
        return []
    line = dict.fromkeys(sent[:1])
    for sha in [*sent[1:], *ancestors(db, project_id, sent[-1])]:
        if sha in line or sha == context.commit:  # mistyped parents can form a loop
            break
        line[sha] = None
    return list(line)[:FARTHEST_ANCESTOR]


def ancestors(db: Session, project_id: int, sha: str) -> list[str]:
    """A commit's known first-parent ancestors, nearest first, at most `FARTHEST_ANCESTOR`."""
    start = select(cast(literal(sha), String).label("sha"), literal(0).label("depth"))
    walk = start.cte(recursive=True)
    # As a subquery and not a join, each step is one look-up whatever the planner believes.
    parent = select(KnownCommit.parent).where(
        KnownCommit.project_id == project_id, KnownCommit.sha == walk.c.sha
    )
    walk = walk.union_all(
        select(parent.scalar_subquery(), walk.c.depth + 1).where(
            walk.c.sha.is_not(None), walk.c.depth < FARTHEST_ANCESTOR
        )
    )
    found = select(walk.c.sha).where(walk.c.sha.is_not(None), walk.c.depth > 0)
    return list(db.scalars(found.order_by(walk.c.depth)))


def known(db: Session, project_id: int, shas: Collection[str]) -> dict[str, KnownCommit]:
    """The stored commits among `shas`, by SHA. Unknown ones are left out."""
    rows = select(KnownCommit).where(
        KnownCommit.project_id == project_id, KnownCommit.sha.in_(shas)
    )
    return {commit.sha: commit for commit in db.scalars(rows)}


def record(
    db: Session, result: StoredResult, context: UploadContext, may_correct: bool
) -> set[str]:
    """Learn the links that an upload states. Returns the commits whose parent is news."""
    links: dict[str, str | None] = dict.fromkeys([context.commit, *context.lineage])
    links |= pairwise(context.lineage)
    if context.parent:
        links = {context.parent: None} | links | {context.commit: context.parent}
    stored, news = known(db, result.project_id, links), set()
    for sha, parent in links.items():
        if sha not in stored:
            stored[sha] = KnownCommit(project_id=result.project_id, sha=sha)
            db.add(stored[sha])
        if parent not in (None, sha, stored[sha].parent) and (
            may_correct or not stored[sha].parent
        ):
            stored[sha].parent = parent
            news.add(sha)
    own = stored[context.commit]
    own.subject = own.subject or result.subject
    own.committed_at = own.committed_at or result.committed_at
    db.flush()
    return news
