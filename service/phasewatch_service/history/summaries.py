"""Writing the summaries of a result."""

import hashlib
from collections.abc import Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.arrays import median_of_known
from phasewatch.model import figures, parts, summary
from phasewatch.model.case import Case
from phasewatch.model.run import run_id
from phasewatch_service.history.tables import PhaseLayout, Summary, TrackedCase
from phasewatch_service.storage.packing import pack
from phasewatch_service.storage.tables import StoredResult


def store(db: Session, result: StoredResult, cases: Sequence[Case], dirty: bool) -> None:
    """Add a summary of each case, and any tracked case or layout that is new. Does not commit.

    `dirty` says that the result was measured with uncommitted changes.
    """
    ids = _case_ids(db, result, cases)
    for case, layout_id in zip(cases, _layout_ids(db, cases, ids), strict=True):
        db.add(
            Summary(
                result_id=result.id,
                case_id=ids[case.name],
                layout_id=layout_id,
                commit_sha=result.commit_sha,
                excluded=result.excluded is not None,
                dirty=dirty,
                runs=len(case.runs),
                total_ns=figures.total_of(case),
                setting={
                    "environment": {"source": case.source} | case.environment,
                    "fingerprint": case.fingerprint,
                },
                metrics={name: m.model_dump() for name, m in figures.metrics_of(case).items()},
                **_series(case),
            )
        )
    db.flush()


def refresh(db: Session, result: StoredResult, cases: Sequence[Case]) -> bool:
    """Makes the figures of a result's summaries again. False if it has no summaries."""
    by_name = {case.name: case for case in cases}
    stored = select(Summary, TrackedCase.name).join(TrackedCase, TrackedCase.id == Summary.case_id)
    rows = db.execute(stored.where(Summary.result_id == result.id)).all()
    for row, name in rows:
        for column, value in _series(by_name[name]).items():
            setattr(row, column, value)
    return bool(rows)


def _series(case: Case) -> dict[str, object]:
    of_runs = {
        "steady_ns": parts.judged_totals(case.runs),
        "overlapped_ns": np.array([run.overlapped_ns for run in case.runs], float),
        "margins_ns": parts.margins(case),
    }
    medians = {name: figures.plain(float(median_of_known(ns))) for name, ns in of_runs.items()}
    digest = run_id(*sorted(run.id for run in case.runs), of_runs["steady_ns"].sum())
    return {"records": summary.summarise(case).tobytes(), "runs_digest": digest, **medians}


def _case_ids(db: Session, result: StoredResult, cases: Sequence[Case]) -> dict[str, int]:
    testbed = {"project_id": result.project_id, "testbed_key": result.testbed_key}
    tracked = {(c.name, c.ranks): c for c in db.scalars(select(TrackedCase).filter_by(**testbed))}
    for case in cases:
        if (case.name, case.ranks) not in tracked:
            new = TrackedCase(
                **testbed, testbed_name=result.testbed_name, name=case.name, ranks=case.ranks
            )
            tracked[case.name, case.ranks] = new
            db.add(new)
    db.flush()
    return {case.name: tracked[case.name, case.ranks].id for case in cases}


def _layout_ids(db: Session, cases: Sequence[Case], ids: dict[str, int]) -> list[int]:
    wanted = [
        (ids[case.name], hashlib.sha256(case.phases.model_dump_json().encode()).hexdigest())
        for case in cases
    ]
    rows = select(PhaseLayout.case_id, PhaseLayout.digest, PhaseLayout.id).where(
        PhaseLayout.case_id.in_(ids.values()),
        PhaseLayout.digest.in_({digest for _, digest in wanted}),
    )
    stored = {(row.case_id, row.digest): row.id for row in db.execute(rows)}
    for case, (case_id, digest) in zip(cases, wanted, strict=True):
        if (case_id, digest) not in stored:
            keys = np.array(list(map(summary.key_of, summary.paths_of(case))), "<i8").tobytes()
            db.add(
                new := PhaseLayout(
                    case_id=case_id, digest=digest, keys=keys, phases=pack(case.phases)
                )
            )
            db.flush()
            stored[case_id, digest] = new.id
    return [stored[key] for key in wanted]
