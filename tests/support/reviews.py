"""Simulated results and comparisons, for what is said on GitHub."""

from functools import cache

from phasewatch import compare
from phasewatch.model.case import Case, Failure
from phasewatch.model.result import Result, Testbed
from tests.support.results import measured, on_host

CRASHED = Result(cases=[Case(name="solver", failure=Failure(kind="exit", message="It crashed."))])


@cache
def _measured(seed, **options):
    return measured(on_host, 4, seed, **options)


def result(seed=0, testbed=None, **options):
    return _measured(seed, **options).model_copy(update={"testbed": Testbed(label=testbed)})


@cache
def _compared(seed, **options):
    return compare(result(), result(seed, **options))


def comparison(seed=1, testbed=None, **options):
    return _compared(seed, **options).model_copy(update={"testbed": Testbed(label=testbed)})


def crowded(count):
    """As many regressed phases, each with a name and figures of its own."""
    one = comparison(flux=6)
    findings = [
        one.findings[0].model_copy(
            update={"path": ("step", f"phase {n**5:x}"), "head_ns": 2e8 + n**2.1, "change": n**0.1}
        )
        for n in range(1, count + 1)
    ]
    return one.model_copy(update={"findings": findings})
