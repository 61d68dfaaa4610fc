import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from phasewatch import compare
from tests.support.results import measured, on_host
from tests.support.timings import result


def test_the_service_says_what_compare_says(project):
    base, head = measured(on_host, 4), measured(on_host, 4, 1, flux=6)
    assert project.verdict(base, commit="a") == "no_baseline"
    answer = project.upload(head, commit="b", parent="a")["comparison"]
    assert answer["findings"] == compare(base, head).to_dict()["findings"] != []
    assert (answer["base"]["sha"], answer["head"]["sha"]) == ("a", "b")


def test_a_result_that_windows_saved_serves_as_a_baseline(project):
    project.post(result().to_json().encode("utf-16"), commit="a").raise_for_status()
    assert project.verdict(result(1), commit="b", parent="a") == "unchanged"


def test_a_repeated_upload_is_stored_once_and_commented_once(project, github, pr):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: project.upload(result(), commit="a", pr=pr), range(8)))
    project.settle("github")
    assert sum(answer["created"] for answer in answers) == 1
    assert len({answer["result_id"] for answer in answers}) == len(github.comments(pr)) == 1


def test_jobs_of_one_commit_that_arrive_together_all_add_their_runs(project):
    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(lambda n: project.upload(result(n), commit="a")["result_id"], range(6)))
    project.settle("compare")
    assert project.get(f"results/{max(ids)}/comparison")["cases"][0]["head_runs"] == 24
    assert project.get("series", case="solver")["items"][0]["runs"] == 24


def edited(change):
    def edit(text):
        change(data := json.loads(text), data["cases"][0])
        return json.dumps(data).encode()

    return edit


def with_phases(count, parent):
    names = {"name": list(map(str, range(count))), "domain": [None] * count}
    return edited(
        lambda _, case: case.update(phases=names | {"parent": [*map(parent, range(count))]})
    )


def with_wall(value):
    return edited(lambda _, case: case["runs"][0]["columns"].update(wall_ns=[value] * 4))


BAD_UPLOADS = {
    "cut off": (lambda text: text[:-50], 422, "truncated"),
    "cut-off gzip": (lambda text: gzip.compress(text)[:-50], 422, "truncated"),
    "other JSON": (lambda text: b"[]", 422, "not a result"),
    "newer": (edited(lambda data, _: data.update(schema_version=9)), 422, "schema_version 9"),
    "NUL": (lambda text: text.replace(b"flux", rb"\u0000"), 422, "NUL"),
    "surrogate": (lambda text: text.replace(b"flux", rb"\ud800"), 422, "name"),
    "NaN": (with_wall(float("nan")), 422, "wall_ns.0: Input should be a finite number"),
    "negative": (with_wall(-1), 422, "wall_ns.0: Input should be greater than or equal to 0"),
    "cases": (edited(lambda data, _: data.update(cases=[{}] * 5001)), 422, "at most 5000"),
    "phases": (with_phases(20_001, lambda row: -1), 422, "at most 20000"),
    "depth": (with_phases(129, lambda row: row - 1), 422, "limit of 128"),
    "bomb": (lambda text: gzip.compress(b" " * 10**6) * 129, 413, "128 MB unpacked"),
    "large": (lambda text: b" " * 33 * 10**6, 413, "32.0 MB as sent"),
}


@pytest.mark.parametrize("fault", BAD_UPLOADS)
def test_bad_uploads_are_refused_by_name(project, fault):
    spoil, status, message = BAD_UPLOADS[fault]
    answer = project.post(spoil(result().to_json().encode()), commit="a")
    assert (answer.status_code, answer.json()["status"]) == (status, status)
    assert message in answer.json()["message"]
    assert project.get("results")["items"] == project.get("cases")["items"] == []


@pytest.mark.parametrize(
    "place", [{"commit": "a b"}, {"branch": "a\0"}, {"ancestors": ["a"] * 101}]
)
def test_a_bad_place_is_refused_by_name(project, place):
    answer = project.post(result().to_json(), **{"commit": "a"} | place)
    assert answer.status_code == 422
    assert answer.json()["message"].startswith(*place)
