"""Writing the summaries of a result."""

import hashlib
from collections.abc import Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.arrays import median_of_known
from phasewatch.model import figures, summary
from phasewatch.model.case import Case
from phasewatch_service.history.tables import Layout, Summary, TrackedCase
from phasewatch_service.storage.packing import pack
from phasewatch_service.storage.tables import StoredResult


def store(db: Session, result: StoredResult, cases: Sequence[Case], dirty: bool) -> None:
    ids = _case_ids(db, result, cases)
    for case, layout_id in zip(cases, _layout_ids(db, cases, ids), strict=True):
        steady = median_of_known(figures.steady_totals(case.runs))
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
                steady_ns=figures.plain(float(steady)),
                setting={
                    "environment": {"source": case.source} | case.environment,
                    "fingerprint": case.fingerprint,
                },
                metrics={name: m.model_dump() for name, m in figures.metrics_of(case).items()},
                records=summary.summarise(case).tobytes(),
            )
        )
    db.flush()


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
    rows = select(Layout.case_id, Layout.digest, Layout.id).where(
        Layout.case_id.in_(ids.values()), Layout.digest.in_({digest for _, digest in wanted})
    )
    stored = {(row.case_id, row.digest): row.id for row in db.execute(rows)}
    for case, (case_id, digest) in zip(cases, wanted, strict=True):
        if (case_id, digest) not in stored:
            keys = np.array(list(map(summary.key_of, summary.paths_of(case))), "<i8").tobytes()
            db.add(
                new := Layout(case_id=case_id, digest=digest, keys=keys, phases=pack(case.phases))
            )
            db.flush()
            stored[case_id, digest] = new.id
    return [stored[key] for key in wanted]
