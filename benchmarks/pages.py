"""Whether pages stay quick and small as history grows: 3,500 phases, 500 and 5,000 commits.

All is simulated. Give `postgresql` as the argument for that database. It needs 5 GB of disk.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

from fastapi.testclient import TestClient
from sqlalchemy import delete, event, select
from sqlalchemy.orm import Session

from benchmarks.filling import fill, sha
from benchmarks.serving import Jobs
from phasewatch.history.model import Origin
from phasewatch.model.result import Result
from phasewatch.model.run import Part
from phasewatch.model.upload import UploadContext
from phasewatch_service.app import create_app
from phasewatch_service.history.tables import TrackedCase
from phasewatch_service.orchestration.uploads import ingest
from phasewatch_service.projects import registry, tokens
from phasewatch_service.projects.scopes import Scope
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.steps.figures import StepFigures
from phasewatch_service.steps.tables import State, StoredStep
from phasewatch_service.storage.database import new_session, open_database
from phasewatch_service.tasks.queue import Task
from tools.local_postgres import LocalPostgres, find_initdb

_PHASES, _COMMITS, _REPEATS = 3500, (500, 5000), 9
_STEP_EVERY, _OPEN_STEPS = 50, 5
_HOME = "/p/lab/simulated"


class Site:
    """The application without its workers, in this process, where its queries can be counted."""

    def __init__(self, address: str, jobs: Jobs, slowed: Result, commits: int) -> None:
        self.engine, self._queries = open_database(address), 0
        with new_session(self.engine) as db:
            project = registry.create(db, "lab/simulated")
            token = tokens.issue(db, project, Scope.ADMIN)[1]
            fill(db, project, jobs.samples, commits)
            step = _add_steps(db, commits)
            context = UploadContext(commit="slowed", pr=1, base=sha(commits - 1))
            result, _ = ingest(db, project, context, slowed.to_json().encode())
            db.execute(delete(Task))
            db.commit()
        app = create_app(ServiceSettings(database_url=address), self.engine)
        self._http = TestClient(app, headers={"Authorization": f"Bearer {token}"})
        event.listen(self.engine, "before_cursor_execute", self._count)
        phase = "/phase?case=case+0&path=phase+250"
        self.pages = {
            "project": "",
            "case": "/case?case=case+0",
            "phase": phase,
            "comparison": f"/comparisons/{result.id}",
            "any two commits": f"/compare?base={sha(commits - 2)}&head={sha(commits - 1)}",
            "steps": "/steps",
            "a step's picture": f"/steps/{step}.svg",
            "results": "/results",
            "a commit": f"/results?commit={sha(commits - 1)}",
            "testbeds": "/testbeds",
            "settings": "/settings",
            "badge": "/badge.svg",
            "phase, every commit": f"{phase}&commits=5000",
        }
        self.pages = {name: _HOME + address for name, address in self.pages.items()}
        self.pages["health, by the API"] = "/api/v1/projects/lab/simulated/status"

    def _count(self, *_: object) -> None:
        self._queries += 1

    def load(self, address: str) -> tuple[float, int, int]:
        """Seconds, queries, and bytes as they are sent."""
        self._queries, started = 0, time.perf_counter()
        answer = self._http.get(address).raise_for_status()
        return time.perf_counter() - started, self._queries, answer.num_bytes_downloaded


def _add_steps(db: Session, commits: int) -> int:
    """Their number grows with the history; all but the newest are accepted."""
    case_id = db.scalars(select(TrackedCase.id)).one()
    times = {"before_ns": 4e5, "after_ns": 5e5, "change": 0.25}
    origin = Origin(path=("phase 250",), part=Part.HOST, relative_to="phase", **times)
    figures = StepFigures(shape="step", origins=[origin], total_before_ns=1e9, total_after_ns=1e9)
    for number in range(_STEP_EVERY, commits, _STEP_EVERY):
        step = StoredStep(case_id=case_id, slower=True, figures=figures.model_dump(mode="json"))
        step.good_sha, step.commit_sha, step.bad_sha = sha(number - 1), sha(number), sha(number)
        step.state = State.NEW if number >= commits - _OPEN_STEPS * _STEP_EVERY else State.ACCEPTED
        db.add(step)
    db.commit()
    return step.id


@contextmanager
def _databases() -> Iterator[list[str]]:
    if sys.argv[1:] == ["postgresql"]:
        with LocalPostgres(find_initdb() or sys.exit("Install PostgreSQL.")) as server:
            yield [server.new_database() for _ in _COMMITS]
    else:
        with TemporaryDirectory() as folder:
            yield [f"sqlite:///{folder}/{commits}.db" for commits in _COMMITS]


def main() -> None:
    jobs = Jobs(_PHASES)
    slowed = jobs.new(0.3)
    with _databases() as addresses, ExitStack() as stack:
        sites = [Site(a, jobs, slowed, n) for a, n in zip(addresses, _COMMITS, strict=True)]
        for site in sites:
            stack.callback(site.engine.dispose)
        shared = sum(sites[0].load(f"/phasewatch.{kind}")[2] for kind in ("css", "js", "svg"))
        print(f"The style sheet, the script and the icon are {shared / 1000:.0f} kB, sent once.")
        print("Goals: at most 1.5 times the time with 500 commits, as many queries, under 500 kB.")
        print(f"{'page':22}{'ms':>8}{'times':>8}{'queries':>12}{'kB':>8}")
        for name in sites[0].pages:
            # In turns, so that both feel the same machine. The fastest of each counts.
            rounds = [[s.load(s.pages[name]) for s in sites] for _ in range(_REPEATS)]
            (short, few, _), (long, many, sent) = map(min, zip(*rounds, strict=True))
            ms, ratio = 1000 * long, long / short
            print(f"{name:22}{ms:8.0f}{ratio:8.2f}{f'{few}, {many}':>12}{sent / 1000:8.1f}")


if __name__ == "__main__":
    main()
