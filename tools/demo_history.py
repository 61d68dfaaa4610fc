"""A simulated project with a long history, so that every page of the dashboard has news.

Only its timings are made up: the service finds the verdicts and the steps.
"""

import hashlib
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from sqlalchemy import Engine, select, update
from sqlalchemy.orm import Session

from phasewatch.comparison.outcome import Verdict
from phasewatch.model.case import Case, Failure
from phasewatch.model.result import Commit, Result, Testbed
from phasewatch.model.upload import UploadContext
from phasewatch.readers import result_file
from phasewatch.verdicts import compare
from phasewatch_service.orchestration import indexing, rejudging
from phasewatch_service.orchestration.uploads import ingest, new_row
from phasewatch_service.projects import registry, tokens
from phasewatch_service.projects.scopes import Scope
from phasewatch_service.results import judging
from phasewatch_service.storage.database import new_session
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult
from phasewatch_service.tasks import queue
from tools import demo_solver
from tools.demo_solver import Kernel, Machine, Phase, Solver

PROJECT = "demo/simulated"
COMMITS = 90
_SHOWN = 6  # commits, on the project's first page

_EVERY_COMMIT = Machine("Simulated H100", 1, 0.004)
_EVERY_OTHER = Machine("Simulated A100", 1.55, 0.005)
_FUSED, _CHECKED, _UNCHECKED, _RENAMED, _SPIKE, _DRIVER, _SPILLED = 14, 26, 36, 44, 52, 61, 78
_MHD = 56  # the second case is younger
_CREEP = range(25, 70)
_STORY = {
    _FUSED: "Fuse the two flux kernels",
    _CHECKED: "Check the state after every update",
    _UNCHECKED: "Check the state only in debug builds",
    _RENAMED: "Say which limiter this is",
    _SPILLED: "Use an entropy-stable volume flux",
}
_PULL_REQUESTS = {
    211: "Tidy the mesh reader",
    212: "Try a new time integrator",
    213: "Keep the limiter's bounds in shared memory",
    214: "Split the mesh by element count",
    215: "Add a gravity term to the surface flux",
}
_DEEDS = ("Test", "Document", "Tidy", "Simplify", "Rename variables in", "Fix a warning in")
_THINGS = ("the mesh reader", "the build", "the examples", "the output", "the restart files")


def sha(number: int) -> str:
    return hashlib.sha1(f"simulated {number}".encode()).hexdigest()


def _solver(number: int, pr: int | None, ranks: int) -> Solver:
    step, rhs = ("time step",), ("time step", "rhs")
    spilled = number >= _SPILLED and ranks == 1
    volume = Kernel("volume_flux", *((318, 50, 96) if spilled else (270, 50, 64)))
    surface = [Kernel("prolong_to_faces", 52), Kernel("riemann_solve", 128)]
    if number >= _FUSED:
        gravity = pr == 215 and ranks == 1
        surface = [Kernel("surface_flux", *((168, 50, 80) if gravity else (136, 50, 56)))]
    surface += [Kernel("lift_to_volume", 34)]
    limiter = "positivity limiter" if number >= _RENAMED else "limiter"
    crept = min(max(number - _CREEP.start, 0) / len(_CREEP), 1) * (ranks == 1)
    mpi_ms, uneven = (124, 1.4) if pr == 214 else (85, 1.06)
    halo = Phase(4, (Kernel("pack_halo", 14),), mpi_ms, uneven)
    return {
        ("set-up",): Phase(9),
        ("set-up", "read mesh"): Phase(36 * (1.9 if number == _SPIKE else 1)),
        step: Phase(3),
        rhs: Phase(2),
        (*rhs, "volume integral"): Phase(3, (volume, Kernel("apply_jacobian", 41))),
        **({(*rhs, "halo exchange"): halo} if ranks > 1 else {}),
        (*rhs, "surface flux"): Phase(3, (*surface,)),
        (*rhs, "source terms"): Phase(2, (Kernel("sources", 47),)),
        (*step, "update"): Phase(
            30 if _CHECKED <= number < _UNCHECKED else 6, (Kernel("axpy", 62),)
        ),
        (*step, limiter): Phase(4, (Kernel("limit", 58 if pr == 213 else 84),)),
        ("write output",): Phase(58 * (1 + 0.45 * crept)),
    }


def _result(number: int, machine: Machine, commit: Commit, pr: int | None = None) -> Result:
    driver = "580.65" if number >= _DRIVER else "575.57"
    sizes = {"euler": 1} | ({"mhd": 4} if machine is _EVERY_COMMIT and number >= _MHD else {})
    cases = [
        demo_solver.case(name, _solver(number, pr, ranks), machine, commit.sha, driver, ranks)
        for name, ranks in sizes.items()
    ]
    if pr == 212:
        failure = Failure(kind="exit", message="The command ended with status 1: NaN in step 12.")
        cases[0] = Case(name=cases[0].name, failure=failure)
    return Result(commit=commit, testbed=Testbed(gpu=machine.gpu), cases=cases)


def uploads() -> Iterator[tuple[UploadContext, Result]]:
    rng, now = random.Random(0), datetime.now(UTC)
    for number in range(COMMITS):
        subject = _STORY.get(number) or f"{rng.choice(_DEEDS)} {rng.choice(_THINGS)}"
        time = now - timedelta(hours=3 + 17 * (COMMITS - 1 - number))
        commit = Commit(sha=sha(number), subject=subject, committed_at=time)
        context = UploadContext(commit=commit.sha, parent=sha(number - 1) if number else None)
        for machine in [_EVERY_COMMIT] if number % 2 else [_EVERY_COMMIT, _EVERY_OTHER]:
            yield context, _result(number, machine, commit)
    for pr, subject in _PULL_REQUESTS.items():
        time = now - timedelta(minutes=10 + 35 * (max(_PULL_REQUESTS) - pr))
        commit = Commit(sha=sha(pr), subject=subject, committed_at=time)
        context = UploadContext(commit=commit.sha, pr=pr, base=sha(COMMITS - 1))
        yield context, _result(COMMITS - 1, _EVERY_COMMIT, commit, pr)


def load(engine: Engine) -> str:
    """Returns an admin token of the project. Uneventful commits are left for `judge_the_rest`."""
    eventful = {sha(number) for number in (*_STORY, _SPIKE, *range(COMMITS - _SHOWN, COMMITS))}
    with new_session(engine) as db:
        project = registry.create(db, PROJECT, public=True)
        secret = tokens.issue(db, project, Scope.ADMIN, "demo")[1]
        for context, result in uploads():
            store = ingest if context.pr or context.commit in eventful else _store_unjudged
            store(db, project, context, result.to_json().encode())
        of_project = update(StoredResult).filter_by(project_id=project.id)
        db.execute(of_project.values(uploaded_at=StoredResult.committed_at))
        db.commit()
    return secret


def _store_unjudged(db: Session, project: Project, context: UploadContext, content: bytes) -> None:
    """Comparing is nine tenths of the cost of an upload."""
    result = result_file.parse(content)
    db.add(row := new_row(project, context, result, content))
    db.flush()
    indexing.index(db, project, row, result)
    rejudging.store(
        db, project, row, judging.Judgement(result, compare(None, result), [], {}, row.id)
    )


def judge_the_rest(engine: Engine) -> None:
    """Has the service compare them in the background, the newest first."""
    with new_session(engine) as db, db.begin():
        rows = select(StoredResult).join(StoredComparison).join(Project)
        rows = rows.where(Project.name == PROJECT, StoredComparison.verdict == Verdict.NO_BASELINE)
        for row in db.scalars(rows.order_by(StoredResult.id.desc())).all():
            queue.enqueue(db, row.project_id, rejudging.TASK, str(row.id))
