"""Filling a database with a long simulated history, faster than uploads could."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from phasewatch.model.result import Result
from phasewatch.model.upload import UploadContext
from phasewatch_service.history.tables import BranchPosition, CaseVerdict, KnownCommit, Summary
from phasewatch_service.orchestration.uploads import ingest
from phasewatch_service.storage.columns import Base, now
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult
from phasewatch_service.tasks.queue import Task


def sha(number: int) -> str:
    return hashlib.sha1(str(number).encode()).hexdigest()


def fill(db: Session, project: Project, samples: Sequence[Result], commits: int) -> None:
    """Commit n of the baseline branch gets sample n, round and round.

    The samples are uploaded for real, and their rows are then copied. Steps are not looked for.
    """
    originals = []
    for number, result in enumerate(samples):
        # With no parent, so that no time goes into comparisons that no one reads.
        row, _ = ingest(db, project, UploadContext(commit=sha(number)), result.to_json().encode())
        originals.append(
            [
                _rows(db, StoredResult, id=row.id),
                _rows(db, StoredComparison, result_id=row.id),
                _rows(db, Summary, result_id=row.id),
                _rows(db, CaseVerdict, result_id=row.id),
            ]
        )
    for table in (StoredResult, KnownCommit, BranchPosition, Task):
        db.execute(delete(table).filter_by(project_id=project.id))

    for number in range(commits):
        [stored], comparisons, summaries, verdicts = originals[number % len(samples)]
        own, parent = sha(number), sha(number - 1) if number else None
        about = {
            "project_id": project.id,
            "subject": f"Simulated commit {number}",
            "committed_at": now() - timedelta(hours=commits - number),
        }
        place = {"commit_sha": own, "parent_sha": parent, "digest": own, "placement": None}
        copy = {name: value for name, value in stored.items() if name != "id"} | about | place
        of = {"result_id": db.scalar(insert(StoredResult).values(copy).returning(StoredResult.id))}
        db.execute(insert(StoredComparison), [row | of for row in comparisons])
        db.execute(insert(Summary), [row | of | {"commit_sha": own} for row in summaries])
        said = {"commit_sha": own, "verdict": "unchanged", "reason": ""}
        db.execute(insert(CaseVerdict), [row | of | said for row in verdicts])
        db.add(KnownCommit(sha=own, parent=parent, **about))
        db.add(
            BranchPosition(
                project_id=project.id, branch=project.baseline_branch, position=number, sha=own
            )
        )
        if number % 200 == 0:
            db.commit()
    db.commit()


def _rows(db: Session, table: type[Base], **where: int) -> list[dict[str, Any]]:
    return list(map(dict, db.execute(select(table.__table__).filter_by(**where)).mappings()))
