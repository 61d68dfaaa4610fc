"""The right commits under GitLab and Buildkite, on a detached head that is one commit deep."""

from pathlib import Path

import pytest

from phasewatch_runner import branches, git
from phasewatch_runner.upload_context import find_context
from tests.support.other_ci import buildkite, external_pull_request, gitlab, merge_request


@pytest.fixture
def line(origin):
    """Three commits of main, and the second of a branch that left it at the second."""
    first, second = origin.commit(), origin.commit()
    origin.commit("feature")
    return first, second, origin.commit(), origin.commit("feature")


@pytest.fixture
def placed(origin, inside, monkeypatch):
    def placed(job, sha, folder=None, **flags):
        with monkeypatch.context() as patch:
            for name, value in job.items():
                patch.setenv(name, value)
            patch.chdir(folder or origin.checkout(sha))
            return find_context(git.checked_out(Path.cwd()), **flags)

    return placed


def test_branches_and_tags(line, placed):
    _, second, third, head = line
    for job in (gitlab(third, commit_branch="main"), buildkite("HEAD", "main")):
        found = placed(job, third)
        assert (found.commit, found.parent, found.branch) == (third, second, "main")
        assert found.is_history
    for job in (gitlab(head, commit_branch="feature"), buildkite(head)):
        assert placed(job, head).branch == "feature"
    for job in (gitlab(head, commit_tag="main"), buildkite(head, "main", tag="main")):
        assert placed(job, head).branch == "tags/main"


def test_a_pull_request_of_github_is_held_against_where_it_left_main(line, placed, monkeypatch):
    first, second, third, head = line
    monkeypatch.setattr(branches, "_DEPTHS", (1, 100))  # the first fetch is not deep enough
    for job in (external_pull_request(head, third), buildkite(head, pull_request="7")):
        found = placed(job, head)
        assert (found.pr, found.checked, found.base, found.ancestors) == (7, head, second, [first])
        assert (found.on_github, found.trial, found.branch) == (True, False, "feature")


def test_a_reused_checkout_does_not_go_by_the_main_of_an_earlier_job(origin, placed, tmp_path):
    origin.commit()
    origin.git("clone", origin.folder, clone := tmp_path / "clone")
    base, head = origin.commit(), origin.commit("feature")
    origin.git("fetch", "origin", head, folder=clone)
    origin.git("checkout", head, folder=clone)
    assert placed(buildkite(head, pull_request="7"), head, clone).base == base
    assert not git.is_shallow(clone)


def test_a_merge_request_is_not_for_github(line, placed):
    _, second, _, head = line
    found = placed(job := merge_request(head, diff_base_sha=second, title="A\nB"), head)
    assert (found.pr, found.base, found.head, found.title) == (7, second, None, "A B")
    assert (found.on_github, found.trial) == (False, False)
    assert (placed(job, head, pr=7).on_github, placed(job, head, pr=9).on_github) == (False, True)
    assert not placed(buildkite(head, pull_request="7", pipeline_provider="gitlab"), head).on_github


def test_a_test_merge_is_held_against_its_first_parent(origin, line, placed):
    _, second, third, head = line
    merge = origin.pull_request(7, "feature")["GITHUB_SHA"]
    merged = {"source_branch_sha": head, "target_branch_sha": third, "diff_base_sha": second}
    for job in (
        merge_request(merge, event_type="merged_result", **merged),
        buildkite(head, pull_request="7", pull_request_using_merge_refspec="true"),
    ):
        found = placed(job, merge)
        assert (found.commit, found.head, found.base, found.pr) == (merge, head, third, 7)
        assert not found.trial
    assert placed(merge_request(merge, event_type="merge_train", **merged), merge).trial
    queued = placed(buildkite(merge, "queue", merge_queue_base_commit=third), merge)
    assert (queued.base, queued.trial) == (third, True)


def test_a_fork_is_a_trial(line, placed):
    head, fork = line[3], "https://github.com/stranger/solver.git"
    assert placed(merge_request(head, source_project_id="2"), head).trial
    assert placed(buildkite(head, "main", pull_request="7", pull_request_repo=fork), head).trial


def test_a_build_by_hand_cannot_put_an_unmerged_commit_on_main(line, placed):
    _, second, third, head = line
    found = placed(buildkite(head, "main", source="ui"), head)
    assert (found.branch, found.base) == (None, second)
    assert placed(buildkite(third, "main", source="ui"), third).branch == "main"
