import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import httpx
import pytest

from tests.conftest import missing
from tools.fake_github import FakeGitHub
from tools.local_service import LocalService


@pytest.fixture(scope="session")
def postgres():
    """A real server of the tests' own. It refuses to run as root."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which(
        "initdb"
    )
    if not initdb:
        missing("PostgreSQL")
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, **user)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()

        def run(program, *arguments):
            line = [Path(initdb).with_name(program), *arguments]
            subprocess.run(line, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        def new_database():
            name = f"test_{uuid.uuid4().hex}"
            run("createdb", "--host=127.0.0.1", f"--port={port}", "--username=test", name)
            return f"postgresql://test@127.0.0.1:{port}/{name}"

        run(
            "initdb",
            "--pgdata=data",
            "--username=test",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        )
        options = f"-p {port} -h 127.0.0.1 -k '' -F"
        run("pg_ctl", "start", "--pgdata=data", "--wait", "--log=log", "-o", options)
        yield new_database
        run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database_url(request, tmp_path_factory):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres")()
    return f"sqlite:///{tmp_path_factory.mktemp('database')}/phasewatch.db"


@pytest.fixture(scope="module")
def github():
    with FakeGitHub("unset/unset") as github:
        yield github


@pytest.fixture(scope="module")
def service(database_url, github, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with LocalService(folder, github, PHASEWATCH_DATABASE_URL=database_url) as service:
        yield service
    assert "Traceback" not in service.log.read_text()


class Project:
    def __init__(self, service, name, token):
        self.name, self.token = name, token
        self.http = httpx.Client(base_url=service.url, timeout=60)

    def post(self, content, **placement):
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.http.post("/api/v1/results", content=content, params=placement, headers=headers)

    def upload(self, result, **placement):
        return self.post(result.to_json(), **placement).raise_for_status().json()

    def verdict(self, result, **placement):
        return self.upload(result, **placement)["comparison"]["verdict"]


@pytest.fixture
def new_project(service, database_url, github):
    from sqlalchemy.orm import Session

    from phasewatch_service.projects import registry
    from phasewatch_service.storage.database import open_database

    engine = open_database(database_url)

    def create(public=True):
        name = github.repository = f"lab/{uuid.uuid4().hex}"
        with Session(engine) as db, db.begin():
            return Project(
                service, name, registry.issue_token(db, registry.create(db, name, public))
            )

    yield create
    engine.dispose()


@pytest.fixture
def project(new_project):
    return new_project()
