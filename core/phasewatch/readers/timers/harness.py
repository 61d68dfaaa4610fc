"""What the readers of benchmark harnesses share: a benchmark is a case, and a file is one run."""

from collections import Counter
from collections.abc import Iterator, Mapping

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_CASES, MAX_LABEL
from phasewatch.model.case import Case, Failure
from phasewatch.model.policy import NameRules
from phasewatch.model.result import Result, Testbed
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.builder import RunBuilder
from phasewatch.readers.runs import warned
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
    """A case with one run and one phase, whose time is `mean`, that of an iteration.

    `names` are the case's and the phase's. `figures` are more columns; `extras` keeps only numbers.
    """
    builder = RunBuilder(source, flat=False, total=mean, iterations=max(iterations, 1))
    entry = builder.add(names[1], builder.total, 1, **figures)
    entry.extras = {
        name[:MAX_LABEL]: value
        for name, value in {"iterations": iterations, **extras}.items()
        if name and isinstance(value, int | float) and abs(value) < 1e100
    }
    if "kernel_ns" in figures:
        builder.gpu = {"total_ns": figures["kernel_ns"], "unattributed_ns": 0}
    return builder.case(words.clip_uniquely(names[0], MAX_LABEL), NameRules())


def failed(source: str, name: str, message: object) -> Case:
    """A case with no runs, for a benchmark that reported this error. `source` names the reader."""
    failure = Failure(kind="exit", message=f"The benchmark failed: {str(message)[:2000]}")
    return Case(name=words.clip_uniquely(name, MAX_LABEL), source=source, failure=failure)


def result_of(source: Source, cases: list[Case], testbed: Testbed) -> Result:
    """A result of these cases. A name that comes again gets a number and a warning.

    Raises `PhasewatchError` if there are none, or more than `MAX_CASES`.
    """
    if not 0 < len(cases) <= MAX_CASES:
        raise PhasewatchError(
            f"it holds {len(cases):,} benchmarks that ran, and a result takes 1 to {MAX_CASES:,}. "
            "Change the harness's filter."
        )
    return Result(testbed=testbed, policy=source.policy, cases=list(_apart(cases)))


def _apart(cases: list[Case]) -> Iterator[Case]:
    """Numbers the repeats of a name. They share a process, so they are not runs of one case."""
    seen: Counter[str] = Counter()
    for case in cases:
        seen[case.name] += 1
        if seen[case.name] == 1:
            yield case
        else:
            name = words.clip_uniquely(f"{case.name} #{seen[case.name]}", MAX_LABEL)
            message = (
                f"Several benchmarks are named {words.some([case.name])}, so they are numbered in "
                "their order. Give each its own name, or remove the repeat."
            )
            warning = CodedWarning(code=WarningCode.AMBIGUOUS_NAME, message=message)
            yield warned(case.model_copy(update={"name": name}), [warning])
