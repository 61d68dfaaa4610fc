"""Live trials under real nsys: is the slowed function named first, and what does that cost?"""

import argparse
import multiprocessing
import re
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import phasewatch
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner import sessions
from phasewatch_runner.against.sequential import settle
from phasewatch_runner.config.loading import load
from phasewatch_runner.explaining.explainer import explain_findings

_SUBJECTS = Path(__file__).with_name("subjects")
_SOURCES = {"C": "nested.c", "Fortran": "nested.F90", "Python": "nested.py"}
_FUNCTIONS = "limit", "pressure", "riemann"
_SHIM = """#include <nvtx3/nvToolsExt.h>
void range_push_(const char *name) { nvtxRangePushA(name); }
void range_pop_(void) { nvtxRangePop(); }
"""


def checkout(folder: Path, language: str, ranges: bool, slowed: str | None = None) -> Path:
    """A built copy of the program, in which one function makes half as many passes again."""
    folder.mkdir()
    text, name = (_SUBJECTS / _SOURCES[language]).read_text(), _SOURCES[language]
    if slowed:
        text = re.sub(
            rf"((?:void|subroutine|def) {slowed}\(.*?)\b40\b", r"\g<1>60", text, count=1, flags=re.S
        )
    (folder / name).write_text(text)
    if language == "Fortran":
        (folder / "shim.c").write_text(_SHIM)
    command = f"{sys.executable} {name}{' ranges' if ranges else ''}"
    if language != "Python":
        headers = Nsys.find().program.resolve().parent / "nvtx/include"
        flags = ["-O2", "-g", f"-I{headers}", *(["-DRANGES"] if ranges else [])]
        build = ["cc", name] if language == "C" else ["gfortran", name, "shim.c"]
        subprocess.run([*build, *flags, "-lm", "-ldl", "-o", "nested"], cwd=folder, check=True)
        command = "./nested"
    (folder / "phasewatch.toml").write_text(f'[cases.nested]\ncommand = "{command}"\n')
    return folder


def _silent(_: str) -> None:
    pass


def _trial(language: str, ranges: bool, slowed: str) -> tuple[bool, bool, float, float]:
    """Whether it was found, and named first; and the seconds of explaining and of one pair."""
    with TemporaryDirectory() as scratch:
        base = checkout(Path(scratch, "base"), language, ranges)
        project = load(
            checkout(Path(scratch, "head"), language, ranges, slowed) / "phasewatch.toml"
        )
        specs = sessions.choose(project, None, [], [], None, lockstep=True)
        with sessions.two_sided(project, specs, str(base), (None, None), None, _silent) as job:
            comparison = settle(job, 60, False, _silent, explain=False)
            settled = time.monotonic()
            explain_findings(job, comparison)
            explaining = time.monotonic() - settled
            shares, (before, after) = job.budget_shares, map(job.result, job.checkouts)
            began = time.monotonic()
            job.measure(specs[0], job.rounds_done(specs[0]) + 1)
            pair = time.monotonic() - began
        findings = phasewatch.compare(before, after, budget_shares=shares).findings
    first = [(f.name, f.in_diff) for finding in findings[:1] for f in finding.functions[:1]]
    return comparison.verdict == "regression", first == [(slowed, True)], explaining, pair


def _score(language: str, ranges: bool, trials: int) -> None:
    rows = [_trial(language, ranges, _FUNCTIONS[k % len(_FUNCTIONS)]) for k in range(trials)]
    found, named, explaining, pair = zip(*rows, strict=True)
    print(
        f"{language}, {'with' if ranges else 'no'} ranges: found {sum(found)}, named first "
        f"{sum(named)} (of {trials}); explaining took {median(explaining):.1f} s, or "
        f"{median(explaining) / median(pair):.1f} pairs",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--language", choices=_SOURCES, action="append")
    options = parser.parse_args()
    rows = product(options.language or _SOURCES, (True, False))
    with multiprocessing.Pool(2) as pool:  # two series at once, so each meets a busy machine
        pool.starmap(_score, [(*row, options.trials) for row in rows], 1)


if __name__ == "__main__":
    main()
