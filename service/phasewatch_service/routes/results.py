"""The API for stored results and their comparisons."""

import gzip
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse

from phasewatch.comparison.outcome import Comparison
from phasewatch.model.base import Label, Model
from phasewatch.model.result import PullNumber, Sha
from phasewatch.reports import markdown, rows
from phasewatch.reports.overview import csv_text
from phasewatch_service.orchestration import curation
from phasewatch_service.results import catalogue, comparisons
from phasewatch_service.results.catalogue import Upload
from phasewatch_service.routes import api
from phasewatch_service.routes.access import AdministeredProject, ReadableProject
from phasewatch_service.routes.api import Id, Page, Paging
from phasewatch_service.routes.dependencies import Database, Limited
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import StoredComparison

router = api.router("results", api.OF_PROJECT)

Report = Annotated[Literal["json", "csv", "markdown"], Query(alias="format")]


class Exclusion(Model):
    """`excluded` is the reason for setting a result aside, or null to take it back."""

    excluded: Label | None  # the reason, or null to take the result back


@router.get("/results", response_model=Page[Upload], responses=api.ALSO_CSV)
def list_results(
    project: ReadableProject,
    db: Database,
    paging: Paging,
    commit: Sha | None = None,
    branch: Label | None = None,
    pr: PullNumber | None = None,
    testbed: Label | None = None,
    form: api.Format = "json",
) -> Page[Upload] | Response:
    """The project's uploads with their verdicts, the newest first.

    `commit` may be the first seven or more characters of a SHA. `testbed` is a testbed's key.
    """
    commit = commit and catalogue.full_sha(db, project, commit)
    wanted = {"commit_sha": commit, "branch": branch, "pr": pr, "testbed_key": testbed}
    found = catalogue.listed(db, project, paging.limit + 1, paging.cursor, **wanted)
    items = found[: paging.limit]
    page = Page[Upload](items=items, next=items[-1].id if len(found) > paging.limit else None)
    if form == "csv":
        return paging.as_csv(page, [i.model_dump(mode="json") for i in items], *Upload.model_fields)
    return page


@router.get("/results/{result_id}")
def get_result(project: ReadableProject, db: Database, result_id: Id) -> Upload:
    """One upload's commit, testbed and verdict. Its measurements are at `/file`."""
    row = catalogue.get(db, project, result_id)
    return catalogue.described(row, db.get_one(StoredComparison, row.id))


@router.get("/results/{result_id}/file")
def get_result_file(project: ReadableProject, db: Database, result_id: Id) -> Response:
    """The result file, byte for byte as it was uploaded."""
    content = gzip.decompress(catalogue.get(db, project, result_id).content)
    return Response(content, media_type="application/json")


@router.patch("/results/{result_id}")
def exclude_result(
    project: AdministeredProject, db: Database, result_id: Id, change: Exclusion
) -> Upload:
    """Keep a bad result out of baselines, noise, trends and steps, or take it back."""
    curation.exclude(db, project, catalogue.get(db, project, result_id), change.excluded)
    return get_result(project, db, result_id)


@router.delete("/results/{result_id}", status_code=204)
def delete_result(project: AdministeredProject, db: Database, result_id: Id) -> None:
    """Delete a result for good. Needs the scope `admin`.

    The comparisons and steps that rested on it are worked out again in the background.
    """
    curation.remove(db, project, catalogue.get(db, project, result_id))


@router.get("/results/{result_id}/comparison", response_model=Comparison, responses=api.ALSO_CSV)
def get_comparison(
    project: ReadableProject, db: Database, result_id: Id, form: Report = "json"
) -> Response:
    """How the result compares with the best baseline that has arrived so far."""
    stored = db.get_one(StoredComparison, catalogue.get(db, project, result_id).id)
    return report(unpack(Comparison, stored.content), form)


@router.get("/comparison", response_model=Comparison, responses=api.ALSO_CSV)
async def compare_commits(
    request: Request,
    project: ReadableProject,
    db: Database,
    limits: Limited,
    base: Sha,
    head: Sha,
    testbed: Label | None = None,
    base_testbed: Label | None = None,
    form: Report = "json",
) -> Response:
    """Compare the stored results of any two commits.

    Give `testbed` if they share several, and `base_testbed` to take the base from another one.
    """
    limits.count(project.id, "comparisons")
    return await limits.in_turn(
        request,
        lambda: report(comparisons.between(db, project, base, head, testbed, base_testbed), form),
    )


def report(comparison: Comparison, form: str) -> Response:
    """A comparison as a response in `csv` or `markdown`. Any other `form` gives JSON."""
    if form == "csv":
        return api.csv_response(csv_text(rows.rows(comparison), rows.COLUMNS))
    if form == "markdown":
        return PlainTextResponse(markdown.render([markdown.Section(comparison)]))
    return Response(comparison.model_dump_json(), media_type="application/json")
