import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event

from phasewatch import compare
from phasewatch.model.upload import UploadContext
from phasewatch_service.app import create_app
from phasewatch_service.orchestration.uploads import ingest
from phasewatch_service.projects import registry, tokens
from phasewatch_service.results import admission, batches, comparisons, loading, pooling
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.storage.database import new_session, open_database
from tests.support.results import measured, on_host
from tests.support.timings import case, result


def test_the_service_says_what_compare_says(project):
    base, head = measured(on_host, 4), measured(on_host, 4, 1, flux=6)
    assert project.verdict(base, commit="a") == "no_baseline"
    answer = project.upload(head, commit="b", parent="a")["comparison"]
    assert answer["findings"] == compare(base, head).to_dict()["findings"] != []
    assert (answer["base"]["sha"], answer["head"]["sha"]) == ("a", "b")


def test_a_result_that_windows_saved_serves_as_a_baseline(project):
    project.post(result().to_json().encode("utf-16"), commit="a").raise_for_status()
    assert project.verdict(result(1), commit="b", parent="a") == "unchanged"


def test_a_repeated_upload_is_stored_once_and_commented_once(project, github, pr):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: project.upload(result(), commit="a", pr=pr), range(8)))
    project.settle("github")
    assert sum(answer["created"] for answer in answers) == 1
    assert len({answer["result_id"] for answer in answers}) == len(github.comments(pr)) == 1


def test_jobs_of_one_commit_that_arrive_together_all_add_their_runs(project):
    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(lambda n: project.upload(result(n), commit="a")["result_id"], range(6)))
    project.settle("compare")
    assert project.get(f"results/{max(ids)}/comparison")["cases"][0]["head_runs"] == 24
    assert project.get("series", case="solver")["items"][0]["runs"] == 24


def edited(change):
    def edit(text):
        change(data := json.loads(text), data["cases"][0])
        return json.dumps(data).encode()

    return edit


def with_run(**fields):
    return edited(lambda _, case: case["runs"][0].update(fields))


def with_phases(count, parent, prefix=""):
    names = {"name": [f"{prefix}{k}" for k in range(count)], "domain": [None] * count}
    return edited(
        lambda _, case: case.update(phases=names | {"parent": [*map(parent, range(count))]})
    )


def with_wall(value):
    return edited(lambda _, case: case["runs"][0]["columns"].update(wall_ns=[value] * 4))


ANCIENT = {"sha": "a", "committed_at": "0001-01-01T00:00:00+02:00"}
BAD_UPLOADS = {
    "cut off": (lambda text: text[:-50], 422, "truncated"),
    "cut-off gzip": (lambda text: gzip.compress(text)[:-50], 422, "truncated"),
    "other JSON": (lambda text: b"[]", 422, "not a result"),
    "newer": (edited(lambda data, _: data.update(schema_version=9)), 422, "schema_version 9"),
    "NUL": (lambda text: text.replace(b"flux", rb"\u0000"), 422, "NUL"),
    "surrogate": (lambda text: text.replace(b"flux", rb"\ud800"), 422, "name"),
    "NaN": (with_wall(float("nan")), 422, "wall_ns.0: Input should be a finite number"),
    "negative": (with_wall(-1), 422, "wall_ns.0: Input should be greater than or equal to 0"),
    "cases": (edited(lambda data, _: data.update(cases=[{}] * 5001)), 422, "at most 5000"),
    "phases": (with_phases(20_001, lambda row: -1), 422, "at most 20000"),
    "depth": (with_phases(129, lambda row: row - 1), 422, "limit of 128"),
    "bomb": (lambda text: gzip.compress(b" " * 10**6) * 65, 413, "64.0 MB unpacked"),
    "year 1": (edited(lambda data, _: data.update(commit=ANCIENT)), 422, "year 1"),
    "surrogate in a note": (with_run(machine={"host": "\ud800"}), 422, "valid"),
    "runs": (
        edited(lambda data, _: data.update(cases=[{"runs": [0] * 1000}] * 101)),
        413,
        "runs in",
    ),
    "paths": (with_phases(128, lambda row: row - 1, "x" * 1900), 413, "paths of all phases"),
    "objects": (with_run(details=[{}] * 200_000), 413, 'in memory for the case "solver"'),
    "large": (lambda text: b" " * 33 * 10**6, 413, "32.0 MB as sent"),
}


@pytest.mark.parametrize("fault", BAD_UPLOADS)
def test_bad_uploads_are_refused_by_name(project, fault):
    spoil, status, message = BAD_UPLOADS[fault]
    answer = project.post(spoil(result().to_json().encode()), commit="a")
    assert (answer.status_code, answer.json()["status"]) == (status, status)
    assert message in answer.json()["message"]
    assert project.get("results")["items"] == project.get("cases")["items"] == []


def test_only_a_large_result_is_told_to_shed_cases(project):
    headers, place = (
        {"Authorization": f"Bearer {project.token}"},
        {"commit": "a", "pr": 1, "job": "a"},
    )
    note = project.http.post("/api/v1/jobs", content=b" " * 10**6, params=place, headers=headers)
    assert (note.status_code, "cases" in note.json()["message"]) == (413, False)
    assert "fewer cases" in project.post(b" " * 33 * 10**6, commit="a").json()["message"]


@pytest.mark.parametrize(
    "place", [{"commit": "a b"}, {"branch": "a\0"}, {"ancestors": ["a"] * 101}]
)
def test_a_bad_place_is_refused_by_name(project, place):
    answer = project.post(result().to_json(), **{"commit": "a"} | place)
    assert answer.status_code == 422
    assert answer.json()["message"].startswith(*place)


def test_a_large_result_is_judged_in_batches_as_it_would_be_whole(tmp_path, monkeypatch):
    def suite(seed, slowed=None):
        names = [f"case {k}" for k in range(6)]
        cases = [case(seed, {"step/flux": 90 if n == slowed else 80}, n, suite="s") for n in names]
        return result().model_copy(update={"cases": cases})

    def judged(name):
        with new_session(engine := open_database(f"sqlite:///{tmp_path}/{name}.db")) as db:
            project = registry.create(db, "lab/suite")
            for n in range(4):
                content = suite(n, "case 4" if n == 3 else None).to_json().encode()
                row, _ = ingest(
                    db, project, UploadContext(commit=f"c{n}", parent=f"c{n - 1}"), content
                )
            stored = comparisons.section(db, project, row.id, "").comparison
            asked = comparisons.between(db, project, "c2", "c3")
        engine.dispose()
        return [
            ([(c.name, c.verdict, c.history) for c in each.cases], each.warnings)
            for each in (stored, asked)
        ], [(f.case, f.change, pytest.approx(f.evidence.threshold)) for f in stored.findings]

    whole = judged("whole")
    monkeypatch.setattr(batches, "_BATCH_BYTES", 50_000)
    monkeypatch.setattr(loading, "_LARGEST_REMEMBERED", 0)
    monkeypatch.setattr(admission, "_SMALL", 0)
    assert judged("in batches") == whole
    assert [finding[0] for finding in whole[1]] == ["case 4"]


def test_an_answer_that_would_be_too_long_keeps_its_verdicts(monkeypatch):
    monkeypatch.setattr(batches, "_LONGEST_ANSWER", 3000)
    whole = compare(result(), result(1, {"step/flux": 120, "step/update": 60, "step/limit": 5}))
    cut = batches.joined([whole])
    assert 0 < len(cut.findings) < len(whole.findings)
    assert (cut.cases[0].verdict, cut.warnings[-1].code) == ("regression", "too_long")


def test_a_job_whose_phases_are_too_many_to_pool_stands_alone(monkeypatch):
    monkeypatch.setattr(pooling, "MAX_PHASES", 6)
    jobs = [case(n, {f"step/only {name}": 1}) for n, name in enumerate("abc")]
    assert {run.job for run in pooling.pooled(jobs).runs} == {"job 1", "job 2"}


def test_one_file_for_two_branches_counts_once(project):
    for branch in ("topic", "main"):
        project.upload(result(), commit="a", branch=branch)
    assert project.get("series", case="solver")["items"][0]["runs"] == 4


def test_a_full_disk_is_named(tmp_path):
    engine = open_database(address := f"sqlite:///{tmp_path}/full.db")
    with new_session(engine) as db, db.begin():
        token = tokens.issue(db, registry.create(db, "lab/full"))[1]
    event.listen(engine, "checkout", lambda sqlite, *_: sqlite.execute("PRAGMA max_page_count = 1"))
    http = TestClient(create_app(ServiceSettings(database_url=address), engine))
    headers = {"Authorization": f"Bearer {token}"}
    content = result(runs=500).to_json()
    for answer in (
        http.post("/api/v1/results?commit=a", content=content, headers=headers),
        http.get("/readyz"),
    ):
        assert (answer.status_code, "is full" in answer.json()["message"]) == (503, True)
    engine.dispose()
