from tests.support.timings import result, slow
from tools.fake_github import Answer, Fault


def test_one_comment_is_edited_and_comes_back_if_deleted(project, github, pr):
    project.upload(result(), commit="a")
    project.upload(slow(1), commit="b", pr=pr, base="a")
    [first] = [dict(comment) for comment in github.comments(pr)]
    assert "Regression" in first["body"]
    project.upload(result(1), commit="c", pr=pr, base="a")
    project.upload(slow(2), commit="b", pr=pr, base="a")  # a late job of the old push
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
