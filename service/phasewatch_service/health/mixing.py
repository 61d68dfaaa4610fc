"""Cases that one testbed's jobs measure in several ways, as in a matrix of compilers.

They share one trend, so a slowdown of one could go unseen.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.model.merge import changed_entries
from phasewatch_service.history import ci_jobs
from phasewatch_service.history.tables import Summary, TrackedCase


def cases_of(
    db: Session, verdicts: Sequence[Row[Any]], jobs: Mapping[int, str | None]
) -> dict[tuple[str, int], list[str]]:
    """By name and rank count, how a case's jobs differ, if they may at several of these commits.

    `verdicts` are the newest first, and `jobs` names each result's job. Once is no habit: a job
    with no name may have been repeated on a new driver.
    """
    latest: dict[tuple[str, int, str], dict[str | int, int]] = defaultdict(dict)
    for row in verdicts:
        job = jobs.get(row.result_id) or row.result_id
        latest[row.name, row.ranks, row.commit_sha].setdefault(job, row.result_id)
    repeated = {each for ids in latest.values() if len(ids) > 1 for each in ids.values()}
    if not repeated:
        return {}
    summaries = select(TrackedCase.name, TrackedCase.ranks, Summary.commit_sha, Summary.setting)
    summaries = summaries.join(Summary).where(Summary.result_id.in_(repeated), ~Summary.dirty)
    first: dict[tuple[str, int, str], dict[str, str]] = {}
    changes: dict[tuple[str, int], dict[str, list[str]]] = defaultdict(dict)
    ran = ci_jobs.of_results(db, repeated)
    for (name, ranks, sha), ids in latest.items():
        for names in ci_jobs.siblings(ran[each] for each in ids.values() if each in ran):
            changes[name, ranks][sha] = [words.some(sorted(names))]
    for name, ranks, sha, setting in db.execute(summaries.order_by(Summary.result_id)):
        own = setting["environment"] | setting["fingerprint"]
        if changed := changed_entries(first.setdefault((name, ranks, sha), own), own):
            changes[name, ranks][sha] = changed
    return {case: [*found.values()][-1] for case, found in changes.items() if len(found) > 1}
