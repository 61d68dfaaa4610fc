import json
import shutil
from datetime import timedelta

import pytest
from fastapi import HTTPException
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select, update

from phasewatch import PhasewatchError
from phasewatch_service.operations import backups
from phasewatch_service.orchestration import curation
from phasewatch_service.projects import registry
from phasewatch_service.routes.limits import RequestLimits
from phasewatch_service.schema import METADATA
from phasewatch_service.storage.columns import now
from phasewatch_service.storage.database import new_session, open_database
from phasewatch_service.storage.tables import StoredResult
from tests.conftest import ROOT, need
from tests.support.timings import result


def test_probes_and_metrics(project):
    project.commits([0])
    assert project.http.get("/readyz").json() == {"status": "ready"}
    text = project.http.get("/metrics").text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    uploads = {"method": "POST", "route": "upload", "status": "201"}
    assert next(s.value for s in samples if s.labels == uploads) >= 1
    assert {"kind": "steps", "state": "waiting"} in [sample.labels for sample in samples]
    assert project.name not in text


def test_a_project_past_its_rate_is_told_to_wait_and_others_are_not():
    limits = RequestLimits(per_minute=2)
    for project, what in [(1, "uploads")] * 2 + [(2, "uploads"), (1, "comparisons")]:
        limits.count(project, what)
    with pytest.raises(HTTPException, match=r"429: .* 2 uploads a minute") as refusal:
        limits.count(1, "uploads")
    assert 0 < int(refusal.value.headers["Retry-After"]) <= 60


def test_retention_takes_only_idle_pull_requests_and_trials(project, engine):
    places = [{}, {"pr": 1}, {"pr": 2}, {"trial": True}]
    old = [project.upload(result(), commit="old", **place)["result_id"] for place in places]
    new = project.upload(result(), commit="new", pr=2)["result_id"]
    project.settle("github", "check")
    with new_session(engine) as db:
        long_ago = now() - timedelta(days=31)
        db.execute(
            update(StoredResult).where(StoredResult.id.in_(old)).values(uploaded_at=long_ago)
        )
        db.commit()
        assert [curation.prune(db, days) for days in (None, 32, 30)] == [0, 0, 2]
    assert [upload["id"] for upload in project.get("results")["items"]] == [new, old[2], old[0]]


def rows(engine):
    with engine.connect() as connection:
        return {
            name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in METADATA.tables.items()
        }


def test_a_backup_restores_whole(project, engine, new_database, tmp_path):
    project.commits(range(3))
    backups.back_up(engine, file := tmp_path / "my backup?.db")
    restored = open_database(new_database())
    backups.restore(restored, file)
    for name in ("projects", "tokens", "results", "summaries", "places"):  # no task changes these
        assert rows(restored)[name] == rows(engine)[name] != []
    with new_session(restored) as db:
        assert registry.create(db, "lab/next").id > project.id

    (cut := tmp_path / "cut").write_bytes(file.read_bytes()[:-8192])
    for refused, message in [
        (lambda: backups.back_up(engine, file), "exists already"),
        (lambda: backups.restore(restored, file), "holds projects already"),
        (lambda: backups.restore(restored, ROOT / "README.md"), "no backup"),
        (lambda: backups.restore(restored, cut), "no backup|damaged"),
    ]:
        with pytest.raises(PhasewatchError, match=message):
            refused()
    restored.dispose()


def test_the_compose_file_is_valid_and_has_no_password_of_its_own(sh, tmp_path):
    need("docker-compose")
    sh.folder = tmp_path  # Compose cannot start in a folder with % in its name
    shutil.copy(ROOT / "docker-compose.yml", sh.folder)
    assert "password of your own" in sh("docker-compose", "config", status=1).stderr
    sh.write(".env", "POSTGRES_PASSWORD='p@ss/w:rd'\nPHASEWATCH_PR_RETENTION_DAYS=90\n")
    services = json.loads(sh("docker-compose", "config", "--format=json").stdout)["services"]
    settings = services["service"]["environment"]
    assert settings["PGPASSWORD"] == services["database"]["environment"]["POSTGRES_PASSWORD"]
    assert settings["PHASEWATCH_PR_RETENTION_DAYS"] == "90"
