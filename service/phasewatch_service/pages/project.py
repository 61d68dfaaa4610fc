"""The list of projects, a project's first page, and its badge."""

from fastapi import APIRouter, Response

from phasewatch import words
from phasewatch.model.base import Name
from phasewatch_service.health import status
from phasewatch_service.health.status import Health
from phasewatch_service.history import cases
from phasewatch_service.pages import recent
from phasewatch_service.pages.page import OF_PROJECT, Offset, Page, Rows
from phasewatch_service.projects import registry
from phasewatch_service.routes.access import ReadableProject
from phasewatch_service.routes.dependencies import Database
from phasewatch_service.steps.triage import StepOnMain

router = APIRouter()

_CASES, _CHANGES, _GROUPS = 50, 6, 4


@router.get("/")
def projects(page: Page, db: Database) -> Response:
    """The front page: the public projects, and those that the visitor has a token for."""
    visible = registry.visible(db, page.visitor.project_ids)

    def rows() -> Rows:
        return [{"name": each.name, "public": each.public} for each in visible]

    return page.show("projects", None, rows, projects=visible)


@router.get(OF_PROJECT)
def overview(
    page: Page, db: Database, project: ReadableProject, q: Name = "", skip: Offset = 0
) -> Response:
    """A project's first page: health, recent commits and pull requests, and each case's total.

    `q` filters cases by name and testbed. Those with an open slowdown come first.
    """
    stretch, health = recent.Stretch(db, project), status.of_project(db, project)
    failing = {(each.case, each.testbed) for each in health.failing}
    stepped = {(step.case, step.testbed, step.ranks) for step in health.open}
    tracked = db.scalars(cases.matching(project)).all()
    terms = q.casefold().split()
    found = [c for c in tracked if all(t in f"{c.name} {c.testbed_name}".casefold() for t in terms)]
    found.sort(key=lambda case: (case.name, case.testbed_key, case.ranks) not in stepped)

    def rows() -> Rows:
        sha_at = {position: sha for sha, position in stretch.position.items()}
        return [
            {"case": case.name, "testbed": case.testbed_name, "ranks": case.ranks}
            | {"position": position, "total_ns": ns}
            | {"branch": project.baseline_branch, "commit": sha_at[position]}
            for case, values in recent.totals(db, found, stretch)
            for position, ns in values
        ]

    return page.show(
        "project",
        project,
        rows,
        health=health,
        failing=failing,
        groups=_grouped(health.open),
        stretch=stretch,
        tracked=tracked,
        totals=recent.totals(db, found[skip:][:_CASES], stretch),
        following=skip + _CASES if len(found) > skip + _CASES else None,
        search=q,
        commits=recent.commits(db, project, stretch, _CHANGES),
        pull_requests=recent.pull_requests(db, project, _CHANGES),
        public_url=page.settings.public_url,
    )


@router.get(f"{OF_PROJECT}/badge.svg")
def badge(page: Page, db: Database, project: ReadableProject) -> Response:
    """The project's health as an SVG badge."""
    health = status.of_project(db, project)
    reasons = {
        Health.SLOWER: words.plural(len(health.open), "open step"),
        Health.UNKNOWN: health.unknown[0].kind.replace("_", " ") if health.unknown else "",
    }
    text = ": ".join(filter(None, [health.health, reasons.get(health.health)]))
    return page.image("badge", text=text, health=health.health)


def _grouped(steps: list[StepOnMain]) -> list[list[StepOnMain]]:
    """One change, as several cases and testbeds saw it. The one that places it best is first."""

    def alike(one: StepOnMain, other: StepOnMain) -> bool:
        near = abs(one.position - other.position) < max(one.measured.count, other.measured.count)
        return near and (one.shape, one.origins[0].path) == (other.shape, other.origins[0].path)

    groups, left = list[list[StepOnMain]](), steps
    while left and len(groups) < _GROUPS:
        groups.append([step for step in left if step is left[0] or alike(step, left[0])])
        left = [step for step in left[1:] if not alike(step, left[0])]
    return [sorted(group, key=lambda step: step.suspects.count) for group in groups]
