"""How noisy each testbed is, what it can detect, and when it last reported."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from fastapi import APIRouter, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import CaseComparison, Comparison
from phasewatch_dashboards import trend
from phasewatch_service.dependencies import Database
from phasewatch_service.history import cases
from phasewatch_service.history.tables import TrackedCase
from phasewatch_service.pages import recent
from phasewatch_service.pages.page import OF_PROJECT, Page, Rows
from phasewatch_service.projects.access import ReadableProject
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult

router = APIRouter(prefix=OF_PROJECT)

_LOOKED_AT = 200  # uploads
_MOST_CASES = 300
_JUDGED = ("regression", "improvement", "unchanged", "inconclusive")


class _Case(NamedTuple):
    tracked: TrackedCase
    values: list[tuple[int, float]]
    noise: float | None
    judged: CaseComparison | None


class _Testbed(NamedTuple):
    name: str
    result_id: int
    reported_at: datetime
    cases: list[_Case]


def names(db: Session, project: Project) -> dict[str, str]:
    """By key."""
    return {row.testbed_key: row.testbed_name for row in _newest_results(db, project)}


@router.get("/testbeds")
def listed(page: Page, db: Database, project: ReadableProject) -> Response:
    stretch, judged = recent.Stretch(db, project), _newest_judgements(db, project)
    tracked = db.scalars(cases.matching(project).limit(_MOST_CASES)).all()
    measured = [
        _Case(
            case,
            values,
            trend.noise(np.array([ns for _, ns in values], float)),
            judged.get((case.testbed_key, case.name)),
        )
        for case, values in recent.totals(db, tracked, stretch)
    ]
    testbeds = [
        _Testbed(
            row.testbed_name,
            row.id,
            row.uploaded_at,
            [case for case in measured if case.tracked.testbed_key == row.testbed_key],
        )
        for row in _newest_results(db, project)
    ]

    def rows() -> Rows:
        return [
            {
                "testbed": testbed.name,
                "reported_at": testbed.reported_at,
                "case": case.tracked.name,
                "ranks": case.tracked.ranks,
                "commits": len(case.values),
                "noise": case.noise,
                "detectable": case.judged and case.judged.detectable,
                "detectable_in_phase": case.judged and case.judged.detectable_in_phase,
            }
            for testbed in testbeds
            for case in testbed.cases
        ]

    cut = len(tracked) == _MOST_CASES
    return page.show("testbeds", project, rows, testbeds=testbeds, stretch=stretch, cut=cut)


def _newest_results(db: Session, project: Project) -> list[StoredResult]:
    """One for each testbed that has a history or has reported lately, the newest first."""
    own = select(StoredResult.id).filter_by(project_id=project.id).order_by(StoredResult.id.desc())
    keys = select(TrackedCase.testbed_key).filter_by(project_id=project.id).distinct().subquery()
    newest = own.where(StoredResult.testbed_key == keys.c.testbed_key).limit(1).scalar_subquery()
    ids = set(db.scalars(select(newest).select_from(keys)))
    lately = db.execute(own.add_columns(StoredResult.testbed_key).limit(_LOOKED_AT)).all()
    ids |= set({key: result_id for result_id, key in reversed(lately)}.values())
    rows = db.scalars(select(StoredResult).where(StoredResult.id.in_(ids)).order_by("id"))
    return list(rows)[::-1]


def _newest_judgements(db: Session, project: Project) -> dict[tuple[str, str], CaseComparison]:
    """From the last comparison on each testbed that had a baseline. By testbed and case."""
    lately = select(StoredResult.id, StoredResult.testbed_key, StoredComparison.verdict)
    lately = lately.filter_by(project_id=project.id).join(StoredComparison)
    found = db.execute(lately.order_by(StoredResult.id.desc()).limit(_LOOKED_AT)).all()
    newest = {key: result_id for result_id, key, verdict in found[::-1] if verdict in _JUDGED}
    testbed_of = {result_id: key for key, result_id in newest.items()}
    contents = select(StoredComparison.result_id, StoredComparison.content)
    return {
        (testbed_of[result_id], case.name): case
        for result_id, content in db.execute(
            contents.where(StoredComparison.result_id.in_(testbed_of))
        )
        for case in unpack(Comparison, content).cases
    }
