"""The order of a branch's commits, whatever the order of their uploads."""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile

from sqlalchemy import ColumnElement, delete, func, insert, select
from sqlalchemy.orm import Session

from phasewatch_service.history import ancestry
from phasewatch_service.history.tables import BranchPosition, KnownCommit
from phasewatch_service.storage.tables import Project, StoredResult


def on(project_id: int, branch: str) -> ColumnElement[bool]:
    """The SQL condition that selects one branch's rows of `BranchPosition`."""
    return (BranchPosition.project_id == project_id) & (BranchPosition.branch == branch)


def positions(db: Session, project_id: int, branch: str, shas: Collection[str]) -> dict[str, int]:
    """Each commit's position on the branch, where 0 is the oldest. Those not on it are left out."""
    rows = select(BranchPosition.sha, BranchPosition.position).where(
        on(project_id, branch), BranchPosition.sha.in_(shas)
    )
    return {row.sha: row.position for row in db.execute(rows)}


def names(db: Session, project_id: int) -> Sequence[str]:
    """The names of the branches that have results, sorted; the first 200."""
    starts = select(BranchPosition.branch).filter_by(project_id=project_id, position=0)
    return db.scalars(starts.order_by(BranchPosition.branch).limit(200)).all()


def place(db: Session, project_id: int, branch: str, sha: str, linked: set[str]) -> range:
    """Put a measured commit on its branch. Returns the positions whose commit was replaced.

    `linked` are the commits whose parent has just been learned.
    """
    placed = positions(db, project_id, branch, {sha, *linked})
    if linked.isdisjoint(placed):
        if sha in placed:
            return range(0)
        last = (
            select(BranchPosition)
            .where(on(project_id, branch))
            .order_by(BranchPosition.position.desc())
        )
        if (tip := db.scalar(last.limit(1))) and (new := _since(db, tip, sha)):
            _write(db, project_id, branch, tip.position + 1, new)
            return range(0)
    return rebuild(db, project_id, branch)


def _since(db: Session, tip: BranchPosition, sha: str) -> list[str]:
    """The commits after the tip up to `sha`, if it plainly continues the branch."""
    children = select(KnownCommit.sha).filter_by(project_id=tip.project_id, parent=sha)
    if db.scalar(children.limit(1)):
        return []
    line = [sha, *ancestry.ancestors(db, tip.project_id, sha)]
    return line[: line.index(tip.sha)][::-1] if tip.sha in line else []


def rebuild(db: Session, project_id: int, branch: str) -> range:
    """Work the order out from all that is known. Returns the positions that changed.

    The baseline branch also gets the ancestors that were measured under another branch's name, so
    that renaming it loses no history.
    """
    history = select(StoredResult.commit_sha).filter_by(project_id=project_id, pr=None, trial=False)
    is_baseline = db.get_one(Project, project_id).baseline_branch == branch
    inherited = set(db.scalars(history.distinct())) if is_baseline else set()
    measured = db.scalars(
        history.filter_by(branch=branch)
        .group_by(StoredResult.commit_sha)
        .order_by(func.min(StoredResult.committed_at), func.min(StoredResult.id))
    ).all()
    links = db.execute(select(KnownCommit.sha, KnownCommit.parent).filter_by(project_id=project_id))
    new = in_order(measured, {row.sha: row.parent for row in links}, inherited)
    old = db.scalars(
        select(BranchPosition.sha).where(on(project_id, branch)).order_by(BranchPosition.position)
    ).all()
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))
    db.execute(
        delete(BranchPosition).where(on(project_id, branch), BranchPosition.position >= same)
    )
    _write(db, project_id, branch, same, new[same:])
    return range(same, len(new)) if same < len(old) else range(0)


def in_order(
    measured: Sequence[str], parents: Mapping[str, str | None], inherited: Collection[str] = ()
) -> list[str]:
    """The branch's commits, oldest first: `measured` (given by date) and those between them.

    They follow first parents. Where history forks, the branch was force-pushed, and the side with
    the newest end holds. Stretches that no link joins go by date, and reach back to their oldest
    commit that is measured or `inherited`.
    """
    behind: set[str] = set()
    for sha in measured:
        for ancestor in _walk(parents.get(sha), parents, behind):
            behind.add(ancestor)
    # Ends first. The others matter only if mistyped parents form a loop, which has no end.
    starts = [sha for sha in reversed(measured) if sha not in behind] + [*reversed(measured)]
    wanted, seen, newest_first = {*measured, *inherited}, set[str](), []
    for start in starts:
        if start in seen:
            continue
        stretch = _walk(start, parents, seen)
        abandoned = parents.get(stretch[-1]) in seen
        seen.update(stretch)
        while stretch[-1] not in wanted:
            stretch.pop()
        newest_first += [] if abandoned else stretch
    return newest_first[::-1]


def _walk(sha: str | None, parents: Mapping[str, str | None], until: set[str]) -> list[str]:
    walked: dict[str, None] = {}
    while sha and sha not in until and sha not in walked:
        walked[sha] = None
        sha = parents.get(sha)
    return list(walked)


def _write(db: Session, project_id: int, branch: str, first: int, shas: Sequence[str]) -> None:
    rows = [
        {"project_id": project_id, "branch": branch, "position": position, "sha": sha}
        for position, sha in enumerate(shas, first)
    ]
    if rows:
        db.execute(insert(BranchPosition), rows)
