"""From a finding to its functions and pictures. The samples are simulated."""

import numpy as np
import pytest
from pydantic import ValidationError

from phasewatch import compare
from phasewatch.model.profile import Function, Profile, Stack
from phasewatch.reports import html, markdown, text
from tests.core.test_critical_path import two_streams
from tests.core.test_reports import HOSTILE, as_github_shows
from tests.support.cuda import MS, Trace
from tests.support.results import measured, on_host, read

LINES = {"main": (1, 9), "outer": (10, 19), "limit": (20, 29), "riemann": (30, 39), "at": (40, 41)}
BASE = {"main:5 outer:12 limit:25": 1, "main:5 outer:13 riemann:35": 3}


def profile(stacks, seed=0, samples=2000, renamed=None, **facts):
    """Each stack of the phase `flux` has a weight, by which its samples are drawn."""
    weights, names = np.array(list(stacks.values())), list(LINES)
    counts = np.random.default_rng(seed).multinomial(samples, weights / weights.sum(), 2).T
    frames = [[frame.split(":") for frame in stack.split()] for stack in stacks]
    return Profile(
        **{"code": "base"} | facts,
        period_ns=1000,
        phases=[("step", "flux")],
        functions=[
            Function(name=(renamed or {}).get(n, n), file="a b.c", lines=own, trivial=n == "at")
            for n, own in LINES.items()
        ],
        stacks=[
            Stack(
                phase=0, frames=[(names.index(n), int(k)) for n, k in own], ns=(1000 * ns).tolist()
            )
            for own, ns in zip(frames, counts, strict=True)
        ],
    )


def with_profile(result, profile):
    return result.model_copy(
        update={"cases": [result.cases[0].model_copy(update={"profile": profile})]}
    )


BEFORE, AFTER = measured(on_host), measured(on_host, seed=1, flux=5)


def explained(stacks, hunks=(), seed=1, base=BASE, **facts):
    """`flux` goes from 4 to 5 ms a call."""
    facts = {"since": "base", "changes": {"a b.c": list(hunks)}} | facts
    shared = {key: facts[key] for key in ("samples", "renamed") if key in facts}
    before = with_profile(BEFORE, profile(base, seed + 100, **shared))
    return compare(before, with_profile(AFTER, profile(stacks, seed, code="head", **facts)))


SLOWER = BASE | {"main:5 outer:12 limit:25": 2}


@pytest.mark.parametrize("seed", range(20))
def test_the_function_that_grew_is_named_and_not_the_heaviest(seed):
    [function] = explained(SLOWER, [(24, 1, 24, 1)], seed).findings[0].functions
    assert (function.name, function.file, function.line) == ("limit", "a b.c", 25)
    assert (function.in_diff, function.changed_line) == (True, 24)
    assert function.head_ns - function.base_ns == pytest.approx(20 * MS, rel=0.25)


def test_nothing_is_named_that_the_samples_cannot_tell_from_noise():
    findings = [explained(SLOWER, seed=seed, samples=8).findings[0] for seed in range(40)]
    assert sum(each.name == "riemann" for f in findings for each in f.functions) <= 1
    silent = next(finding for finding in findings if not finding.functions)
    assert "single out no function" in silent.warnings[0].message


@pytest.mark.parametrize(
    ("head", "named"),
    [
        ({"limit:25": 2.7, "main:5": 2.3, "riemann:35": 5}, ["limit", "main"]),
        ({"limit:25": 3.3, "main:5": 3.7, "riemann:35": 3}, ["limit"]),
    ],
)
def test_an_untouched_function_is_named_only_for_what_the_touched_ones_leave(head, named):
    base = {"limit:25": 1.5, "main:5": 1.5, "riemann:35": 5}
    [finding] = explained(head, [(24, 1, 24, 1)], base=base, samples=20_000).findings
    assert [function.name for function in finding.functions] == named


def test_lines_are_matched_across_the_diff():
    base = {"limit:25": 3, "limit:26": 1}
    comparison = explained({"limit:27": 3, "limit:28": 2}, [(21, 0, 21, 2)], base=base)
    assert comparison.findings[0].functions[0].line == 28


def test_an_untouched_function_says_so_and_names_the_caller_that_is_touched():
    comment = markdown.render([markdown.Section(explained(SLOWER, [(11, 1, 11, 1)]))])
    assert (
        "called from `outer` at `a b.c:12`. The change edits that function at `a b.c:11`" in comment
    )
    assert "The change does not touch `limit` itself." in comment
    assert explained(SLOWER, since="another").findings[0].functions[0].in_diff is None


def test_an_inlined_accessor_counts_as_the_line_that_calls_it():
    comparison = explained(BASE | {"main:5 outer:12 limit:26 at:40": 1})
    assert [(f.name, f.line) for f in comparison.findings[0].functions] == [("limit", 26)]


def test_a_touched_caller_leads_where_several_callees_share_the_change():
    base = {"outer:12 limit:25": 1, "outer:12 riemann:35": 1, "outer:12": 1, "main:5": 5}
    head = {stack: 5 / 3 if weight == 1 else weight for stack, weight in base.items()}
    first = explained(head, [(11, 1, 11, 1)], base=base).findings[0].functions[0]
    assert (first.name, first.with_callees) == ("outer", True)


def test_the_comment_links_to_the_line_and_names_stay_text():
    comparison = explained(
        SLOWER, [(25, 1, 25, 1)], renamed={"limit": " ".join(HOSTILE)[:70] + "<script>"}
    )
    comment = markdown.render([markdown.Section(comparison, blob="https://x.invalid/blob/1")])
    assert "(https://x.invalid/blob/1/a%20b.c#L25): " in comment
    assert "The change edits that line." in "\n".join(
        each.plain for each in text.render(comparison)
    )
    assert "<script" not in str(as_github_shows(comment)) + html.render(comparison)
    assert [f.path[-1] for f in comparison.findings[0].flames if f.slower][:2] == ["main", "outer"]
    assert "Calls, from samples." in html.render(comparison)


@pytest.mark.parametrize("file", ["/etc/passwd", "../other/a.c", "a/../../b"])
def test_a_path_outside_the_repository_is_refused(file):
    with pytest.raises(ValidationError, match="stay inside"):
        Function(name="f", file=file)


def test_a_slower_kernel_links_to_its_definition():
    kernel = Function(name="stencil", file="k.cu", lines=(7, 12))
    base = with_profile(measured(two_streams), Profile(code="base"))
    head = Profile(
        code="head", since="base", kernels={"stencil": kernel}, changes={"k.cu": [(9, 1, 9, 1)]}
    )
    comparison = compare(base, with_profile(measured(two_streams, seed=1, interior=3), head))
    said = "The kernel `stencil` at `k.cu:7`. The change edits that function at `k.cu:9`."
    assert said in markdown.render([markdown.Section(comparison)])
    assert [moment.ns for moment in comparison.cases[0].moments] == pytest.approx(
        [2 * MS, 3 * MS], rel=0.05
    )
    assert "One typical step" in html.render(comparison)


def test_a_step_has_the_hosts_ranges_and_each_stream():
    moment = measured(two_streams, runs=1).cases[0].moment
    assert [(lane.name, [bar.name for bar in lane.bars if bar.name]) for lane in moment.lanes] == [
        ("host", ["interior", "exchange", "norm"]),
        ("stream 0", ["stencil"]),
        ("stream 1", ["pack"]),
    ]


def test_a_step_stays_small_however_much_happens_in_it():
    trace = Trace()
    thread = trace.thread()
    for _ in range(4):
        with thread.range("step"):
            for k in range(600):
                with thread.range("∂" * 300 + "abcdefg"[k % 7]):
                    thread.kernel("k" * 300, 4000, stream=k % 9)
                thread.work(k % 5 * 9000)
    assert len(read(trace).cases[0].moment.model_dump_json().encode()) < 8000
