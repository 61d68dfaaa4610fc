import json

import pytest

from phasewatch import PhasewatchError
from phasewatch.model.result import Commit
from phasewatch.model.upload import UploadContext
from phasewatch_runner.upload_context import find_context

pytestmark = pytest.mark.usefixtures("inside")


def test_outside_a_repository_flags_or_the_result_must_say():
    with pytest.raises(PhasewatchError, match="--commit"):
        find_context(None)
    with pytest.raises(PhasewatchError, match="--base"):
        find_context(None, commit="abc", base="origin/main")
    assert find_context(Commit(sha="b", parent="a")).parent == "a"
    assert find_context(Commit(sha="b", parent="a"), commit="c").parent is None


def test_git_completes_short_hashes_and_finds_the_base(sh):
    first, second = sh.commit("one"), sh.commit("two")
    assert find_context(None) == UploadContext(commit=second, parent=first, branch="main")
    assert find_context(None, base=first[:8]).base == first
    sh("git", "switch", "--create", "feature", first)
    three, _ = sh.commit("three"), sh.commit("four")
    assert find_context(None, pr=5).base == first
    sh.commit("five")
    assert find_context(None).ancestors == [three, first]
    with pytest.raises(PhasewatchError, match="--expect"):
        find_context(None, expect="[a, b]")


def test_a_shallow_test_merge_is_held_against_its_first_parent(sh, tmp_path, monkeypatch):
    stale, base = sh.commit("one"), sh.commit("two")
    merge = sh.commit("stands in for GitHub's merge")
    sh("git", "clone", "--depth=1", sh.folder.as_uri(), tmp_path / "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    request = {"number": 7, "head": {"sha": "f" * 40, "ref": "main"}, "base": {"sha": stale}}
    monkeypatch.setenv(
        "GITHUB_EVENT_PATH", str(sh.write("event", json.dumps({"pull_request": request})))
    )
    monkeypatch.setenv("GITHUB_SHA", merge)
    monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
    placed = find_context(None)
    assert (placed.commit, placed.pr, placed.base) == (merge, 7, base)
    assert find_context(None, commit="another").pr is None


def test_a_detached_commit_is_left_to_the_baseline_branch_only_if_it_is_on_main(sh):
    def placed(sha):
        sh("git", "switch", "--detach", sha)
        found = find_context(None)
        return found.branch, found.base, found.trial

    first, _ = sh.commit("one"), sh.commit("two")
    assert placed(first) == (None, None, False)
    unmerged = sh.commit("on no branch")
    assert placed(unmerged) == (None, first, False)
    assert find_context(None, branch="main").branch == "main"
    sh("git", "branch", "develop")
    assert placed(unmerged) == ("develop", None, False)
    sh("git", "switch", "--orphan", "apart")
    unrelated = sh.commit("with no common history")
    sh("git", "switch", "--detach")
    sh("git", "branch", "-D", "apart")
    assert placed(unrelated) == (None, None, True)
