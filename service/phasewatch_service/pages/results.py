"""What was uploaded, for the project or for one commit, and setting a bad result aside."""

from fastapi import APIRouter, Response

from phasewatch import words
from phasewatch.model.base import Label, Model
from phasewatch.model.result import PullNumber, Sha
from phasewatch_service.errors import not_found
from phasewatch_service.history import ancestry
from phasewatch_service.orchestration import curation
from phasewatch_service.pages.forms import Fields, ManagedProject, filled, require_current
from phasewatch_service.pages.page import OF_PROJECT, Page, Position, Rows
from phasewatch_service.results import catalogue
from phasewatch_service.routes.access import ReadableProject
from phasewatch_service.routes.api import MOST_ITEMS, Id
from phasewatch_service.routes.dependencies import Database

router = APIRouter(prefix=f"{OF_PROJECT}/results")

_RESULTS = 50


class _Exclusion(Model):
    reason: Label


def version_of(excluded: str | None) -> str:
    """A checksum of a result's reason for exclusion, by which a stale form is recognised."""
    return words.checksum(repr(excluded))


@router.get("")
def listed(
    page: Page,
    db: Database,
    project: ReadableProject,
    commit: Sha | None = None,
    pr: PullNumber | None = None,
    before: Position = None,
) -> Response:
    """The page of uploads, newest first, perhaps of one commit or pull request.

    `before` is a result id, below which the page starts. An unknown commit is a 404.
    """
    commit = commit and catalogue.full_sha(db, project, commit)
    most = _RESULTS if page.form == "html" else MOST_ITEMS
    found = catalogue.listed(db, project, most + 1, before, commit_sha=commit, pr=pr)
    if commit and not found and not ancestry.known(db, project.id, [commit]):
        raise not_found()

    def rows() -> Rows:
        return [upload.model_dump() for upload in found[:most]]

    following = found[most - 1].id if found[most:] else None
    data = {"uploads": found[:most], "following": following, "commit": commit, "pr": pr}
    return page.show("results", project, rows, 200, version_of=version_of, **data)


@router.post("/{result_id}/exclude")
def exclude(
    page: Page, db: Database, project: ManagedProject, result_id: Id, fields: Fields
) -> Response:
    """Exclude a result with the form's reason, and go to its commit. A stale form gets a 409."""
    row = catalogue.get(db, project, result_id)
    require_current(fields, version_of(row.excluded), "This result has")
    curation.exclude(db, project, row, filled(_Exclusion, fields).reason)
    return page.go_to(project, "results", commit=row.commit_sha)


@router.post("/{result_id}/restore")
def restore(
    page: Page, db: Database, project: ManagedProject, result_id: Id, fields: Fields
) -> Response:
    """Take an excluded result back, and go to its commit. A stale form gets a 409."""
    row = catalogue.get(db, project, result_id)
    require_current(fields, version_of(row.excluded), "This result has")
    curation.exclude(db, project, row, None)
    return page.go_to(project, "results", commit=row.commit_sha)
