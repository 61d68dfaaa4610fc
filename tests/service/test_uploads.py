import gzip
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from phasewatch import Result, compare
from phasewatch.model.case import Case, Failure
from phasewatch.model.result import Commit
from phasewatch_service.storage.database import open_database
from phasewatch_service.storage.tables import Base
from tests.support.results import measured, on_host
from tools.fake_github import Answer, Fault

FAILED = Result(cases=[Case(name="solver", failure=Failure(kind="exit", message="It crashed."))])
_pull_requests = count(1)


@cache
def result(seed=0, **options):
    return measured(on_host, 4, seed, **options)


@pytest.fixture
def pr():
    return next(_pull_requests)


def test_the_service_says_what_compare_says(project):
    assert project.verdict(result(), commit="a") == "no_baseline"
    answer = project.upload(result(1, flux=6), commit="b", parent="a")["comparison"]
    assert answer["findings"] == compare(result(), result(1, flux=6)).to_dict()["findings"] != []
    assert (answer["base"]["sha"], answer["head"]["sha"]) == ("a", "b")


def test_a_baseline_is_the_base_commit_on_the_same_testbed_in_the_same_project(new_project, pr):
    project, slow = new_project(), result(1, flux=6)
    project.upload(result(), commit="a")
    project.upload(result(2), commit="unmerged", pr=pr, base="a")
    assert project.verdict(slow, commit="c", parent="unmerged", base="a") == "regression"
    assert project.verdict(slow, commit="d", base="unmerged") == "no_baseline"
    assert project.verdict(result(gpu="H100"), commit="e", base="a") == "no_baseline"
    assert new_project().verdict(slow, commit="f", base="a") == "no_baseline"


def test_history_follows_parents_and_reruns_add_runs(project):
    for number in range(4):
        project.upload(result(number), commit=f"c{number}", parent=f"c{number - 1}")
    project.upload(result(9), commit="c3", parent="c2")
    [case] = project.upload(result(5), commit="c4", parent="c3")["comparison"]["cases"]
    assert (case["verdict"], case["history"], case["base_runs"]) == ("unchanged", 3, 8)


def test_uncommitted_changes_do_not_spoil_a_baseline(project):
    dirty = result(1, flux=6).model_copy(update={"commit": Commit(sha="a", dirty=True)})
    project.upload(result(), commit="a")
    assert project.upload(dirty, commit="a")["comparison"]["cases"][0]["head_runs"] == 4
    assert project.verdict(result(2, flux=6), commit="b", base="a") == "regression"


def test_a_failed_case_is_a_verdict_and_never_a_baseline(project):
    failed = FAILED.model_copy(update={"testbed": result().testbed})
    project.upload(result(), commit="a")
    assert project.verdict(failed, commit="a") == "failed"
    assert project.verdict(result(1), commit="b", parent="a") == "no_baseline"


def test_a_repeated_upload_is_stored_once_and_commented_once(project, github, pr):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: project.upload(result(), commit="a", pr=pr), range(8)))
    assert sum(answer["created"] for answer in answers) == 1
    assert len({answer["result_id"] for answer in answers}) == len(github.comments(pr)) == 1


@pytest.mark.parametrize(
    ("content", "commit", "status", "message"),
    [
        (lambda text: text[:-50], "a", 422, "truncated"),
        (lambda text: gzip.compress(text)[:-50], "a", 422, "truncated"),
        (lambda text: b"[]", "a", 422, "not a result"),
        (
            lambda text: text.replace(b'"schema_version":1', b'"schema_version":9'),
            "a",
            422,
            "Upgrade",
        ),
        (lambda text: text.replace(b"flux", rb"\u0000"), "a", 422, "NUL"),
        (lambda text: text.replace(b"flux", rb"\ud800"), "a", 422, "name"),
        (lambda text: text, "a b", 422, "commit"),
        (lambda text: gzip.compress(b" " * 129 * 10**6, 1), "a", 413, "128 MB unpacked"),
        (lambda text: b" " * 33 * 10**6, "a", 413, "32.0 MB as sent"),
    ],
)
def test_bad_uploads_are_refused_by_name(project, content, commit, status, message):
    answer = project.post(content(result().to_json().encode()), commit=commit)
    assert (answer.status_code, answer.json()["status"]) == (status, status)
    assert message in answer.json()["message"]
    assert "Recent results" not in project.http.get(f"/p/{project.name}").text


def test_tokens_are_needed_and_stored_only_as_hashes(project, database_url):
    engine = open_database(database_url)
    with engine.connect() as connection:
        assert project.token not in str(connection.exec_driver_sql("SELECT * FROM tokens").all())
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    engine.dispose()
    assert project.http.post("/api/v1/results?commit=a").status_code == 401
    project.token += "x"
    assert "PHASEWATCH_TOKEN" in project.post(b"{}", commit="a").json()["message"]


def test_one_comment_is_edited_and_comes_back_if_deleted(project, github, pr):
    project.upload(result(), commit="a")
    project.upload(result(1, flux=6), commit="b", pr=pr, base="a")
    [first] = [dict(comment) for comment in github.comments(pr)]
    assert "Regression" in first["body"]
    project.upload(result(1), commit="c", pr=pr, base="a")
    project.upload(result(2, flux=6), commit="b", pr=pr, base="a")  # a late job of the old push
    [second] = github.comments(pr)
    assert (second["id"], "No regression" in second["body"]) == (first["id"], True)
    github.delete(first["id"])
    project.upload(result(gpu="H100"), commit="c", pr=pr, base="a")
    [third] = github.comments(pr)
    assert "H100" in third["body"]
    assert "Simulated GPU" in third["body"]


def test_a_lost_answer_doubles_no_comment_and_no_one_elses_is_edited(project, github, pr):
    for _ in range(120):
        github.add(pr, "<!-- phasewatch -->\nquoted", "someone")
    github.faults.append(Fault("POST", Answer(502, {"message": "Bad Gateway"}), after=True))
    comment = project.upload(result(), commit="a", pr=pr)["comment"]
    assert (comment["status"], "502" in comment["message"]) == ("failed", True)
    assert project.upload(result(), commit="a", pr=pr)["comment"]["status"] == "posted"
    assert [c["body"].endswith("quoted") for c in github.comments(pr)] == [True] * 120 + [False]
