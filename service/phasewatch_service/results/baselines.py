"""What a result is compared with: its base commit on the same testbed, and the commits before."""

import gzip
from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from phasewatch.comparison.compare import HISTORY_RESULTS
from phasewatch.model.base import MAX_RUNS
from phasewatch.model.case import Case
from phasewatch.model.merge import merge_cases, unlike_runs
from phasewatch.model.result import Commit, Result
from phasewatch.readers import result_file
from phasewatch_service.storage.tables import StoredResult

_RUNS_OF_HISTORY = 5
_RERUNS = 100


def of_commit(db: Session, like: StoredResult, sha: str, pr: int | None) -> list[StoredResult]:
    """Oldest first. With `pr=None`, no pull request's result: those are never a baseline."""
    query = select(StoredResult).where(
        StoredResult.project_id == like.project_id,
        StoredResult.commit_sha == sha,
        StoredResult.testbed_key == like.testbed_key,
        StoredResult.pr.is_(None) if pr is None else StoredResult.pr == pr,
    )
    newest = query.options(undefer(StoredResult.content)).order_by(StoredResult.id.desc())
    return list(db.scalars(newest.limit(_RERUNS)))[::-1]


def baseline_and_history(db: Session, head: StoredResult) -> tuple[Result | None, list[Result]]:
    commits = _ancestry(db, head, head.base_sha or head.parent_sha)
    if not (base := next(commits, None)):
        return None, []
    history = [_thinned(pooled(stored, as_baseline=True)) for stored in commits]
    return pooled(base, as_baseline=True), history[::-1]


def _ancestry(db: Session, head: StoredResult, sha: str | None) -> Iterator[list[StoredResult]]:
    """The results of a commit and then of its parents, as far as the stored links reach."""
    seen: set[str] = set()
    while sha and sha not in seen and len(seen) <= HISTORY_RESULTS:
        seen.add(sha)
        if not (stored := of_commit(db, head, sha, pr=None)):
            return
        yield stored
        sha = next((row.parent_sha for row in stored if row.parent_sha), None)


def pooled(uploads: Sequence[StoredResult], as_baseline: bool = False) -> Result:
    """Repeated jobs of one commit add their runs. Where they disagree, the latest one holds.

    Runs of uncommitted changes are of other code: they join no others, and are a baseline only
    where the commit has nothing better.
    """
    latest = uploads[-1]
    results = [result_file.parse(gzip.decompress(row.content)) for row in uploads]

    def is_dirty(result: Result) -> bool:
        return bool(
            result.commit and result.commit.dirty and result.commit.sha == latest.commit_sha
        )

    clean = [result for result in results if not is_dirty(result)]
    dirty = not clean if as_baseline else is_dirty(results[-1])
    results = list(filter(is_dirty, results)) if dirty else clean
    cases: dict[str, Case] = {}
    for case in (case for result in results for case in result.cases):
        earlier = None if dirty else cases.get(case.name)
        fits = earlier and case.runs and len(earlier.runs) + len(case.runs) <= MAX_RUNS
        if earlier and fits and not unlike_runs(earlier, case):
            case = merge_cases([earlier, case])
        cases[case.name] = case
    commit = Commit(
        sha=latest.commit_sha, parent=latest.parent_sha, branch=latest.branch, dirty=dirty
    )
    return results[-1].model_copy(update={"cases": list(cases.values()), "commit": commit})


def _thinned(result: Result) -> Result:
    cases = [
        case.model_copy(update={"runs": case.runs[:_RUNS_OF_HISTORY]}) for case in result.cases
    ]
    return result.model_copy(update={"cases": cases})
