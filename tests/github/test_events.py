"""The right commits for each event, in a checkout that is one commit deep."""

from pathlib import Path

import pytest

from phasewatch_runner import git
from phasewatch_runner.upload_context import find_context
from tools.fake_github import Answer, Fault


def placed(**flags):
    return find_context(git.checked_out(Path.cwd()), **flags)


@pytest.fixture
def line(origin):
    """Three commits of main, and a branch that left it at the second."""
    first, second = origin.commit(), origin.commit()
    origin.commit("feature")
    return first, second, origin.commit(), origin.commit("feature")


def test_a_pull_request(origin, enter, line):
    first, second, third, head = line
    enter(job := origin.pull_request(7, "feature", stale=first))
    found = placed()
    assert (found.commit, found.head, found.base) == (job["GITHUB_SHA"], head, third)
    assert (found.pr, found.base_branch, found.trial) == (7, "main", False)
    assert (found.ancestors, found.title) == ([second, first], "Merge the work of feature")
    assert not placed(commit=first).is_history
    assert placed(commit=first, branch="main").is_history

    enter(job, sha=head)  # `ref: ${{ github.event.pull_request.head.sha }}`
    assert (placed().checked, placed().base, placed().pr) == (head, second, 7)

    enter(job, token=False)
    assert (placed().base, placed().ancestors) == (third, [])
    enter(job)
    origin.github.faults.append(Fault("GET", Answer(500, {"message": "Down"})))
    assert placed().ancestors == []


def test_a_fork_is_never_history_whatever_its_branch_is_called(origin, enter, line):
    enter(origin.pull_request(7, "feature", fork="stranger"))
    assert placed().trial
    assert placed(commit=line[0], branch="main").trial


@pytest.mark.parametrize("name", ["push", "schedule", "workflow_dispatch"])
def test_the_branchs_own_events_are_history(origin, enter, line, name):
    enter(origin.push(name=name))
    found = placed()
    assert (found.commit, found.parent, found.ancestors) == (line[2], line[1], [line[0]])
    assert (found.branch, found.base, found.is_history) == ("main", None, True)


@pytest.mark.parametrize("name", ["workflow_run", "issue_comment", "pull_request_target"])
def test_events_that_only_carry_mains_name_are_not(origin, enter, line, name):
    merge = origin.pull_request(7, "feature")["GITHUB_SHA"]
    targeted = name == "pull_request_target"
    job = origin.push(name=name, **{"pull_request": origin.github.pulls[7]} if targeted else {})
    for sha in (line[2], merge):
        enter(job, sha)
        assert not placed().is_history
    assert (placed().pr, placed().base) == ((7, line[2]) if targeted else (None, None))


def test_a_merge_queue(origin, enter, line):
    merge = origin.pull_request(7, "feature")["GITHUB_SHA"]
    ref = f"refs/heads/gh-readonly-queue/main/pr-7-{line[2]}"
    group = {"head_sha": merge, "head_ref": ref, "base_sha": line[2], "base_ref": "refs/heads/main"}
    enter(origin.event("merge_group", ref, merge, {"merge_group": group}))
    found = placed()
    assert (found.checked, found.base, found.pr, found.trial) == (merge, line[2], None, True)


def test_a_bots_copy_of_a_pull_request(origin, enter, line):
    origin.pull_request(7, "feature", fork="stranger")
    enter(origin.event("push", "refs/heads/pull-request/7", line[3], {}))
    found = placed()
    assert (found.checked, found.base, found.pr, found.trial) == (line[3], line[1], 7, True)
    origin.github.pull(7, origin.commit("feature"))
    assert (placed().pr, placed().trial) == (None, True)


def test_ancestors_follow_first_parents_across_pages(origin, enter):
    base, _ = origin.commit(), origin.commit()
    enter(origin.push())
    line, graph = [f"main{n}" for n in range(130)], {}
    for number, sha in enumerate(line):
        earlier = line[number - 1 : number] if number else []
        graph |= {f"side{number}": earlier, sha: [*earlier, f"side{number}"]}
    origin.github.parents = graph | {base: line[-1:]}
    assert placed().ancestors == line[::-1][:100]
