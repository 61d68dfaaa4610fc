"""Stored comparisons, and the links that open them."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Comparison
from phasewatch.reports.markdown import Section
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult


def section(db: Session, project: Project, result_id: int, public_url: str) -> Section:
    stored = db.get_one(StoredComparison, result_id)
    key = "" if project.public else f"?key={stored.link_key}"
    link = f"{public_url}/p/{project.name}/comparisons/{result_id}{key}"
    return Section(unpack(Comparison, stored.content), link)


def of_pull_request(db: Session, project: Project, pr: int, public_url: str) -> list[Section]:
    """The latest comparison on each testbed, for the commit that was first seen last.

    So a late job of an older push does not take the comment back.
    """
    rows = db.execute(
        select(StoredResult.id, StoredResult.commit_sha, StoredResult.testbed_key)
        .where(StoredResult.project_id == project.id, StoredResult.pr == pr)
        .order_by(StoredResult.id)
    ).all()
    newest = list(dict.fromkeys(row.commit_sha for row in rows))[-1]
    latest = {row.testbed_key: row.id for row in rows if row.commit_sha == newest}
    return [section(db, project, result_id, public_url) for result_id in latest.values()]
