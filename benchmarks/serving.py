"""Whether the service stays quick as history grows, on SQLite and PostgreSQL. All is simulated."""

import gzip
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from sqlalchemy import Engine, func, select, text

from benchmarks.filling import fill, sha
from benchmarks.measuring import PHASEWATCH, cost_of, report
from benchmarks.simulation import Machine, Program
from phasewatch.model.result import Result
from phasewatch_service.projects import registry, tokens
from phasewatch_service.storage.database import new_session, open_database
from phasewatch_service.tasks.queue import Task
from tools.local_postgres import LocalPostgres, find_initdb
from tools.local_service import LocalService

_RUNS, _SAMPLES, _REPEATS, _RUNNERS = 5, 24, 7, 32
_PROJECT = "lab/simulated"


class Jobs:
    def __init__(self, phases: int, cases: int = 1) -> None:
        self._program = Program(phases, Machine(), np.random.default_rng(0), cases)
        self.samples = [self.new() for _ in range(_SAMPLES)]

    def new(self, slowdown: float = 0) -> Result:
        return self._program.job(_RUNS, slowdown)[0]


@dataclass
class Served:
    engine: Engine
    http: httpx.Client
    commits: int

    def upload(self, body: bytes, **context: str | int) -> None:
        self.http.post("/api/v1/results", content=body, params=context).raise_for_status()

    def upload_pr(self, body: bytes, pr: int) -> None:
        self.upload(body, commit=f"pr{pr}", pr=pr, base=sha(self.commits - 1))

    def upload_main(self, body: bytes) -> None:
        self.upload(body, commit=sha(self.commits), parent=sha(self.commits - 1))
        self.commits += 1

    def get(self, route: str, **query: str | int) -> None:
        self.http.get(f"/api/v1/projects/{_PROJECT}/{route}", params=query).raise_for_status()

    def compare(self) -> None:
        self.get("comparison", base=sha(self.commits - 2), head=sha(self.commits - 1))

    def trend(self) -> None:
        self.get("series", case="case 0", path="phase 250", limit=500)

    def settle(self) -> None:
        with new_session(self.engine) as db:
            while db.scalar(select(func.count(Task.id))):
                db.rollback()
                time.sleep(0.05)

    def stored_bytes(self) -> int:
        query = {
            "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
            "postgresql": "SELECT pg_database_size(current_database())",
        }[self.engine.dialect.name]
        with self.engine.connect() as connection:
            return int(connection.scalar(text(query)) or 0)


@contextmanager
def serving(postgres: LocalPostgres | None, jobs: Jobs, commits: int) -> Iterator[Served]:
    with TemporaryDirectory() as folder:
        address = postgres.new_database() if postgres else f"sqlite:///{folder}/phasewatch.db"
        engine = open_database(address)
        with new_session(engine) as db:
            project = registry.create(db, _PROJECT)
            headers = {"Authorization": f"Bearer {tokens.issue(db, project)[1]}"}
            fill(db, project, jobs.samples, commits)
        with (
            LocalService(Path(folder), PHASEWATCH_DATABASE_URL=address) as service,
            httpx.Client(base_url=service.url, headers=headers, timeout=300) as http,
        ):
            yield Served(engine, http, commits)
        engine.dispose()


def _packed(result: Result) -> bytes:
    return gzip.compress(result.to_json().encode(), compresslevel=5)


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _growth(jobs: Jobs, small: Served, large: Served) -> None:
    bodies = [_packed(jobs.new()) for _ in range(2 * _REPEATS)]
    actions: dict[str, Callable[[Served, int], None]] = {
        "upload to verdict, pull request": lambda served, n: served.upload_pr(bodies[n], n + 1),
        "upload to verdict, main": lambda served, n: served.upload_main(bodies[-1 - n]),
        "comparison": lambda served, _: served.compare(),
        "trend of 500 commits": lambda served, _: served.trend(),
    }
    for name, action in actions.items():
        times: tuple[list[float], list[float]] = [], []
        for number in range(_REPEATS):  # in turns, so that both feel the same machine
            for served, own in zip((small, large), times, strict=True):
                own.append(_seconds(partial(action, served, number)))
                served.settle()
        report(f"{name}, 5,000 commits, s", median(times[1]))
        report("  times that with 500", median(times[1]) / median(times[0]), "1.5 at most")


def _crowd(jobs: Jobs, served: Served) -> None:
    bodies, quiet = [_packed(jobs.new()) for _ in range(_RUNNERS)], _seconds(served.trend)
    started, reads = time.perf_counter(), []
    with ThreadPoolExecutor(_RUNNERS) as pool:
        uploads = [pool.submit(served.upload_pr, body, 100 + n) for n, body in enumerate(bodies)]
        while not all(upload.done() for upload in uploads):
            reads.append(_seconds(served.trend))
            time.sleep(0.2)
    errors = sum(upload.exception() is not None for upload in uploads)
    report(f"{_RUNNERS} uploads at once, errors", errors, "0")
    report("  uploads a second", _RUNNERS / (time.perf_counter() - started))
    report("  a trend meanwhile, median, times that at rest", median(reads) / quiet)
    report("  the slowest, s", max(reads))


def _against_offline(postgres: LocalPostgres | None, jobs: Jobs, shape: str) -> None:
    with serving(postgres, jobs, _SAMPLES) as served, TemporaryDirectory() as folder:
        files, online, offline = (Path(folder, "base"), Path(folder, "head")), [], []
        jobs.samples[-1].save(files[0])
        for number in range(3):
            (head := jobs.new(0.1)).save(files[1])
            online.append(_seconds(partial(served.upload_pr, _packed(head), number + 1)))
            offline.append(cost_of(PHASEWATCH, "compare", *files, "--format", "json").seconds)
    report(f"upload to verdict, 3,500 phases {shape}, s", min(online))
    report("  times `phasewatch compare`", min(online) / min(offline), "3 at most")


def main() -> None:
    usual, wide, many = Jobs(500), Jobs(3500), Jobs(3500, cases=20)
    with LocalPostgres(find_initdb() or sys.exit("Install PostgreSQL."), durable=True) as server:
        for name, postgres in (("SQLite", None), ("PostgreSQL", server)):
            print(name, flush=True)
            with ExitStack() as stack:
                small, large = (
                    stack.enter_context(serving(postgres, usual, n)) for n in (500, 5000)
                )
                grown = large.stored_bytes() - small.stored_bytes()
                report("stored for a result of 500 phases and 5 runs, kB", grown / 4500 / 1000)
                _growth(usual, small, large)
                _crowd(usual, large)
            _against_offline(postgres, wide, "in one case")
            _against_offline(postgres, many, "in 20 cases")


if __name__ == "__main__":
    main()
