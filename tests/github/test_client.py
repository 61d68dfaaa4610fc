"""The client, the sticky comment and the check, against the stand-in."""

from dataclasses import replace

import pytest

from phasewatch.github import checks, sticky
from phasewatch.github.checks import Check
from phasewatch.github.client import GitHubError
from tools.fake_github import Answer, Fault


def refusal(call, *arguments):
    with pytest.raises(GitHubError) as raised:
        call(*arguments)
    return raised.value


def test_errors_say_whether_and_when_to_try_again(github, as_person, as_workflow):
    for kind in ("primary", "secondary"):
        github.limit(kind, 30)
        assert 29 <= refusal(as_person.get, "/user").pause_s <= 31
    github.limit("primary", 0)
    github.faults += [
        Fault("GET", Answer(403, {"message": "You have exceeded a secondary rate limit"})),
        Fault("GET", Answer(502, b"<html>")),
        Fault("GET", None),
    ]
    errors = [refusal(as_person.get, "/user") for _ in range(3)]
    assert [(e.may_pass, e.pause_s) for e in errors] == [(True, 60), (True, None), (True, None)]
    for lasting, said in (
        (refusal(replace(as_person, token="wrong").get, "/user"), "Bad credentials"),
        (refusal(sticky.put, as_workflow({"pull_requests": "read"}), 1, "a"), "not accessible"),
        (refusal(sticky.put, as_person, 1, "a" * 65_536), "too long"),
    ):
        assert said in str(lasting)
        assert not lasting.may_pass


def test_the_token_follows_no_link_to_another_host(github, as_person):
    with type(github)(github.repository) as other:
        link = {"Link": f'<{other.url}/repositories/1/issues/1/comments>; rel="next"'}
        github.faults.append(Fault("GET", Answer(200, [], link)))
        assert "another host" in str(refusal(sticky.put, as_person, 1, "a"))
        assert other.requests == []


@pytest.mark.parametrize("who", ["person", "workflow", "app"])
def test_one_comment_of_our_own_through_lost_answers_and_deletion(
    github, as_person, as_workflow, who
):
    client = as_person if who == "person" else as_workflow()
    for _ in range(120):
        github.add(1, f"{sticky.MARKER}\nquoted", "someone")
    if who == "app":
        client = replace(client, app_id=15368)
        github.add(1, f"{sticky.MARKER}\nquoted", "other[bot]", app_id=5)

    def ours():
        return [c["body"].splitlines()[1] for c in github.comments(1) if "quoted" not in c["body"]]

    assert sticky.put(client, 1, "quiet", start=False) is None
    github.faults.append(Fault("POST", None, after=True))
    refusal(sticky.put, client, 1, "first")
    known = sticky.put(client, 1, "second", start=False)
    assert ours() == ["second"]
    github.delete(known)
    assert sticky.put(client, 1, "third", known) != known
    assert ours() == ["third"]


def test_a_comment_of_earlier_credentials_is_left_behind(github, as_person):
    known = github.add(1, f"{sticky.MARKER}\nold", "earlier[bot]")["id"]
    github.faults.append(Fault("PATCH", Answer(403, {"message": "Not yours"})))
    assert sticky.put(as_person, 1, "new", known) == github.comments(1)[-1]["id"] != known


def test_of_two_first_comments_the_later_gives_way(github, as_person):
    def rival(method, _):
        if method == "POST":
            github.add(1, f"{sticky.MARKER}\nrival", github.login)

    github.before = rival
    kept = sticky.put(as_person, 1, "ours")
    assert [(c["id"], c["body"][-4:]) for c in github.comments(1)] == [(kept, "ours")]


def test_a_check_run_is_edited_and_a_finished_one_is_followed_by_a_new_one(github, as_workflow):
    seen = []
    for conclusion in ("pending", "failure", "neutral", "pending", "success"):
        checks.put(as_workflow(), "abc", Check(conclusion, "title", "summary"))
        seen.append(github.check("abc"))
    assert seen == ["in_progress", "failure", "neutral", "in_progress", "success"]
    assert len(github.check_runs) == 2


@pytest.mark.parametrize(
    ("conclusion", "state"), [("neutral", "success"), ("failure",) * 2, ("pending",) * 2]
)
def test_a_personal_token_sets_a_status(github, as_person, conclusion, state):
    checks.put(as_person, "abc", Check(conclusion, "🔥\n" * 200, "summary"))
    assert (github.check("abc"), github.check_runs) == (state, {})
