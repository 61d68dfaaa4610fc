"""The comparison that a comment links to, and that of any two commits."""

import re
import secrets

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Comparison
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import Name
from phasewatch_service.errors import ChooseTestbed, not_found
from phasewatch_service.github import accepting, outbox
from phasewatch_service.history import branches
from phasewatch_service.pages import testbeds
from phasewatch_service.pages.page import OF_PROJECT, Page
from phasewatch_service.projects import registry
from phasewatch_service.results import catalogue, comparisons
from phasewatch_service.results.loading import context_of, testbed_key
from phasewatch_service.routes.access import ReadableProject, may_read
from phasewatch_service.routes.api import Id
from phasewatch_service.routes.dependencies import Database, Limited
from phasewatch_service.routes.results import report
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison

router = APIRouter(prefix=OF_PROJECT)

_SUGGESTED = 60


@router.get("/comparisons/{result_id}")
def stored(
    page: Page, db: Database, owner: str, name: str, result_id: Id, key: str = ""
) -> Response:
    """A result's stored comparison. In a private project, its `key` opens it without a token."""
    if not (project := registry.by_name(db, f"{owner}/{name}")):
        raise not_found()
    result = catalogue.get(db, project, result_id)
    row = db.get_one(StoredComparison, result_id)
    keyed = secrets.compare_digest(key.encode(), row.link_key.encode())
    if not keyed and not may_read(project, page.visitor):
        raise not_found()
    comparison = unpack(Comparison, row.content)
    if page.form != "html":
        return report(comparison, page.form)
    comparison = comparison.at(result.head_sha or result.commit_sha)
    on_github = outbox.is_on_github(result.placement)
    accepted = accepting.granted(db, project, result.pr) if result.pr and on_github else []
    return page.show(
        "comparison",
        project,
        list,
        result=result,
        comparison=comparison,
        accepted=accepted,
        on_github=on_github,
        branch=_with_trend(db, project, context_of(result).base_branch or result.branch),
    )


def _with_trend(db: Session, project: Project, branch: str | None) -> str | None:
    """The branch, if it has a trend of its own. None stands for the baseline branch."""
    known = branch != project.baseline_branch and branch in branches.names(db, project.id)
    return branch if known else None


@router.get("/compare")
async def on_request(
    page: Page,
    db: Database,
    project: ReadableProject,
    limits: Limited,
    base: Name = "",
    head: Name = "",
    testbed: Name = "",
    base_testbed: Name = "",
) -> Response:
    """The form for comparing any two commits, with their comparison once both are given."""
    chosen = {"base": _sha(base), "head": _sha(head), "testbed": testbed}
    chosen |= {"base_testbed": base_testbed}

    def form(comparison: Comparison | None = None, problem: str = "") -> Response:
        head = comparison.head if comparison else None
        return page.show(
            "compare",
            project,
            list if comparison else None,
            422 if problem else 200,
            chosen=chosen,
            comparison=comparison,
            problem=problem,
            suggested=catalogue.listed(db, project, _SUGGESTED),
            testbeds=testbeds.names(db, project),
            branch=_with_trend(db, project, head.branch if head else None),
        )

    def compared() -> Response:
        where = testbed or None, base_testbed or None
        try:
            comparison = comparisons.between(db, project, chosen["base"], chosen["head"], *where)
        except PhasewatchError as error:
            if page.form != "html":
                raise
            return form(
                problem=error.for_people if isinstance(error, ChooseTestbed) else str(error)
            )
        chosen["testbed"] = testbed_key(comparison.testbed)
        return form(comparison) if page.form == "html" else report(comparison, page.form)

    if not chosen["base"] or not chosen["head"]:
        return await run_in_threadpool(form)
    limits.count(project.id, "comparisons")
    return await limits.in_turn(page.request, compared)


def _sha(pasted: str) -> str:
    """It may come with spaces, in capitals, or as its address on GitHub."""
    sha = re.split("[?#]", pasted)[0].strip().rstrip("/").rpartition("/")[2]
    return sha.lower() if re.fullmatch("[0-9A-F]{7,}", sha) else sha
