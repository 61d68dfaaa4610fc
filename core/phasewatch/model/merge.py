"""Adding up the runs of results, and lining up cases whose phases differ."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from phasewatch.errors import PhasewatchError, about
from phasewatch.model.base import MAX_PHASES, MAX_RUNS, PhasePath
from phasewatch.model.case import Case, PhaseTable
from phasewatch.model.folding import folded_alike
from phasewatch.model.result import Result, Testbed
from phasewatch.model.run import OF_ONE_CALL, Columns, KernelUse, Run
from phasewatch.model.warnings import WarningCode

# A run that never entered a phase spent no time there, but has no typical call or slowest rank.
_UNDEFINED_IF_ABSENT = {*OF_ONE_CALL, "slowest_rank", "busiest_rank"}


def merge(results: Iterable[Result]) -> Result:
    """One result with all runs, each once. The first result that knows a commit gives it."""
    results = list(results)
    if not results:
        raise PhasewatchError("there are no results to merge.")
    by_name = defaultdict(list)
    for result in results:
        for case in result.cases:
            by_name[case.name].append(case)
    return Result(
        commit=next((result.commit for result in results if result.commit), None),
        testbed=common_testbed([result.testbed for result in results]),
        policy=results[0].policy,
        cases=[merge_cases(cases) for cases in by_name.values()],
    )


def common_testbed(testbeds: Sequence[Testbed]) -> Testbed:
    """One testbed with every field that any of these knows. There must be at least one.

    Raises `PhasewatchError` if two disagree on a field that both know.
    """
    common = testbeds[0]
    for testbed in testbeds[1:]:
        if unlike := common.differences(testbed):
            raise PhasewatchError(
                f"runs of different testbeds cannot be merged ({'; '.join(unlike)}). "
                "Keep a result for each."
            )
        common = common.model_copy(update=testbed.model_dump(exclude_none=True))
    return common


def changed_entries(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """`key old → new` for each key that differs, sorted by key. A missing value is `(none)`."""
    return [
        f"{key} {old.get(key, '(none)')} → {new.get(key, '(none)')}"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    ]


def unlike_runs(first: Case, other: Case) -> list[str]:
    """Why the runs of two cases must not be pooled."""
    facts = [
        {"source": case.source, "ranks": str(case.ranks), "phases": "flat" if case.flat else "tree"}
        for case in (first, other)
    ]
    return [
        *changed_entries(*facts),
        *changed_entries(first.fingerprint, other.fingerprint),
        *changed_entries(first.environment, other.environment),
    ]


def merge_cases(cases: Sequence[Case]) -> Case:
    """One case with the runs of all, each once. If none has runs, the last one's failure.

    Raises `PhasewatchError` if they were measured differently, or exceed a limit together.
    """
    measured = [case for case in cases if case.runs]
    if len(measured) < 2:
        return measured[0] if measured else cases[-1]
    with about(f'case "{cases[0].name}"'):
        for case in measured[1:]:
            if unlike := unlike_runs(measured[0], case):
                raise PhasewatchError(
                    f"these runs differ and cannot be merged ({'; '.join(unlike)}). "
                    "Keep a result for each."
                )
        aligned = align(measured)
        runs: dict[str, Run] = {}
        for case in aligned:
            runs |= {run.id: run for run in case.runs if run.id not in runs}
        if len(runs) > MAX_RUNS:
            raise PhasewatchError(f"{len(runs):,} runs are more than the limit of {MAX_RUNS:,}.")
    moments = sorted(filter(None, (case.moment for case in measured)), key=lambda m: m.ns)
    update = {
        "runs": list(runs.values()),
        "moment": moments[(len(moments) - 1) // 2] if moments else None,
        "profile": next(filter(None, (case.profile for case in reversed(measured))), None),
    }
    return aligned[0].model_copy(update=update)


def align(cases: Sequence[Case]) -> list[Case]:
    """The same cases, over one table of phases and one of kernels."""
    cases, domains = folded_alike(cases), dict[PhasePath, str | None]()
    for case in cases:
        for path, domain in zip(case.phases.paths, case.phases.domain, strict=True):
            domains.setdefault(path, domain)
    if len(domains) > MAX_PHASES:
        raise PhasewatchError(
            f"together the runs have more than the limit of {MAX_PHASES:,} phases. If names differ "
            "from run to run, fold them with [policy.names] in phasewatch.toml."
        )
    table = PhaseTable.of(domains)
    kernels = list(dict.fromkeys(name for case in cases for name in case.kernels))
    return [_moved(case, table, kernels) for case in cases]


def _moved(case: Case, table: PhaseTable, kernels: list[str]) -> Case:
    if case.phases.paths == table.paths and case.kernels == kernels:
        return case
    old_rows = {path: row for row, path in enumerate(case.phases.paths)}
    sources = [old_rows.get(path) for path in table.paths]
    new_rows = {old: new for new, old in enumerate(sources)}
    new_kernels = {name: row for row, name in enumerate(kernels)}

    def renumbered(uses: list[KernelUse]) -> list[KernelUse]:
        return [u.model_copy(update={"kernel": new_kernels[case.kernels[u.kernel]]}) for u in uses]

    def moved_run(run: Run) -> Run:
        columns = {}
        # A list may hold only the top of its phases, and any table may be cut off.
        partial = case.flat or any(warning.code == WarningCode.CUT_OFF for warning in run.warnings)
        for name, values in run.columns.measured().items():
            absent = None if partial or name in _UNDEFINED_IF_ABSENT else 0
            columns[name] = [absent if row is None else values[row] for row in sources]
        details = [
            d.model_copy(update={"phase": new_rows[d.phase], "kernels": renumbered(d.kernels)})
            for d in run.details
        ]
        gpu = run.gpu and run.gpu.model_copy(
            update={"unattributed_kernels": renumbered(run.gpu.unattributed_kernels)}
        )
        moved = Columns().model_copy(update=columns)
        return run.model_copy(update={"columns": moved, "details": details, "gpu": gpu})

    runs = [moved_run(run) for run in case.runs]
    return case.model_copy(update={"phases": table, "kernels": kernels, "runs": runs})
