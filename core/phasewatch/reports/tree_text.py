"""A result as a tree of phases in a terminal: where the time goes, on the host and the GPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from phasewatch import words
from phasewatch.model.result import Result
from phasewatch.reports import terminal
from phasewatch.reports.overview import Data, case_overview
from phasewatch.reports.terminal import Row, line

_FOLD_BELOW = 0.01
_NOTABLE_UNMARKED = 0.05  # of the total, which leaves it out
_KERNELS_SHOWN = 8
_RANK_ROWS = 10
_RANKED_ROWS = 20


def render(result: Result, everything: bool = False, sort: str | None = None) -> Iterator[Text]:
    """The lines of `phasewatch show`. Small phases are left out or folded, unless `everything`.

    With `sort`, the name of a figure, the phases are listed by it, and not as a tree.
    """
    commit = (
        result.commit
        and f"{result.commit.short}{' with uncommitted changes' if result.commit.dirty else ''} on "
    )
    yield from terminal.paragraph(f"{commit or ''}{result.testbed}", "dim")
    for case in map(case_overview, result.cases):
        yield line()
        if failure := case["failure"]:
            yield from terminal.paragraph(f"{case['name']}: failed. {failure['message']}", "red")
            continue
        yield from terminal.paragraph(_headline(case), "bold")
        if case["ranks"] > 1 and case["phases"]:
            yield from terminal.paragraph("The times of phases are summed over the ranks.", "dim")
        phases = _ranking(case, sort, everything) if sort else _tree(case, everything)
        for block in (_advice(case), phases, _ranks(case), _kernels(case), *_extras(case)):
            if lines := list(block):
                yield from (line(), *lines)
    yield from terminal.warnings(warning for case in result.cases for warning in case.warnings)


def _headline(case: Data) -> str:
    facts = [words.plural(case["runs"], "run")]
    if case["ranks"] > 1:
        facts.append(words.plural(case["ranks"], "rank"))
    if case["flat"]:
        facts.append("a flat list whose phases may overlap")
    if case["total_ns"] is not None:
        facts.append(
            f"total {_time(case['total_ns'])}" + (" an iteration" if case["per_iteration"] else "")
        )
        if case["startup_ns"] > _FOLD_BELOW * case["total_ns"]:
            facts[-1] += f" ({_time(case['startup_ns'])} of it start-up)"
        if (case["unmarked_ns"] or 0) > _NOTABLE_UNMARKED * case["total_ns"]:
            facts.append(f"{_time(case['unmarked_ns'])} more in unmarked code")
    if case["gpu_idle_share"] is not None:
        facts.append(f"GPU busy {_time(case['gpu_busy_ns'])}, idle {case['gpu_idle_share']:.0%}")
    elif case["gpu_total_ns"]:
        facts.append(f"GPU {_time(case['gpu_total_ns'])}")
    facts += [
        f"{name} {words.amount(m['unit'], m['value'])}" for name, m in case["metrics"].items()
    ]
    return f"{case['name']}: {', '.join(facts)}"


def _advice(case: Data) -> Iterator[Text]:
    for point in case["advice"]:
        yield from terminal.paragraph(f"• {point}")


def _ranking(case: Data, key: str, everything: bool) -> Iterator[Text]:
    phases = sorted(case["phases"], key=lambda phase: -(phase[key] or 0))
    shown = phases if everything else phases[:_RANKED_ROWS]
    rows: list[Row] = [
        (
            [
                words.path(phase["path"][-2:]),
                words.count(phase["calls"]) if phase["calls"] else "",
                *(
                    _time(phase[key])
                    for key in ("self_ns", "wall_ns", "gpu_ns", "wait_ns", "mpi_ns")
                ),
            ],
            "",
        )
        for phase in shown
    ]
    if left_out := len(phases) - len(shown):
        rows.append(([f"({words.plural(left_out, 'smaller phase')})", *[""] * 6], "dim"))
    if rows:
        yield from terminal.table(("phase", "calls", "self", "wall", "GPU", "waiting", "MPI"), rows)


def _time(ns: float | None) -> str:
    return words.duration(ns) if ns else ""


def _tree(case: Data, everything: bool) -> Iterator[Text]:
    children = defaultdict(list)
    for phase in case["phases"]:
        children[tuple(phase["path"][:-1])].append(phase)
    whole = (case["total_ns"] or 0) * case["ranks"] if case["flat"] else 0
    # The phases of a flat list have no sum, so they are held against the longest.
    times = [phase["wall_ns"] or 0 for phase in children[()]]
    wall = max([whole, *times]) if case["flat"] else max(sum(times), case["total_ns"] or 0)
    gpu = case["gpu_total_ns"] or 0

    def is_large(phase: Data) -> bool:
        return (
            phase["wall_ns"] is None
            or phase["wall_ns"] >= _FOLD_BELOW * wall
            or (phase["gpu_ns"] or 0) > _FOLD_BELOW * gpu
        )

    def cells(name: str, phases: Sequence[Data]) -> list[str]:
        if case["flat"] and len(phases) > 1:
            return [name, *[""] * 8]
        time = _sum(phases, "wall_ns")
        return [
            name,
            words.count(calls) if (calls := _sum(phases, "calls")) else "",
            ("?" if any(times) else "") if phases[0]["wall_ns"] is None else words.duration(time),
            f"{time / wall:.0%}"
            if time >= 0.005 * wall > 0 and (whole or not case["flat"])
            else "",
            _time(phases[0]["self_ns"]) if len(phases) == 1 else "",
            *(_time(_sum(phases, key)) for key in ("gpu_ns", "projected_ns", "wait_ns", "mpi_ns")),
        ]

    def rows(parent: tuple[str, ...]) -> Iterator[Row]:
        indent = "  " * len(parent)
        small = [] if everything else [p for p in children[parent] if not is_large(p)]
        for phase in children[parent]:
            if len(small) < 2 or is_large(phase):
                yield cells(indent + phase["name"], [phase]), ""
                if everything or is_large(phase):
                    yield from rows(tuple(phase["path"]))
        if len(small) > 1:
            yield cells(f"{indent}({len(small):,} smaller phases)", small), "dim"

    found = list(rows(()))
    if found and case["gpu_unattributed_ns"]:
        loose = _time(case["gpu_unattributed_ns"])
        found.append((["(unattributed)", "", "", "", "", loose, "", "", ""], "dim"))
    times_agree = case["per_iteration"] and times == [case["total_ns"]]
    if found[1:] or (found and not times_agree):  # a harness's one phase repeats the headline
        yield from terminal.table(
            ("phase", "calls", "wall", "share", "self", "GPU", "projected", "waiting", "MPI"), found
        )


def _sum(phases: Sequence[Data], key: str) -> float:
    return float(sum(phase.get(key) or 0 for phase in phases))


def _ranks(case: Data) -> Iterator[Text]:
    spread = sorted(
        (p for p in case["phases"] if p["ranks"]), key=lambda p: -(p["ranks"]["max_ns"] or 0)
    )
    rows: list[Row] = [
        (
            [
                words.path(phase["path"]),
                *(_time(phase["ranks"][key]) for key in ("min_ns", "mean_ns", "max_ns")),
                "" if phase["ranks"]["slowest"] is None else str(phase["ranks"]["slowest"]),
            ],
            "",
        )
        for phase in spread[:_RANK_ROWS]
    ]
    if rows:
        yield from terminal.table(("wall time of a rank", "min", "mean", "max", "slowest"), rows)


def _kernels(case: Data) -> Iterator[Text]:
    placed = [(k, phase["name"]) for phase in case["phases"] for k in phase["kernels"]]
    outside = "(unattributed)" if case["phases"] and case["gpu_unattributed_ns"] is not None else ""
    placed += [(kernel, outside) for kernel in case["unattributed_kernels"]]
    placed.sort(key=lambda pair: -pair[0]["ns"])
    rows: list[Row] = [
        (
            [
                kernel["name"],
                words.clip(phase, 20),
                words.count(kernel["launches"]),
                _time(kernel["ns"]),
                _time(kernel["migration_ns"]),
                *(words.shape(kernel[key] or ()) for key in ("grid", "block")),
                str(kernel["registers"] or ""),
            ],
            "",
        )
        for kernel, phase in placed[: _KERNELS_SHOWN if case["phases"] else None]
    ]
    if rows:
        header = ("kernel", "phase", "launches", "time", "migrations", "grid", "block", "regs")
        yield from terminal.table(header, rows)


def _extras(case: Data) -> Iterator[Iterator[Text]]:
    for kind, title in (("copy", "copy or memset"), ("api", "API call")):
        own = [extra for extra in case["extras"] if extra["kind"] == kind]
        own.sort(key=lambda extra: -extra["figures"].get("ns", 0))
        rows: list[Row] = [
            (
                [
                    extra["name"],
                    words.clip("".join(extra["path"][-1:]), 20),
                    words.count(extra["figures"].get("calls", 0)),
                    _time(extra["figures"].get("ns")),
                ],
                "",
            )
            for extra in own[:_KERNELS_SHOWN]
        ]
        if rows:
            yield terminal.table((title, "phase", "calls", "time"), rows)
    for extra in case["extras"]:
        if extra["kind"] == "kernel":
            rows = [([name, words.count(value)], "") for name, value in extra["figures"].items()]
            yield terminal.table((extra["name"], "mean"), rows)
