"""A service that is a GitHub App on an Enterprise Server, with SQLite."""

import json
from itertools import count

import pytest
from sqlalchemy import delete

from phasewatch_service.github import oidc
from phasewatch_service.github.tables import TrustedRepository
from phasewatch_service.projects import registry
from phasewatch_service.storage.database import new_session, open_database
from tests.service.conftest import Project
from tools.fake_github import FakeGitHub
from tools.fake_github.identity import signed
from tools.local_service import LocalService

SECRET = "It's a Secret to Everybody"

_comments = count(1)


@pytest.fixture(scope="package")
def hub():
    with FakeGitHub("unset/unset", enterprise=True) as github:
        github.collaborators = {"maintainer": "write", "reader": "read"}
        yield github


@pytest.fixture(scope="package")
def app(hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (folder / "key.pem").write_text(hub.identity.app_key)
    with LocalService(
        folder,
        hub,
        PHASEWATCH_GITHUB_TOKEN="",
        PHASEWATCH_GITHUB_APP_ID=str(hub.identity.app_id),
        PHASEWATCH_GITHUB_APP_KEY="key.pem",
        PHASEWATCH_GITHUB_WEBHOOK_SECRET=SECRET,
    ) as service:
        service.engine = open_database(f"sqlite:///{folder}/phasewatch.db")
        yield service
        service.engine.dispose()
    log = service.log.read_text()
    assert [word for word in ("Traceback", "ghs_", "eyJ", SECRET) if word in log] == []


class Installed(Project):
    def __init__(self, app, hub):
        super().__init__(app, app.engine)
        self.hub, hub.repository = hub, self.name
        for held in (hub.check_runs, hub.all_comments, hub.pulls, hub.faults, hub.branches):
            held.clear()
        with new_session(app.engine) as db, db.begin():
            db.execute(delete(TrustedRepository))
            oidc.trust(db, registry.by_name(db, self.name), hub.id)

    def delivered(self):
        self.settle("compare", "accept", "github", "check")

    def seen(self, pr, head):
        """The check, and the one comment."""
        self.delivered()
        [comment] = self.hub.comments(pr) or [{"body": None}]
        return self.hub.check(head), comment["body"]

    def tell(self, state, **context):
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.http.post(
            "/api/v1/jobs", json={"state": state}, params=context, headers=headers
        )

    def hook(self, event, secret=SECRET, **payload):
        repository = {"repository": {"id": self.hub.id, "full_name": self.name.upper()}}
        body = json.dumps(repository | payload).encode()
        headers = signed(secret, event, body)
        return self.http.post("/api/v1/github/webhook", content=body, headers=headers).status_code

    def says(self, pr, login, text, number=None, **more):
        comment = {"id": number or next(_comments), "body": text, "user": {"login": login}}
        issue = {"number": pr, "pull_request": {"url": "…"}}
        event = {"action": "created", "issue": issue, "comment": comment}
        return self.hook("issue_comment", **event | more)


@pytest.fixture
def repo(app, hub):
    return Installed(app, hub)
