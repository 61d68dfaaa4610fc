"""`phasewatch run` against the same nsys commands by hand, and whether it disturbs the case."""

import shlex
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import phasewatch
from benchmarks.measuring import PHASEWATCH, cost_of, report
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture.commands import nsys_flags
from phasewatch_runner.config.schema import CaseSettings

_EXAMPLE = (sys.executable, str(Path(__file__).parents[1] / "examples/euler/euler.py"))
_RUNS, _PAIRS = 5, 6


def main() -> None:
    nsys = Nsys.find()
    program, flags = shlex.quote(str(nsys.program)), shlex.join(nsys_flags(nsys, CaseSettings()))
    by_hand = "; ".join(
        f"{program} profile {flags} -o r{n} {shlex.join(_EXAMPLE)}; "
        f"{program} export -t sqlite -o r{n}.sqlite r{n}.nsys-rep"
        for n in range(_RUNS)
    )
    commands: dict[str, tuple[str | Path, ...]] = {
        "hand": ("sh", "-ec", by_hand),
        "ours": (
            PHASEWATCH,
            "run",
            "--case",
            "c",
            "--runs",
            str(_RUNS),
            "-o",
            "r.json",
            "--",
            *_EXAMPLE,
        ),
    }
    ratios, hand, ours = [], [], []
    for pair in range(_PAIRS):
        with TemporaryDirectory() as scratch:
            folder, order = Path(scratch), sorted(commands, reverse=bool(pair % 2))
            seconds = {way: cost_of(*commands[way], cwd=folder).seconds for way in order}
            ratios.append(seconds["ours"] / seconds["hand"])
            hand += [phasewatch.read(file) for file in folder.glob("*.sqlite")]
            ours.append(phasewatch.read(folder / "r.json"))
    report(f"{_RUNS} runs of the example: times the time by hand", median(ratios), "1.1 at most")
    totals = [
        median(run.total_ns or 0 for result in results for run in result.cases[0].runs)
        for results in (ours, hand)
    ]
    report("the case's own total: times that by hand", totals[0] / totals[1], "1")
    report("phasewatch --help, s", cost_of(PHASEWATCH, "--help", repeats=5).seconds)


if __name__ == "__main__":
    main()
