"""How noisy each testbed is, what it can detect, and when it last reported."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from fastapi import APIRouter, Response
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import CaseComparison, Comparison
from phasewatch.model.base import Label
from phasewatch_dashboards import trend
from phasewatch_service.health import reports
from phasewatch_service.history import cases
from phasewatch_service.history.tables import CaseVerdict, TrackedCase
from phasewatch_service.orchestration import curation
from phasewatch_service.pages import recent
from phasewatch_service.pages.forms import ManagedProject
from phasewatch_service.pages.page import OF_PROJECT, Page, Rows
from phasewatch_service.routes.access import ReadableProject
from phasewatch_service.routes.dependencies import Database
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult

router = APIRouter(prefix=OF_PROJECT)

_LOOKED_AT = 200  # uploads
_MOST_CASES = 300
_JUDGED = ("regression", "improvement", "unchanged", "inconclusive")


class _CaseRow(NamedTuple):
    tracked: TrackedCase
    values: list[tuple[int, float]]
    noise: float | None
    judged: CaseComparison | None


class _Testbed(NamedTuple):
    key: str
    name: str
    is_silent: bool
    result_id: int
    reported_at: datetime
    cases: list[_CaseRow]


def names(db: Session, project: Project) -> dict[str, str]:
    """The name of each testbed that has a history or has reported lately, by its key."""
    return {row.testbed_key: row.testbed_name for row in _newest_results(db, project)}


@router.get("/testbeds")
def listed(page: Page, db: Database, project: ReadableProject) -> Response:
    """The page of testbeds: each one's last report, and its cases' noise and detectable change."""
    tracked = db.scalars(cases.matching(project).limit(_MOST_CASES)).all()
    stretch, judged = recent.Stretch(db, project), _newest_judgements(db, project, tracked)
    silent = {report.key for report in reports.of_project(db, project) if report.is_silent}
    measured = [
        _CaseRow(
            case,
            values,
            trend.noise(np.array([ns for _, ns in values], float)),
            judged.get((case.testbed_key, case.name, case.ranks)),
        )
        for case, values in recent.totals(db, tracked, stretch)
    ]
    testbeds = [
        _Testbed(
            row.testbed_key,
            row.testbed_name,
            row.testbed_key in silent,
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


def _newest_judgements(
    db: Session, project: Project, tracked: Sequence[TrackedCase]
) -> dict[tuple[str, str, int], CaseComparison]:
    """From each case's last comparison that had a baseline. By testbed, case and rank count."""
    wanted = {(case.testbed_key, case.name, case.ranks) for case in tracked}
    lately = select(StoredResult.id).filter_by(project_id=project.id)
    ids = db.scalars(lately.order_by(StoredResult.id.desc()).limit(_LOOKED_AT)).all()
    key = CaseVerdict.testbed_key, CaseVerdict.name, CaseVerdict.ranks
    judged = select(*key, func.max(CaseVerdict.result_id)).group_by(*key)
    judged = judged.where(CaseVerdict.result_id.in_(ids), CaseVerdict.verdict.in_(_JUDGED))
    newest = {
        (testbed, name, ranks): result_id
        for testbed, name, ranks, result_id in db.execute(judged.where(~CaseVerdict.excluded))
        if (testbed, name, ranks) in wanted
    }
    contents = select(StoredComparison.result_id, StoredComparison.content)
    opened = {
        (result_id, case.name): case
        for result_id, content in db.execute(
            contents.where(StoredComparison.result_id.in_(set(newest.values())))
        )
        for case in unpack(Comparison, content).cases
    }
    return {key: case for key, each in newest.items() if (case := opened.get((each, key[1])))}


@router.post("/testbeds/{testbed}/retire")
def retire(page: Page, db: Database, project: ManagedProject, testbed: Label) -> Response:
    """Leave a testbed out of health until its next upload, and return to the page of testbeds."""
    curation.retire(db, project, testbed)
    return page.go_to(project, "testbeds")
