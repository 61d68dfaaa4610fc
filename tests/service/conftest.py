import time
import uuid
from itertools import count

import httpx
import pytest
from sqlalchemy import select

from phasewatch_service.projects import registry, tokens
from phasewatch_service.projects.scopes import Scope
from phasewatch_service.storage.database import new_session, open_database
from phasewatch_service.tasks.queue import Task
from tests.conftest import missing
from tests.support import timings
from tools.fake_github import FakeGitHub
from tools.local_postgres import LocalPostgres, find_initdb
from tools.local_service import LocalService

_pull_requests = count(1)

# For long tests whose queries other tests already send to PostgreSQL.
postgresql_in_stress = pytest.mark.parametrize(
    "new_database",
    ["sqlite", pytest.param("postgresql", marks=pytest.mark.stress)],
    indirect=True,
    scope="session",
)


@pytest.fixture(scope="session")
def postgres():
    with LocalPostgres(find_initdb() or missing("PostgreSQL")) as server:
        yield server


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """Makes the address of an empty database."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database')}/phasewatch.db"


@pytest.fixture(scope="session")
def database_url(new_database):
    return new_database()


@pytest.fixture(scope="session")
def engine(database_url):
    engine = open_database(database_url)
    yield engine
    engine.dispose()


@pytest.fixture(scope="session")
def github():
    with FakeGitHub("unset/unset") as github:
        yield github


@pytest.fixture(scope="session")
def service(database_url, github, tmp_path_factory):
    """One server for all tests, each of which has a project of its own."""
    folder = tmp_path_factory.mktemp("service")
    with LocalService(folder, github, PHASEWATCH_DATABASE_URL=database_url) as service:
        yield service
    assert "Traceback" not in service.log.read_text()


class Project:
    def __init__(self, service, engine, public=True):
        self.name, self._engine = f"lab/{uuid.uuid4().hex}", engine
        with new_session(engine) as db, db.begin():
            row = registry.create(db, self.name, public)
            self.tokens = {scope.value: tokens.issue(db, row, scope)[1] for scope in Scope}
        self.id, self.token = row.id, self.tokens["upload"]
        self.http = httpx.Client(base_url=service.url, timeout=60, verify=False)  # no TLS to set up

    def post(self, content, **context):
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.http.post("/api/v1/results", content=content, params=context, headers=headers)

    def upload(self, result, **context):
        return self.post(result.to_json(), **context).raise_for_status().json()

    def verdict(self, result, **context):
        return self.upload(result, **context)["comparison"]["verdict"]

    def commits(self, numbers, make=timings.result):
        """Uploads `make(n)` as the commit `c{n}`, whose parent is `c{n - 1}`."""
        return [self.upload(make(n), commit=f"c{n}", parent=f"c{n - 1}") for n in numbers]

    def call(self, method, route, json=None, **query):
        """A route of the project in the API, as its admin."""
        address = f"/api/v1/projects/{self.name}/{route}".rstrip("/")
        headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
        return self.http.request(method, address, json=json, params=query, headers=headers)

    def get(self, route, **query):
        return self.call("GET", route, **query).raise_for_status().json()

    def settle(self, *kinds, seconds=60):
        """Waits until the project's background work, or that of these kinds, is done."""
        waiting = select(Task.kind, Task.failure).where(Task.project_id == self.id)
        waiting = waiting.where(Task.kind.in_(kinds)) if kinds else waiting
        deadline = time.monotonic() + seconds
        with new_session(self._engine) as db:
            while left := db.execute(waiting).all():
                assert time.monotonic() < deadline, left
                db.rollback()
                time.sleep(0.02)


@pytest.fixture
def new_project(service, engine, github):
    def create(public=True):
        project = Project(service, engine, public)
        github.repository = project.name
        return project

    return create


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def pr():
    return next(_pull_requests)
