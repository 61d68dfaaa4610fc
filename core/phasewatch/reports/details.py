"""A finding's facts in words: why its phase moved."""

from phasewatch import words
from phasewatch.comparison.outcome import Fact, Finding, KernelChange
from phasewatch.model.run import Part

PARTS = {
    Part.HOST: "host time",
    Part.KERNEL: "kernel time",
    Part.COPY: "copy time",
    Part.WAIT: "waiting",
    Part.COMMUNICATION: "communication",
}
# These say where the time is, and the fact after them says why.
_OPENINGS = {
    "new phase": "new phase",
    "removed phase": "removed phase",
    "outside any phase": "outside any phase",
    "no phase known": "the timer names no phase for it",
}
_PLAIN = {
    "no phases": "the program has no phases, so its whole time is compared",
    "diffuse": "the total moved, and no single phase accounts for it",
    "through the host": "peer-to-peer copies now go through the host",
    "direct": "peer-to-peer copies no longer go through the host",
    "pageable": "the memory is now pageable, where it was pinned",
    "pinned": "the memory is now pinned, where it was pageable",
    "launched before": "it was launched before the capture began",
    "untold": "the result cannot tell whether this is other work, or only marked otherwise",
    "few ranks": "the other ranks have less of it, and the busiest one's time is shown",
    "outside": "all of a run that its total leaves out",
    "memory": "the most that a run used",
}
_A_CALL = {
    "own time": "own time {}",
    "wall time": "wall time {}",
    "GPU": "GPU {}",
    "graphs": "CUDA graphs: {}; trace with --cuda-graph-trace=node to see kernels",
    "same bytes": "the same bytes take {}",
    "waiting": "waiting for the GPU {}, which no change in GPU work explains",
    "MPI": "MPI {}",
    "NCCL": "NCCL {}",
}
_DIRECTIONS = {
    "h2d_bytes": "host to device",
    "d2h_bytes": "device to host",
    "d2d_bytes": "device to device",
}


def detail(finding: Finding) -> str:
    """The finding's facts as clauses joined by semicolons, or a renamed phase's old path.

    It is plain text with no full stop, and may be empty.
    """
    if finding.old_path:
        return f"was {words.some([words.path(finding.old_path)])}"
    opening = "".join(f"{_OPENINGS[f.kind]}: " for f in finding.facts if f.kind in _OPENINGS)
    said = [_clause(fact, finding) for fact in finding.facts]
    for part, ns in finding.also_ns.items():
        said.append(f"also {words.duration(abs(ns))} {'more' if ns > 0 else 'less'} {PARTS[part]}")
    if finding.is_hidden:
        said.append("this is hidden behind other work, so it does not move the total")
    return opening + "; ".join(filter(None, said))


def launch(kernel: KernelChange) -> str:
    """What changed in the kernel's shape and counters, as `grid 64 → 128; …`. Empty if nothing."""
    return "; ".join(f"{what} {old} → {new}" for what, (old, new) in kernel.shape.items())


def _clause(fact: Fact, finding: Finding) -> str:
    match fact.kind, fact.values, fact.names:
        case kind, [base, head, *calls], _ if kind in _A_CALL:
            if min(calls) <= 1:
                return _A_CALL[kind].format(words.duration(base, head))
            return _A_CALL[kind].format(
                f"{words.duration(base / calls[0], head / calls[1])} a call"
            )
        case kind, sizes, _ if kind in _DIRECTIONS:
            return f"{_DIRECTIONS[kind]} {words.size(*sizes)}"
        case "calls", counts, _:
            return f"{words.count(*counts)} calls a run"
        case "launches", counts, names:
            most = "".join(f", most of the difference from {name}" for name in names)
            return f"{words.count(*counts)} launches a run{most}"
        case "kernel", [place], _:
            return _kernel(finding.kernels[int(place)])
        case "kernel replaced", times, [gone, new]:
            return f"{new} replaces {gone}: {words.duration(*times)}"
        case "new kernel" | "kernel gone", [ns], [name]:
            return (
                f"{name} is {'new' if fact.kind == 'new kernel' else 'gone'}: {words.duration(ns)}"
            )
        case "tail", [share, *times], _:
            slow, usual = words.duration(*times[:2]), words.duration(*times[2:])
            return f"the slowest {share:.0%} of calls take {slow} or more; a typical one {usual}"
        case "overlap", _, names:
            what = (
                names[0]
                if names
                else "this communication"
                if finding.part == Part.COMMUNICATION
                else "this work"
            )
            return f"{what} {'no longer' if finding.delta_ns > 0 else 'now'} runs beside other work"
        case "migrations", [*counts, base, head], _:
            took = words.duration(base, head)
            return f"unified memory's pages migrate {words.count(*counts)} times a run, in {took}"
        case "syncs", counts, _:
            return f"{words.count(*counts)} calls a run that wait"
        case "memsets", times, _:
            return f"memsets take {words.duration(*times)}"
        case "allocation", times, _:
            return f"CUDA allocation takes {words.duration(*times)}"
        case "imbalance", [base, head], names:
            who = f"rank {names[0]} works" if names else "the slowest rank takes"
            times_ = f"{base:.2f} → {head:.2f} times as long as the mean"
            return f"rank imbalance: {who} {times_} (its time is shown)"
        case "unmarked", _, _:
            return f"host time that no range covers{_place(finding)}"
        case "shift", [ns], _:
            return f"{words.duration(ns)} moved here from {_places(fact)}"
        case "together with", _, _:
            return f"timed together with {_places(fact, last_name=True)}"
        case "shared", [flat], _:
            on_host = "wall time" if flat else "host code"
            return (
                f"the {on_host if finding.part == Part.HOST else 'kernels'} of all phases moved "
                "together, as from build flags, a library or the machine"
            ) + ("; the times are the longest phase's" if flat else "")
        case "figure", _, [better]:
            return f"the program prints it, and {better} is better"
    return _PLAIN.get(fact.kind, "")


def _kernel(kernel: KernelChange) -> str:
    counts = kernel.base_launches, kernel.head_launches
    each = words.duration(kernel.base_ns / counts[0], kernel.head_ns / counts[1])
    counted = f"{words.count(*counts)} launches" if counts[0] != counts[1] else ""
    return (
        f"{kernel.name}: {'; '.join(filter(None, [f'{each} a launch', launch(kernel), counted]))}"
    )


def _places(fact: Fact, last_name: bool = False) -> str:
    named = words.some(path[-1] if last_name else words.path(path) for path in fact.paths if path)
    return " and ".join(filter(None, [named, "unmarked time" if () in fact.paths else ""]))


def _place(finding: Finding) -> str:
    """Between which phases unmarked time lies, where the result knows."""
    ends = {f.kind: _places(f) for f in finding.facts if f.kind in ("after", "before")}
    if len(ends) == 2 and ends["after"] == ends["before"]:
        return f", between the calls of {ends['after']}"
    said = " and ".join(f"{end} {name}" for end, name in ends.items())
    return f", {said}" if said else ""
