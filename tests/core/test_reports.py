import csv
import io
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from phasewatch import compare, words
from phasewatch.model.result import Testbed
from phasewatch.model.warnings import CodedWarning
from phasewatch.readers.runs import warned
from phasewatch.reports import html, markdown, overview, text, tree_text
from tests.support import timings
from tests.support.cuda import MS
from tests.support.results import measured, on_host

HOSTILE = [
    "a|b",
    r"a\|b",
    "`tick``",
    "<script>alert(1)</script>",
    "</details><img src=x>",
    "@someone #12",
    "[link](http://example.invalid)",
    "two\nlines\r\x1b[31m",
    "**bold** _it_ [red]",
    "=1+1",
    "a `@someone <b>` c",
    "计算" * 500,
]


def slowed(name):
    def program(thread, jitter, ms):
        for _ in range(12):
            with thread.range(name):
                thread.kernel(name, jitter(ms * MS))

    sides = measured(program, 3, ms=1), measured(program, 3, seed=1, ms=2)
    testbed = {"testbed": Testbed(label=name[:100])}
    return [side.only(name[:100]).model_copy(update=testbed) for side in sides]


def comment(*comparisons):
    return markdown.render([markdown.Section(c, "http://service.invalid/1") for c in comparisons])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.prose, self.text, self._in_code = [], "", "", False
        self.feed(source)

    def handle_starttag(self, tag, _):
        self.tags.append(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, _):
        self._in_code = False

    def handle_data(self, data):
        self.text += data
        self.prose += "" if self._in_code else data


def as_github_shows(source):
    return Page(MarkdownIt("commonmark").enable("table").render(source))


@pytest.mark.parametrize("typed", ["phasewatch run --against", "warmup = 1", 'f("@a <b>")'])
def test_what_a_message_says_to_type_is_shown_as_code(typed):
    warnings = [CodedWarning(code="odd_run", message=f"Try `{typed}`, or not.")]
    comparison = compare(*slowed("plain")).model_copy(update={"warnings": warnings})
    for page in (as_github_shows(comment(comparison)), Page(html.render(comparison))):
        assert f"Try {typed}, or not." in page.text
        assert "Try , or not." in page.prose


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_names_stay_text_everywhere(name):
    base, head = slowed(name)
    comparison, plain = compare(base, head), compare(*slowed("plain"))

    for count in (1, 2):
        page = as_github_shows(comment(*[comparison] * count))
        harmless = as_github_shows(comment(*[plain] * count))
        assert [t for t in page.tags if t != "code"] == [t for t in harmless.tags if t != "code"]
        assert not set("@#") & set(page.prose)

    report = Page(html.render(comparison))
    assert report.tags == Page(html.render(plain)).tags
    assert name[:4] in report.text

    for line in (*text.render(comparison), *tree_text.render(head)):
        assert line.plain == words.printable(line.plain)
        assert cell_len(line.plain) <= 100

    [row] = csv.DictReader(io.StringIO(overview.to_csv(head)))
    assert row["name"].removeprefix("'") == words.printable(name)
    assert not row["name"].startswith("=")


def test_the_comment_has_the_verdict_then_phases_total_and_link():
    body = comment(compare(measured(on_host), measured(on_host, seed=1, flux=6)))
    assert body.startswith("### 🔴 Regression: `step › flux` is 50% slower\n")
    places = [
        body.index(part) for part in ("| `solver` | `step › flux`", "Total for", "[Full report](")
    ]
    assert places == sorted(places)


def test_the_terminal_report_ends_with_the_verdict():
    lines = [
        line.plain for line in text.render(compare(measured(on_host), measured(on_host, seed=1)))
    ]
    assert lines[-1] == "No regression"
    assert any("could have been missed" in line for line in lines)


def test_a_comment_always_fits_and_says_what_it_left_out():
    one = compare(*slowed("计算" * 500))
    cases = [one.cases[0].model_copy(update={"name": f"{'算' * 200}{n}"}) for n in range(100)]
    findings = [one.findings[0].model_copy(update={"case": case.name}) for case in cases] * 35
    body = comment(*[one.model_copy(update={"cases": cases, "findings": findings})] * 20)
    assert len(body.encode()) <= markdown.MAX_BYTES
    assert "more findings in the full report" in body
    assert "Left out for length" in body


def test_small_phases_are_folded_and_counted():
    result = measured(on_host, 1, a=0.01, b=0.01, c=0.01)
    assert "(3 smaller phases)" in "".join(line.plain for line in tree_text.render(result))
    assert "smaller" not in "".join(
        line.plain for line in tree_text.render(result, everything=True)
    )


@pytest.mark.parametrize(
    ("values", "written"),
    [((957e6, 1023e6), "957 → 1,023 ms"), ((0, 1500), "0 → 1.50 µs"), ((2.04e10,), "20.4 s")],
)
def test_durations(values, written):
    assert words.duration(*values) == written


def test_a_warning_of_every_case_is_told_once():
    def suite(seed):
        cases = [timings.case(seed, name=name) for name in ("a", "b", "c")]
        cases = [
            warned(case, [CodedWarning(code="shared", message="All of them.")]) for case in cases
        ]
        cases[1] = warned(cases[1], [CodedWarning(code="own", message="Only this.")])
        return timings.result().model_copy(update={"cases": cases})

    said = comment(compare(suite(0), suite(1)))
    assert (said.count("All of them."), said.count("Only this.")) == (1, 1)


def test_a_change_that_rounds_to_zero_has_no_minus():
    assert [words.percent(share) for share in (-0.0004, -0.0006)] == ["+0.0%", "−0.1%"]
