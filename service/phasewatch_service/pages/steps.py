"""The steps on the baseline branch, as a list to work through."""

from functools import partial
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from sqlalchemy.orm import Session

from phasewatch.model.run import Part
from phasewatch.model.summary import Figure
from phasewatch_dashboards import sparkline
from phasewatch_service.errors import not_found
from phasewatch_service.history import cases, series
from phasewatch_service.history.trends import Trend
from phasewatch_service.orchestration import decisions
from phasewatch_service.orchestration.decisions import Decision
from phasewatch_service.pages.forms import Fields, Manager, filled
from phasewatch_service.pages.page import OF_PROJECT, Offset, Page, Rows
from phasewatch_service.routes.access import ReadableProject
from phasewatch_service.routes.api import Id
from phasewatch_service.routes.dependencies import Database
from phasewatch_service.steps import triage
from phasewatch_service.steps.tables import State
from phasewatch_service.storage.tables import Project

router = APIRouter(prefix=f"{OF_PROJECT}/steps")

_STEPS = 25
_AROUND = 25  # commits on each side of a step, in its small chart
_MOST_DRAWN = 200

_List = Literal["open", "gains", "accepted", "dismissed", "fixed"]
_LISTS: dict[_List, tuple[State, bool | None]] = {  # the state, and whether they are slower
    "open": (State.NEW, True),
    "gains": (State.NEW, False),
    "accepted": (State.ACCEPTED, None),
    "dismissed": (State.DISMISSED, None),
    "fixed": (State.FIXED, None),
}


@router.get("")
def listed(
    page: Page, db: Database, project: ReadableProject, show: _List = "open", skip: Offset = 0
) -> Response:
    """One page of the list of steps that `show` names, newest first. CSV and JSON have them all."""
    state, slower = _LISTS[show]
    chosen = partial(triage.listed, db, project, states=[state], slower=slower)

    def rows() -> Rows:
        return [row for step in chosen() for row in step.rows()]

    steps = chosen(limit=_STEPS + 1, offset=skip)
    return page.show(
        "steps",
        project,
        rows,
        shown=show,
        counts=_counts(db, project),
        steps=steps[:_STEPS],
        following=skip + _STEPS if steps[_STEPS:] else None,
    )


def _counts(db: Session, project: Project) -> dict[_List, int]:
    counts = triage.counts(db, project)
    return {
        name: sum(counts[state, each] for each in (True, False) if slower in (None, each))
        for name, (state, slower) in _LISTS.items()
    }


@router.get("/{step_id}.svg")
def picture(page: Page, db: Database, project: ReadableProject, step_id: Id) -> Response:
    """A step's sparkline as SVG, with its suspect commits marked.

    It is an image of its own, so that a list costs the same however many steps it has.
    """
    step = triage.get(db, project, step_id)
    origin = step.origins[0]
    tracked = cases.one(db, project, step.case, step.testbed, step.ranks)
    start = step.position - step.measured.count
    end, since = step.position + _AROUND, max(start - _AROUND, 0)
    history = Trend(db, tracked, project.baseline_branch, _MOST_DRAWN, end, since)
    whole: Figure = "gpu_ns" if origin.part in (Part.KERNEL, Part.COPY) else "wall_ns"
    figure = origin.part if origin.path and origin.part else whole
    if origin.metric:
        samples = series.of_metric(history, origin.metric.name)
    else:
        samples = series.of_phase(history, origin.path, figure)
    if not samples:
        raise not_found()
    places = range(samples[0].position, samples[-1].position + 1)
    line = sparkline.of([(sample.position, sample.median or 0) for sample in samples], places)
    suspects = [sparkline.across(place, places) for place in (start, start + step.measured.count)]
    return page.image("step", line=line, suspects=suspects, slower=step.slower)


@router.get("/{step_id}")
def one(page: Page, db: Database, project: ReadableProject, step_id: Id) -> Response:
    """The page of one step, which notifications link to. A withdrawn step is a 404."""
    if not (found := triage.listed(db, project, step_id=step_id)):
        raise HTTPException(
            404, "There is no such step. One is withdrawn when later commits show that it was none."
        )
    about = {"shown": None, "counts": _counts(db, project), "following": None}
    return page.show("steps", project, found[0].rows, 200, steps=found, **about)


@router.post("/{step_id}")
def decide(page: Page, db: Database, manager: Manager, step_id: Id, fields: Fields) -> Response:
    """Store the form's decision on a step, and return to the list it came from, or to the step."""
    decisions.decide(db, manager.project, step_id, filled(Decision, fields), manager.name)
    if listing := fields.get("show"):
        return page.go_to(manager.project, "steps", show=listing)
    return page.go_to(manager.project, f"steps/{step_id}")
