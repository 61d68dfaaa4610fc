from tests.service.conftest import Project
from tests.support.timings import result, slow
from tools.local_service import LocalService

# Most requests name things that exist, so that they reach the code behind the look-ups.
SETTINGS = """
[dictionaries]
cases.values = ["solver"]
commits.values = ["c1", "c2", "c19"]

[parameters]
"path.owner" = "OWNER"
"path.name" = "NAME"
"query.case" = { dictionary = "cases", probability = 0.8 }
"query.base" = { dictionary = "commits", probability = 0.8 }
"query.head" = { dictionary = "commits", probability = 0.8 }
"""


def test_schemathesis_finds_no_server_error(sh, database_url, engine, github, tmp_path):
    settings = {"PHASEWATCH_DATABASE_URL": database_url, "PHASEWATCH_RATE_LIMIT": "999999"}
    with LocalService(tmp_path, github, **settings) as service:
        project = Project(service, engine)
        project.commits(range(20), lambda n: slow(n) if n >= 12 else result(n))
        project.settle()
        owner, name = project.name.split("/")
        sh.write("schemathesis.toml", SETTINGS.replace("OWNER", owner).replace("NAME", name))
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
