"""`/phasewatch accept`, from the webhook to the step on main."""

from tests.support.timings import result, slow

ACCEPT = "/phasewatch accept A finer mesh, as @someone asked in #12"


def test_only_a_signed_new_comment_of_a_writer_accepts(repo):
    repo.upload(result(), commit="base")
    repo.upload(slow(1), commit="a", pr=1, base="base")
    assert "comment `/phasewatch accept REASON`" in repo.seen(1, "a")[1]
    assert repo.says(1, "maintainer", ACCEPT, secret="wrong") == 401
    assert repo.says(1, "maintainer", ACCEPT, comment="no object") == 422
    for login, more in (
        ("reader", {}),
        ("stranger", {}),
        ("maintainer", {"action": "edited"}),
        ("maintainer", {"issue": {"number": 1}}),
        ("maintainer", {"repository": {"id": 99, "full_name": repo.name}}),
    ):
        assert repo.says(1, login, ACCEPT, **more) == 204
    assert repo.seen(1, "a")[0] == "failure"
    assert "The command of `stranger` did not count." in repo.seen(1, "a")[1]
    repo.says(1, "maintainer", "/phasewatch accept")
    assert "The command of `maintainer` did not count." in repo.seen(1, "a")[1]
    repo.says(1, "maintainer", f"Thanks!\r\n{ACCEPT}")
    check, comment = repo.seen(1, "a")
    assert check == "success"
    assert "Accepted by `maintainer`: A finer mesh, as `@someone` asked in `#12`" in comment


def test_githubs_own_example_of_a_signature(repo):
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    for sent, status in ((signature, 204), (signature[:-1] + "8", 401), ("", 401)):
        headers = {"X-GitHub-Event": "ping", "X-Hub-Signature-256": sent}
        answer = repo.http.post("/api/v1/github/webhook", content="Hello, World!", headers=headers)
        assert answer.status_code == status


def test_it_survives_a_push_and_covers_nothing_more_when_delivered_again(repo):
    def push(commit, made):
        repo.upload(made, commit=commit, pr=1, base="base")
        return repo.seen(1, commit)[0]

    repo.upload(result(), commit="base")
    push("a", slow(1))
    repo.says(1, "maintainer", ACCEPT, number=500)
    assert push("b", slow(2)) == "success"
    assert "Regression accepted: step › flux" in repo.http.get(f"/p/{repo.name}").text
    assert push("c", result(3, {"step/flux": 120, "step/limit": 30})) == "failure"
    assert "Regression accepted" not in repo.http.get(f"/p/{repo.name}").text
    assert push("d", result(4, {"step/flux": 140})) == "failure"
    repo.says(1, "maintainer", ACCEPT, number=500)
    assert repo.seen(1, "d")[0] == "failure"

    for pr, check in ((1, "success"), (2, "failure")):
        branch = f"gh-readonly-queue/main/pr-{pr}-base"
        repo.upload(slow(5), commit=f"queued{pr}", base="base", branch=branch, trial=True)
        assert repo.seen(1, f"queued{pr}")[0] == check


def test_the_step_on_main_is_accepted_and_a_later_one_is_not(repo):
    repo.commits(range(10))
    repo.upload(slow(99), commit="a", pr=1, base="c9")
    repo.says(1, "maintainer", "/phasewatch accept A finer mesh")
    repo.commits(range(10, 19), slow)
    repo.commits(range(19, 26), lambda n: result(n, {"step/flux": 150}))
    merged = {"number": 1, "merged": True, "merge_commit_sha": "c10"}
    assert repo.hook("pull_request", action="closed", pull_request=merged) == 204
    repo.settle("accept", "steps")
    assert [(s["commit"], s["state"], s["reason"]) for s in repo.get("steps")["items"]] == [
        ("c19", "new", ""),
        ("c10", "accepted", "maintainer in #1: A finer mesh"),
    ]
