"""What the pages need from the database."""

from sqlalchemy.orm import Session

from phasewatch.model.base import PhasePath
from phasewatch.model.summary import Figure
from phasewatch_dashboards.views import CaseLine, Measured, UploadLine
from phasewatch_service.history import cases as tracked_cases
from phasewatch_service.history import series
from phasewatch_service.history.trends import Trend
from phasewatch_service.results import catalogue
from phasewatch_service.storage.tables import Project

TREND_COMMITS = 200
_RECENT_UPLOADS = 30


def cases(db: Session, project: Project) -> list[CaseLine]:
    """The newest total of each case on each testbed."""
    return [
        CaseLine(case.name, case.testbed_key, case.testbed_name, last.commit, last.median)
        for case in db.scalars(tracked_cases.matching(project)).all()
        for last in series.of_phase(Trend(db, case, project.baseline_branch, 1), (), "wall_ns")
    ]


def recent_uploads(db: Session, project: Project) -> list[UploadLine]:
    return [
        UploadLine(u.id, u.commit, u.branch, u.pr, u.uploaded_at, u.verdict, u.headline)
        for u in catalogue.listed(db, project, _RECENT_UPLOADS)
    ]


def measured(trend: Trend, path: PhasePath, figure: Figure) -> list[Measured]:
    return [
        Measured(s.result_id, s.commit, s.subject, s.low, s.median, s.high)
        for s in series.of_phase(trend, path, figure)
    ]
