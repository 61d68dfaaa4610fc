"""One edit to repeated layers is one row in every report. All is simulated."""

import re

import pytest

from phasewatch.reports import headlines, html, markdown, text
from tests.core.test_books import change
from tests.support.cuda import MS, US
from tests.support.results import found


def model(thread, jitter, layers=80, slower=(), factor=1.5, on_host=False):
    for _ in range(3):
        for layer in range(layers):
            with thread.range(f"h.{layer}"):
                for name, us in {
                    "attn": 400,
                    "mlp.fc1": 300,
                    "mlp.fc2": 300,
                    "mlp.gelu": 60,
                }.items():
                    with thread.range(f"h.{layer}.{name}"):
                        ns = jitter(us * US * (factor if (layer, name) in slower else 1))
                        thread.work(ns) if on_host else thread.kernel(name, ns)
        with thread.range("loss"):
            thread.sync()


def every(name, layers=range(80)):
    return {(layer, name) for layer in layers}


@pytest.mark.parametrize("on_host", [False, True])
def test_an_edit_too_small_for_any_one_layer_is_one_row_with_its_summed_cost(on_host):
    comparison = change(model, base={"on_host": on_host}, slower=every("mlp.gelu"))
    assert [finding.group for finding in comparison.findings] == ["h.*.mlp.gelu"] * 80
    assert sum(f.delta_ns for f in comparison.findings) == pytest.approx(7.2 * MS, rel=0.1)
    assert headlines.headline([comparison]).startswith("Regression: h.*.mlp.gelu in 80 of 80 is 5")
    comment = markdown.render([markdown.Section(comparison)])
    assert comment.count("| `solver` |") == 1
    assert re.search(r"14\.\d → 21\.\d ms of", comment)
    assert sum(line.plain.startswith("slower: ") for line in text.render(comparison)) == 1
    assert html.render(comparison).count("<article") == 1


def test_a_number_that_the_changed_layers_share_stays_in_the_label():
    comparison = change(model, slower=every("mlp.fc2", range(0, 80, 4)))
    assert {(f.group, f.layers) for f in comparison.findings} == {("h.*.mlp.fc2", 80)}
    assert "in 20 of 80" in headlines.headline([comparison])


def test_one_slower_layer_is_named_alone_and_none_is_no_finding():
    comparison = change(model, base={"layers": 12}, slower=every("attn", [7]))
    assert found(comparison) == [("h.7/h.7.attn", "regression", "kernel")]
    assert comparison.findings[0].group is None
    assert change(model).verdict == "unchanged"
