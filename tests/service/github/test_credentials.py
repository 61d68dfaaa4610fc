"""The App's tokens, and uploads by OIDC."""

import time

import jwt
import pytest

from phasewatch import PhasewatchError
from phasewatch_service import cli
from phasewatch_service.github.credentials import Credentials
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.tasks.queue import Failed
from tests.support.timings import result


@pytest.fixture
def job(repo, app):
    """Uploads with an OIDC token that has these claims."""

    def upload(context, signer="oidc", **claims):
        usual = {"repository_id": "1", "event_name": "push", "ref": "refs/heads/main", "sha": "a"}
        repo.token = repo.hub.identity.oidc_token(usual | {"aud": app.url} | claims, signer)
        return repo.post(result().to_json(), **{"commit": "a"} | context).status_code

    return upload


def test_an_expired_foreign_or_forged_token_stores_nothing(repo, job):
    assert job({}, exp=int(time.time()) - 120) == 401
    assert job({}, nbf=int(time.time()) + 120) == 401
    assert job({}, aud="https://another.invalid") == 401
    assert job({}, iss="https://another.invalid") == 401
    assert job({}, signer="app") == 401
    assert job({}, repository_id="2", repository=repo.name) == 401
    assert "project trust OWNER/NAME 2" in repo.post("{}", commit="a").json()["message"]
    repo.token = jwt.encode({"repository_id": "1"}, None, "none", {"kid": "fake-key"})
    assert repo.post(result().to_json(), commit="a").status_code == 401
    assert repo.get("results")["items"] == []
    assert job({}) == 201
    admins = repo.http.get(
        f"/api/v1/projects/{repo.name}/tokens", headers={"Authorization": f"Bearer {repo.token}"}
    )
    assert admins.status_code == 403


def test_only_a_branchs_own_job_writes_history(job):
    of_pull = {"event_name": "pull_request", "ref": "refs/pull/7/merge"}
    assert job({"branch": "main"}, **of_pull) == 403
    assert job({"pr": 8}, **of_pull) == 403
    assert job({"pr": 7}, **of_pull) == 201
    assert job({"branch": "pull-request/7"}, ref="refs/heads/pull-request/7") == 403
    for event in ("workflow_run", "pull_request_target", "issue_comment"):
        assert job({"branch": "main"}, event_name=event) == 403
    release = {"ref": "refs/heads/release"}
    assert job({}, **release) == job({"branch": "release", "commit": "b"}, **release) == 403
    assert job({"branch": "release"}, **release) == 201


def test_trust_is_given_and_taken_on_the_command_line(repo, app, job, monkeypatch):
    monkeypatch.setenv("PHASEWATCH_DATABASE_URL", str(app.engine.url))
    cli.app(["project", "distrust", repo.name], standalone_mode=False)
    assert job({}) == 401
    cli.app(["project", "trust", repo.name, "1"], standalone_mode=False)
    assert job({}) == 201
    cli.app(["project", "create", "lab/another"], standalone_mode=False)
    with pytest.raises(PhasewatchError, match=f"{repo.name} trusts that repository"):
        cli.app(["project", "trust", "lab/another", "1"], standalone_mode=False)


def test_the_apps_token_is_kept_until_it_is_refused(hub, repo):
    settings = ServiceSettings(
        github_api_url=hub.url,
        github_app_id=hub.identity.app_id,
        github_app_key=hub.identity.app_key.replace("\n", "\\n"),
    )
    credentials = Credentials(settings)

    def token():
        with credentials.client(repo.name, "comment") as github:
            github.get("issues/1/comments")
            return github.token

    first = token()
    assert token() == first
    del hub.identity.actors[first]
    with pytest.raises(Failed) as refused:
        token()
    assert not refused.value.lasting
    assert token() != first
    for bad in ("-----BEGIN secret", "/no/such/secret", None):
        with pytest.raises(PhasewatchError, match="APP_KEY") as error:
            Credentials(settings.model_copy(update={"github_app_key": bad}))
        assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("api", "issuer"),
    [
        ("", "https://token.actions.githubusercontent.com"),
        ("https://api.lab.ghe.com/", "https://token.actions.lab.ghe.com"),
        ("https://git.lab.example/api/v3", "https://git.lab.example/_services/token"),
    ],
)
def test_the_issuer_follows_from_the_kind_of_github(monkeypatch, api, issuer):
    monkeypatch.setenv("PHASEWATCH_GITHUB_API_URL", api)
    assert ServiceSettings.from_environment().github_oidc_issuer == issuer
