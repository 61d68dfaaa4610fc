"""How the time to find a table grows with the log around it: `python -m benchmarks.logs`.

The logs are simulated: a CI job's, with time stamps and colour codes, and a table at the end.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import PHASEWATCH, cost_of, report

_STAMP = "2026-01-05T10:00:07.1234567Z "
_TABLE = (
    "hits tmin tmax tavg tstd tfrac grain pemin pemax",
    "Ocean 24 1100.000000 1200.000000 1150.500000 30.250000 0.920 1 0 7",
    " MPP_STACK high water mark= 0",
)
_LINES = {
    "ordinary": "\x1b[32mstep {0}\x1b[0m  t = {0}.25  energy 1.0457e+03  CFL 0.41",
    # Each of these lines holds the words by which a plain CSV's header is found.
    "look-alike": "task {0}: this phase made 12 calls, avg time 0.25 seconds",
}
_SIZES_MB = (50, 200)


def _write(file: Path, line: str, megabytes: int) -> None:
    block = "".join(f"{_STAMP}{line.format(step)}\n" for step in range(10_000))
    with file.open("w") as log:
        while log.tell() < megabytes * 10**6:
            log.write(block)
        log.writelines(f"{_STAMP}{row}\n" for row in _TABLE)


def main() -> None:
    with TemporaryDirectory() as folder:
        file = Path(folder, "job.log")
        _write(file, "", 0)
        start = cost_of(PHASEWATCH, "show", file, repeats=3).seconds
        for kind, line in _LINES.items():
            costs = []
            for megabytes in _SIZES_MB:
                _write(file, line, megabytes)
                costs.append(cost_of(PHASEWATCH, "show", file))
            small, large = (cost.seconds - start for cost in costs)
            report(f"{kind} lines: seconds for {_SIZES_MB[1]} MB", costs[1].seconds)
            report(f"{kind} lines: peak GiB", costs[1].peak_gib)
            report(f"{kind} lines: time for 4 times the size, less start-up", large / small, "4")


if __name__ == "__main__":
    main()
