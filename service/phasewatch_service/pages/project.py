"""The list of projects, a project's first page, and its badge."""

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.comparison.outcome import Verdict
from phasewatch.model.base import Name
from phasewatch.stats.change_points import FEWEST_COMMITS
from phasewatch_service.dependencies import Database
from phasewatch_service.history import cases
from phasewatch_service.pages import recent
from phasewatch_service.pages.page import OF_PROJECT, Offset, Page, Rows
from phasewatch_service.projects import registry
from phasewatch_service.projects.access import ReadableProject
from phasewatch_service.steps import triage
from phasewatch_service.steps.tables import State
from phasewatch_service.steps.triage import StepOnMain
from phasewatch_service.storage.tables import Project

router = APIRouter()

_CASES, _CHANGES, _GROUPS = 50, 6, 4


@router.get("/")
def projects(page: Page, db: Database) -> Response:
    visible = registry.visible(db, page.visitor.project if page.visitor else None)

    def rows() -> Rows:
        return [{"name": each.name, "public": each.public} for each in visible]

    return page.show("projects", None, rows, projects=visible)


@router.get(OF_PROJECT)
def overview(
    page: Page, db: Database, project: ReadableProject, q: Name = "", skip: Offset = 0
) -> Response:
    stretch, steps = recent.Stretch(db, project), _slowdowns(db, project)
    stepped = {(step.case, step.testbed, step.ranks) for step in steps}
    tracked = db.scalars(cases.matching(project)).all()
    terms = q.casefold().split()
    found = [c for c in tracked if all(t in f"{c.name} {c.testbed_name}".casefold() for t in terms)]
    found.sort(key=lambda case: (case.name, case.testbed_key, case.ranks) not in stepped)

    def rows() -> Rows:
        return [
            {"case": case.name, "testbed": case.testbed_name, "ranks": case.ranks}
            | {"position": position, "total_ns": ns}
            for case, values in recent.totals(db, found, stretch)
            for position, ns in values
        ]

    return page.show(
        "project",
        project,
        rows,
        steps=steps,
        groups=_grouped(steps),
        stretch=stretch,
        too_short=stretch.count < FEWEST_COMMITS,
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
    newest = [each.verdict for each in recent.commits(db, project, recent.Stretch(db, project), 1)]
    if newest == [Verdict.FAILED]:
        return page.image("badge", text="failed", tone="bad")
    if steps := _slowdowns(db, project):
        return page.image("badge", text=words.plural(len(steps), "open step"), tone="bad")
    if newest == [Verdict.REGRESSION]:
        return page.image("badge", text="regression", tone="bad")
    return page.image("badge", text="steady" if newest else "no results", tone=newest and "good")


def _slowdowns(db: Session, project: Project) -> list[StepOnMain]:
    """The open ones, the costliest for its case first."""

    def cost(step: StepOnMain) -> float:
        added = sum(origin.after_ns - origin.before_ns for origin in step.origins)
        return added / step.total_before_ns if step.total_before_ns else step.origins[0].change

    steps = triage.listed(db, project, states=[State.NEW], slower=True)
    return sorted(steps, key=cost, reverse=True)


def _grouped(steps: list[StepOnMain]) -> list[list[StepOnMain]]:
    """One change, as several cases and testbeds saw it. The one that places it best is first."""

    def alike(one: StepOnMain, other: StepOnMain) -> bool:
        near = abs(one.position - other.position) < max(one.suspects.count, other.suspects.count)
        return near and (one.shape, one.origins[0].path) == (other.shape, other.origins[0].path)

    groups, left = list[list[StepOnMain]](), steps
    while left and len(groups) < _GROUPS:
        groups.append([step for step in left if step is left[0] or alike(step, left[0])])
        left = [step for step in left[1:] if not alike(step, left[0])]
    return [sorted(group, key=lambda step: step.suspects.count) for group in groups]
