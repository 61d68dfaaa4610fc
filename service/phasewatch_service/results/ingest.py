"""Storing an upload with its comparison, whole or not at all, and exactly once."""

import gzip
import hashlib
import secrets
from datetime import UTC

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from phasewatch.comparison.compare import compare
from phasewatch.model.result import Result
from phasewatch.model.summary import Summary
from phasewatch.model.upload import Placement
from phasewatch.readers import result_file
from phasewatch.reports import phrases
from phasewatch_service.results import baselines
from phasewatch_service.storage.packing import pack
from phasewatch_service.storage.tables import (
    Project,
    StoredComparison,
    StoredResult,
    StoredSummary,
    now,
)


def ingest(
    db: Session, project: Project, placement: Placement, content: bytes
) -> tuple[StoredResult, bool]:
    """The stored result, and whether it is new."""
    result = result_file.parse(content)
    row = _row(project, placement, result, content)
    if known := _stored_before(db, row):
        return known, False

    head = baselines.pooled([*baselines.of_commit(db, row, row.commit_sha, row.pr), row])
    base, history = baselines.baseline_and_history(db, row)
    db.commit()  # comparing takes the longest, and needs no transaction
    comparison = compare(base, head, history)
    summaries = [Summary.of(case) for case in result.cases if case.runs]
    try:
        db.add(row)
        db.flush()
        db.add_all(
            StoredSummary(result_id=row.id, case_name=s.case, total_ns=s.total_ns, content=pack(s))
            for s in summaries
        )
        db.add(
            StoredComparison(
                result_id=row.id,
                verdict=comparison.verdict,
                headline=phrases.headline([comparison]),
                link_key=secrets.token_urlsafe(16),
                content=pack(comparison),
            )
        )
        db.commit()
    except IntegrityError:
        db.rollback()
        if known := _stored_before(db, row):  # the same upload, sent twice at once
            return known, False
        raise
    return row, True


def _stored_before(db: Session, row: StoredResult) -> StoredResult | None:
    same = StoredResult.project_id == row.project_id, StoredResult.digest == row.digest
    return db.scalar(select(StoredResult).where(*same))


def _row(project: Project, placement: Placement, result: Result, content: bytes) -> StoredResult:
    # What the file says of a commit is of no use if the uploader names another.
    commit = result.commit if result.commit and result.commit.sha == placement.commit else None
    # The base is part of the identity: the same runs may be held against another one.
    identity = placement.model_dump_json() + result.to_json()
    return StoredResult(
        project_id=project.id,
        digest=hashlib.sha256(identity.encode()).hexdigest(),
        commit_sha=placement.commit,
        parent_sha=placement.parent,
        base_sha=placement.base,
        branch=placement.branch
        or (None if placement.pr or placement.base else project.baseline_branch),
        pr=placement.pr,
        subject=commit.subject if commit else None,
        testbed_key=hashlib.sha256(result.testbed.model_dump_json().encode()).hexdigest()[:12],
        testbed_name=str(result.testbed),
        committed_at=((commit.committed_at if commit else None) or now()).astimezone(UTC),
        content=gzip.compress(content, compresslevel=3),
    )
