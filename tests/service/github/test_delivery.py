"""Neither a lost nor a doubled comment, whatever GitHub and the replicas do."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from phasewatch_service.storage.columns import now
from phasewatch_service.storage.database import new_session, open_database
from phasewatch_service.tasks import queue
from tests.service.conftest import Project
from tests.support.timings import result, slow
from tools.fake_github import Answer, FakeGitHub, Fault
from tools.local_service import LocalService


def test_twenty_jobs_at_two_replicas_leave_one_comment_with_all(
    project, github, pr, engine, database_url, tmp_path
):
    gpus = [f"GPU {n:02}" for n in range(20)]
    project.upload(result(gpu=gpus[7]), commit="base")
    with LocalService(tmp_path, github, PHASEWATCH_DATABASE_URL=database_url) as second:
        other = Project(second, engine)
        other.token = project.token

        def job(n):
            made = (slow if n == 7 else result)(1, gpu=gpus[n])
            at = {"commit": f"head{pr}", "pr": pr, "base": "base", "job": gpus[n], "expect": "20"}
            return (project, other)[n % 2].upload(made, **at)["comment"]["status"]

        with ThreadPoolExecutor(20) as pool:
            assert set(pool.map(job, range(20))) <= {"posted", "queued"}
        project.settle("github", "check")
    [comment] = github.comments(pr)
    assert [gpu for gpu in gpus if gpu not in comment["body"]] == []
    assert "20 cases: 1 regression, 19 no baseline" in comment["body"]
    assert github.requests.count(("POST", f"/repos/{project.name}/issues/{pr}/comments")) == 1
    assert github.check(f"head{pr}") == "failure"  # a status, as the token is a person's


@pytest.mark.stress
def test_a_replica_that_dies_in_the_middle_of_a_post(tmp_path):
    engine = open_database(f"sqlite:///{tmp_path}/phasewatch.db")
    posting, dead = threading.Event(), threading.Event()

    def hold(method, _):
        if method == "POST":
            posting.set()
            dead.wait(30)

    with FakeGitHub("unset/unset") as github, ThreadPoolExecutor(1) as pool:
        with (service := LocalService(tmp_path, github)):
            project = Project(service, engine)
            github.repository, github.before = project.name, hold
            pool.submit(project.upload, result(), commit="a", pr=1)
            assert posting.wait(30)
            service.kill()
            dead.set()
        with engine.begin() as connection:  # as if its lease had run out
            connection.execute(update(queue.Task).values(held_until=now()))
        with service:
            project.settle("github", "check")
        assert (len(github.comments(1)), github.check("a")) == (1, "success")
    engine.dispose()


def test_an_outage_fails_no_upload_and_the_comment_follows(repo):
    repo.hub.faults += [Fault("POST", None, after=True, path="comments")]
    assert "will try again" in repo.upload(result(), commit="a", pr=1)["comment"]["message"]
    assert repo.seen(1, "a")[0] == "neutral"


def test_a_rate_limit_silences_all_work_for_as_long_as_it_asks(repo):
    repo.upload(result(), commit="a", pr=1)
    repo.delivered()
    repo.hub.limit("primary", 1)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda pr: repo.upload(result(), commit=f"b{pr}", pr=pr), (2, 3, 4)))
    assert all(all(repo.seen(pr, f"b{pr}")) for pr in (2, 3, 4))
    assert repo.hub.requests_while_limited == 1


def test_a_check_that_hangs_or_is_refused_holds_up_no_comment(repo, app):
    released = threading.Event()
    repo.hub.before = lambda _, path: "check-runs" in path and released.wait(30)
    repo.hub.faults.append(Fault("POST", Answer(403, {"message": "No."}), path="check-runs"))
    assert repo.upload(result(), commit="a", pr=1)["comment"]["status"] == "posted"
    released.set()
    deadline = time.monotonic() + 30
    with new_session(app.engine) as db:
        while not (failures := queue.failures(db, repo.id)):
            assert time.monotonic() < deadline
            db.rollback()
            time.sleep(0.02)
    [failure] = failures
    assert failure.due_at is None
    assert "App is installed and may set checks" in failure.failure
    repo.upload(result(), commit="a", pr=1)
    assert repo.seen(1, "a")[0] == "neutral"
