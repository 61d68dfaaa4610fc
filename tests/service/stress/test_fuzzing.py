import random

import pytest

from tests.service.conftest import Project
from tests.support.absurd import absurd, recorded
from tests.support.timings import result, slow
from tools.local_service import LocalService

pytestmark = pytest.mark.stress

# Most requests name things that exist, so that they reach the code behind the look-ups.
SETTINGS = """
[dictionaries]
cases.values = ["solver"]
commits.values = ["c1", "c2", "c19"]
results.values = RESULTS

[parameters]
"path.owner" = "OWNER"
"path.name" = "NAME"
"path.result_id" = { dictionary = "results", probability = 0.8 }
"query.case" = { dictionary = "cases", probability = 0.8 }
"query.base" = { dictionary = "commits", probability = 0.8 }
"query.head" = { dictionary = "commits", probability = 0.8 }
"""


def test_schemathesis_finds_no_server_error(sh, database_url, engine, github, tmp_path):
    settings = {"PHASEWATCH_DATABASE_URL": database_url, "PHASEWATCH_RATE_LIMIT": "999999"}
    with LocalService(tmp_path, github, **settings) as service:
        project = Project(service, engine)
        receipts = project.commits(range(20), lambda n: slow(n) if n >= 12 else result(n))
        project.settle()
        owner, name = project.name.split("/")
        known = SETTINGS.replace("RESULTS", str([each["result_id"] for each in receipts[3:12]]))
        sh.write("schemathesis.toml", known.replace("OWNER", owner).replace("NAME", name))
        done = sh(
            *("schemathesis", "run", f"{service.url}/api/v1/openapi.json"),
            *("--checks=not_a_server_error,response_schema_conformance", "--seed=1"),
            *("--header", f"Authorization: Bearer {project.tokens['admin']}"),
            # After these, the token would open nothing more.
            "--exclude-operation-id-regex=^(delete_project|revoke_token)",
            "--phases=coverage,fuzzing",
            "--max-examples=60",
        )
        print(done.stdout)
        assert project.get("")["name"] == project.name
    log = service.log.read_text()
    assert "Traceback" not in log
    for route in ("series", "comparison", "steps"):  # so it got past the checks of access
        assert f'/{route}", "status": 200' in log


def test_absurd_figures_in_a_valid_result_break_nothing(database_url, engine, github, tmp_path):
    with LocalService(tmp_path, github, PHASEWATCH_DATABASE_URL=database_url) as service:
        project, rng = Project(service, engine), random.Random(0)
        github.repository = project.name
        for number in range(120):
            data = absurd(recorded("heat-plain", "heat"), rng, number)
            for pr in ({"pr": 1}, {}):
                place = {"commit": f"c{number}", "parent": f"c{number - 1}", **pr}
                answer = project.post(data, **place)
                assert answer.status_code == 201, (number, service.log.read_text()[-3000:])
            project.http.get(answer.json()["url"]).raise_for_status()
        project.settle()
        for route in ("export", "series", "steps"):
            project.get(route, case="heat")
    assert "Traceback" not in service.log.read_text()
