"""What the readers of benchmark harnesses share: a benchmark is a case, and a file is one run."""

from collections import Counter
from collections.abc import Mapping

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_CASES, MAX_LABEL
from phasewatch.model.case import Case, Failure
from phasewatch.model.policy import NameRules
from phasewatch.model.result import Result, Testbed
from phasewatch.readers.sheet import Sheet
from phasewatch.readers.source import Source
from phasewatch.readers.text.numbers import Time


def benchmark(
    source: str,
    names: tuple[str, str],
    mean: Time,
    iterations: int,
    extras: Mapping[str, object],
    **figures: float | None,
) -> Case:
    """`names` are the case's and that of its one phase; `mean` is that of an iteration."""
    sheet = Sheet(source, flat=False, total=mean, iterations=max(iterations, 1))
    entry = sheet.add(names[1], sheet.total, 1, **figures)
    entry.extras = {
        name[:MAX_LABEL]: value
        for name, value in {"iterations": iterations, **extras}.items()
        if name and isinstance(value, int | float) and abs(value) < 1e100
    }
    if "kernel_ns" in figures:
        sheet.gpu = {"total_ns": figures["kernel_ns"], "unattributed_ns": 0}
    return sheet.case(words.clip_uniquely(names[0], MAX_LABEL), NameRules())


def failed(source: str, name: str, message: object) -> Case:
    failure = Failure(kind="exit", message=f"The benchmark failed: {str(message)[:2000]}")
    return Case(name=words.clip_uniquely(name, MAX_LABEL), source=source, failure=failure)


def result_of(source: Source, cases: list[Case], testbed: Testbed) -> Result:
    if not 0 < len(cases) <= MAX_CASES:
        raise PhasewatchError(
            f"it holds {len(cases):,} benchmarks that ran, and a result takes 1 to {MAX_CASES:,}. "
            "Change the harness's filter."
        )
    if twice := [name for name, count in Counter(c.name for c in cases).items() if count > 1]:
        raise PhasewatchError(f"several benchmarks are named {words.some(twice)}. Rename them.")
    return Result(testbed=testbed, policy=source.policy, cases=cases)
