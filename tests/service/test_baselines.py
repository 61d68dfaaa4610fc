import pytest

from phasewatch.model.case import Case, Failure
from phasewatch.model.result import Against, Commit
from tests.support import timings
from tests.support.timings import result, slow

FAILED = result().model_copy(
    update={"cases": [Case(name="solver", failure=Failure(kind="exit", message="It crashed."))]}
)


def judged(project, upload, **context):
    [case] = project.upload(upload, **context)["comparison"]["cases"]
    return case


def now(project, receipt):
    """The case as it stands once the service has caught up."""
    project.settle("compare")
    return project.get(f"results/{receipt['result_id']}/comparison")["cases"][0]


def warned(case):
    return {warning["code"]: warning["message"] for warning in case["warnings"]}


def test_a_baseline_is_the_base_commit_on_the_same_testbed_in_the_same_project(new_project, pr):
    project = new_project()
    project.upload(result(), commit="a")
    project.upload(result(2), commit="unmerged", pr=pr, base="a")
    project.upload(result(3), commit="queued", parent="a", trial=True)
    case = judged(project, slow(1), commit="c", parent="unmerged", base="a")
    assert (case["verdict"], warned(case)) == ("regression", {})
    assert case["baseline"] == {"commit": "a", "wanted": "a", "between": [], "pr": None}
    assert project.verdict(slow(1), commit="d", base="unmerged") == "no_baseline"
    assert project.verdict(slow(1), commit="e", base="queued") == "no_baseline"
    assert project.verdict(result(gpu="H100"), commit="f", base="a") == "no_baseline"
    assert new_project().verdict(slow(1), commit="g", base="a") == "no_baseline"


def test_the_nearest_ancestor_stands_in_and_never_a_later_commit(project, pr):
    project.commits([0, 1])
    project.upload(result(5), commit="c5", parent="c4", ancestors=["c3", "c2", "c1"])
    for sent in (["c2", "c1", "c0"], []):  # with none, the stored links lead there
        case = judged(project, slow(10 + len(sent)), commit="p", pr=pr, base="c3", ancestors=sent)
        assert (case["verdict"], case["history"]) == ("regression", 1)
        assert case["baseline"] == {
            "commit": "c1",
            "wanted": "c3",
            "between": ["c3", "c2"],
            "pr": None,
        }
        assert "2 commits between: c3, c2" in warned(case)["stand_in"]
        assert "`phasewatch run --against c3`" in warned(case)["stand_in"]


def test_each_case_has_a_baseline_of_its_own_however_far_back(project):
    def both(seed):
        cases = [timings.case(seed), timings.case(seed, name="nightly")]
        return result().model_copy(update={"cases": cases})

    project.upload(both(0), commit="c0")
    project.upload(
        result(1), commit="c60", parent="c59", ancestors=[f"c{n}" for n in range(58, -1, -1)]
    )
    comparison = project.upload(both(2), commit="c61", parent="c60")["comparison"]
    assert [case["baseline"]["commit"] for case in comparison["cases"]] == ["c60", "c0"]
    assert comparison["base"]["sha"] == "c60"
    assert "c56 and 55 more" in warned(comparison["cases"][1])["stand_in"]


def test_a_benchmark_that_left_its_suite_is_named_and_no_unselected_case(project, github, pr):
    def suite(seed, *names, own_ms=None):
        cases = [timings.case(seed, own_ms, name, suite="tests") for name in names]
        return result().model_copy(update={"cases": cases + [timings.case()] * (seed == 0)})

    project.upload(suite(0, "test_a", "test_b"), commit="a")
    head = suite(1, "test_a", own_ms={"step/flux": 120})
    [gone] = project.upload(head, commit="b", base="a", pr=pr)["comparison"]["warnings"]
    assert 'no longer: "test_b".' in gone["message"]
    project.settle("github")
    assert "phasewatch run --case tests --against a" in github.comments(pr)[0]["body"]


def test_a_late_baseline_updates_the_comparison_and_its_comment(project, github, pr):
    receipt = project.upload(slow(9), commit="p", pr=pr, base="c2", ancestors=["c1"])
    assert receipt["comparison"]["verdict"] == "no_baseline"
    project.commits([1])
    assert now(project, receipt)["baseline"]["commit"] == "c1"
    project.commits([2], slow)
    assert (now(project, receipt)["verdict"], warned(now(project, receipt))) == ("unchanged", {})
    project.settle("github")
    [comment] = github.comments(pr)
    assert "No regression" in comment["body"]
    assert project.http.get(receipt["url"]).status_code == 200


def test_links_that_another_testbed_reveals_lead_to_a_baseline(project):
    project.commits([0])
    [receipt] = project.commits([2])
    project.commits([1], lambda n: result(n, gpu="H100"))
    assert now(project, receipt)["baseline"]["commit"] == "c0"


def test_history_follows_parents_and_reruns_add_runs(project):
    project.commits([2, 0, 3, 1])
    project.upload(result(9), commit="c3", parent="c2")
    case = judged(project, result(5), commit="c4", parent="c3")
    assert (case["verdict"], case["history"], case["base_runs"]) == ("unchanged", 3, 8)


def test_a_release_branch_and_a_force_push_keep_to_their_own_ancestors(project, pr):
    project.commits([0, 1])
    project.commits([2], slow)
    project.upload(result(3), commit="r1", parent="c1", branch="release")
    assert project.verdict(slow(4), commit="p", pr=pr, base="r2", ancestors=["r1"]) == "regression"
    assert judged(project, slow(5), commit="rewritten", parent="c1")["baseline"]["commit"] == "c1"


def test_only_a_stacked_pull_request_is_held_against_another(project):
    project.commits([0, 1])
    project.upload(slow(2), commit="merge1", head="low", pr=1, base="c1")
    stacked = judged(project, slow(3), commit="merge2", head="high", pr=2, base="low")
    assert (stacked["verdict"], stacked["history"], warned(stacked)) == ("unchanged", 2, {})
    assert stacked["baseline"] == {"commit": "low", "wanted": "low", "between": [], "pr": 1}

    behind = judged(project, slow(4), commit="merge3", pr=3, base="low", ancestors=["c0"])
    assert "measured only as merge1" in warned(behind)["stand_in"]
    assert (
        project.verdict(slow(5), commit="x", pr=4, base="low", base_branch="main") == "no_baseline"
    )
    assert project.verdict(slow(6), commit="y", pr=1, base="low") == "no_baseline"


def test_a_pull_request_can_neither_pose_as_main_nor_rewrite_its_ancestry(project):
    project.commits([0])
    project.upload(result(2), commit="c2", parent="c1", ancestors=["c0"])
    project.upload(slow(7), commit="c1", parent="elsewhere", branch="main", pr=1)
    project.upload(slow(9), commit="f", parent="c1", ancestors=["elsewhere"], branch="feature")
    assert judged(project, slow(8), commit="p", pr=2, base="c1")["baseline"]["commit"] == "c0"
    assert [s["commit"] for s in project.get("series", case="solver")["items"]] == ["c2", "c0"]


def test_runs_of_different_environments_or_ranks_are_never_pooled(project):
    project.upload(result(0, environment={"driver": "550"}), commit="a")
    project.upload(slow(1, environment={"driver": "580"}), commit="a")
    project.upload(slow(2, environment={"driver": "550"}, ranks=4), commit="a")
    same = judged(project, result(3, environment={"driver": "550"}), commit="b", parent="a")
    assert (same["verdict"], same["base_runs"], warned(same)) == ("unchanged", 4, {})
    other = judged(project, result(4, environment={"driver": "600"}), commit="c", parent="a")
    assert "driver 580 → 600" in warned(other)["environment_changed"]
    assert "`phasewatch run --against a`" in warned(other)["environment_changed"]
    assert project.verdict(result(5, ranks=8), commit="d", parent="a") == "not_comparable"


def test_uncommitted_changes_do_not_spoil_a_baseline(project):
    project.upload(result(), commit="a")
    assert (
        judged(project, slow(1, commit={"sha": "a", "dirty": True}), commit="a")["head_runs"] == 4
    )
    assert project.verdict(slow(2), commit="b", base="a") == "regression"


def test_a_failed_case_is_a_verdict_and_never_a_baseline(project):
    project.commits([0])
    assert project.verdict(FAILED, commit="c0") == "failed"
    assert project.verdict(FAILED, commit="c1", parent="c0") == "failed"
    assert judged(project, result(2), commit="c2", parent="c1")["baseline"]["commit"] == "c0"


def test_an_excluded_result_is_kept_but_not_used(project):
    project.commits([0, 1])
    [bad], [after] = project.commits([2], slow), project.commits([3])
    assert after["comparison"]["verdict"] == "improvement"
    route = f"results/{bad['result_id']}"
    assert (
        project.call("PATCH", route, {"excluded": "a busy GPU"}).json()["excluded"] == "a busy GPU"
    )
    assert now(project, after)["baseline"]["commit"] == "c1"
    assert project.commits([4])[0]["comparison"]["cases"][0]["history"] == 2
    assert "c2" not in [
        sample["commit"] for sample in project.get("series", case="solver")["items"]
    ]
    assert project.call("GET", f"{route}/file").text == slow(2).to_json()
    project.call("PATCH", route, {"excluded": None})
    assert now(project, after)["baseline"]["commit"] == "c2"


def test_parents_that_form_a_loop_do_no_harm(project):
    project.upload(result(0), commit="a", parent="b")
    project.upload(result(1), commit="b", parent="a")
    project.upload(result(2), commit="c", parent="c")
    assert judged(project, result(3), commit="d", parent="b")["history"] == 1
    assert len(project.get("series", case="solver")["items"]) == 4


def interleaved(base_sha):
    """On a machine that is twice as slow as it was for the stored baseline, and with no change."""
    slower = {path: 2 * ms for path, ms in timings.OWN_MS.items()}
    against = Against(commit=Commit(sha=base_sha), cases=[timings.case(7, slower)])
    return timings.result(8, slower).model_copy(update={"against": against})


def test_a_result_that_carries_its_base_is_held_against_that(project, pr):
    project.commits([1])
    receipt = project.upload(interleaved("c1"), commit="p1", base="c1", pr=pr)
    [case] = receipt["comparison"]["cases"]
    assert (case["verdict"], case["baseline"]["commit"]) == ("unchanged", "c1")

    project.upload(timings.result(9), commit="c1", parent="c0")
    project.settle("compare")
    assert project.get(f"results/{receipt['result_id']}")["verdict"] == "unchanged"
    assert project.verdict(interleaved("c0"), commit="p2", base="c1", pr=pr) == "regression"
    assert project.verdict(interleaved("c1"), commit="c2", parent="c1") == "regression"


def leg(project, name, flux_ms, seed, **context):
    """One job of a matrix whose jobs differ in nothing that a result records."""
    made = result(f"{name} {seed}", {"step/flux": flux_ms}, runs=6)
    return judged(project, made, job=name, run=seed, **context)


@pytest.mark.parametrize("ending", ["", " pr · pulls.yml"])
def test_each_job_of_a_matrix_is_held_against_itself(project, ending):
    for name, flux_ms in (("measure double", 90), ("measure single", 80)):
        leg(project, name, flux_ms, 1, commit="a")
    at = {"commit": "b", "pr": 1, "base": "a"}
    same = leg(project, f"measure double{ending}", 90, 2, **at)
    slower = leg(project, f"measure single{ending}", 86, 2, **at)
    assert (same["verdict"], slower["verdict"]) == ("unchanged", "regression")
    assert {(case["base_runs"], case["head_runs"]) for case in (same, slower)} == {(6, 6)}


def test_another_job_of_the_matrix_is_no_baseline_where_this_one_is_missing(project):
    leg(project, "double", 90, 1, commit="a"), leg(project, "single", 80, 1, commit="a")
    leg(project, "double", 90, 2, commit="b", parent="a")
    case = leg(project, "single", 90, 3, commit="c", pr=1, base="b")
    assert (case["verdict"], case["baseline"]["commit"]) == ("regression", "a")


def test_a_stacked_pull_request_is_held_against_the_same_job_below(project):
    for name, flux_ms in (("single", 80), ("double", 90)):
        leg(project, name, flux_ms, 1, commit="low", pr=1, base="a")
    case = leg(project, "single", 86, 2, commit="high", pr=2, base="low")
    assert (case["verdict"], case["base_runs"]) == ("regression", 6)


def test_a_job_of_another_workflow_run_still_adds_its_runs(project):
    leg(project, "measure", 80, 1, commit="a"), leg(project, "nightly", 80, 2, commit="a")
    assert leg(project, "measure", 80, 3, commit="b", pr=1, base="a")["base_runs"] == 12
