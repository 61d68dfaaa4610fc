import re
import time

import pytest

from phasewatch_service.notifications import delivery
from phasewatch_service.storage.database import new_session
from phasewatch_service.storage.tables import Project
from tests.service.conftest import postgresql_in_stress
from tests.support.receiver import Receiver
from tests.support.timings import failed, result, slow


@pytest.fixture
def receiver(project, engine):
    with Receiver() as receiver:
        with new_session(engine) as db, db.begin():
            delivery.set_receiver(db, db.get(Project, project.id), receiver.url)
        yield receiver


@postgresql_in_stress
def test_a_slowdown_and_its_fix_are_told_once_however_they_flap(project, receiver):
    names = {"flux": "<!channel> @everyone\nflux"}

    def commits(numbers, make):
        project.commits(numbers, lambda n: make(n, renamed=names))
        project.settle()

    commits(range(4), result)
    commits([4, 5], slow)
    [told] = receiver.messages
    [step] = project.get("status")["open"]
    said = told["message"].replace("\N{ZERO WIDTH SPACE}", "|").splitlines()
    assert re.fullmatch(r"step › <\|!channel> @\|everyone flux is \d\d% slower.", said[0])
    assert re.fullmatch(r"Size: (79|80)\.\d → 1[12]\d ms of host time", said[2])
    assert (said[3][:16], said[4]) == ("Cause: Host code", "Commit: c4")
    assert project.http.get(said[-1]).text.count(f"steps/{step['id']}.svg") == 1

    commits([6], result)
    assert "was undone by c6" in receiver.messages[1]["message"]
    commits([7], slow)
    commits([8], result)
    commits([9], slow)
    assert receiver.titles == ["main got slower", "main has a fix"]
    commits(range(10, 15), slow)  # it has come to stay, so the fix must not be the last word
    assert receiver.titles[2:] == ["main got slower"]


def test_a_receiver_that_refuses_loses_nothing_and_its_address_is_never_shown(
    project, receiver, service
):
    receiver.status = 503
    project.commits(range(2))
    project.commits([2], failed)
    project.http.post("/sign-in", data={"token": project.tokens["admin"]})
    deadline = time.monotonic() + 60
    while "Waiting for it: 1 notification" not in (
        page := project.http.get(f"/p/{project.name}/settings").text
    ):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    receiver.status = 200
    project.commits([3])
    project.settle()
    assert receiver.titles == ["main is failing", "main has a fix"]
    assert "Simulated GPU fails since c2" in receiver.messages[0]["message"]
    assert not re.search(r"s3cret|127\.0\.0\.1:\d+/hook", page + service.log.read_text())


def test_renaming_the_baseline_branch_loses_no_slowdown_and_mends_none(project, receiver):
    project.commits(range(5)), project.commits([5, 6, 7], slow), project.settle()
    [step] = project.get("status")["open"]
    project.call("PATCH", "", {"baseline_branch": "trunk"}).raise_for_status()
    project.settle()
    project.upload(result(8, {"step/flux": 160}), commit="c8", parent="c7", branch="trunk")
    project.settle()
    found = {each["commit"]: each["id"] for each in project.get("status")["open"]}
    assert (sorted(found), found["c5"]) == (["c5", "c8"], step["id"])
    assert set(receiver.titles) == {"main got slower", "trunk got slower"}


@postgresql_in_stress
@pytest.mark.parametrize("is_retired", [False, True])
def test_a_failing_case_that_goes_silent_is_not_called_fixed(project, receiver, is_retired):
    project.commits([0]), project.commits([0], lambda n: failed(n, "ocean")), project.settle()
    [failing] = project.get("status")["failing"]
    if is_retired:
        project.call("POST", f"testbeds/{failing['testbed']}/retire").raise_for_status()
    else:
        project.commits(range(1, 5))
    project.settle()
    assert receiver.titles == ["main is failing", "main is missing a case"]
    assert "was failing, and has not been measured lately" in receiver.messages[1]["message"]


def test_only_the_operators_command_sets_an_address(project, service):
    refused = service.command("project", "notify", project.name, "nonsense://s3cret")
    assert (refused.returncode, "s3cret" in refused.stdout + refused.stderr) == (2, False)
    assert "Apprise" in refused.stderr
