"""Live trials under real nsys, in lockstep and without: what five runs a side can tell."""

import argparse
import multiprocessing
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import phasewatch
from phasewatch.comparison.outcome import Comparison
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner import sessions
from phasewatch_runner.against.sequential import settle
from phasewatch_runner.against.worktree import base_checkout
from phasewatch_runner.config.loading import load
from phasewatch_runner.job import Job

_SUBJECTS = Path(__file__).with_name("subjects")
_COMMANDS = {"C": "./solver", "Python": f"{sys.executable} solver.py"}


class Change(NamedTuple):
    work: str
    min_change: float = 0.02
    phase: str | None = None  # the one that a verdict must name
    budget_s: float = 0  # for more than five runs a side


_BASE = Change("100 100 100 100 100")
_CHANGES = {
    "harmless": _BASE,
    "5% in one": Change("100 100 100 105 100", phase="limiter"),
    "2% in one": Change("100 100 100 102 100", 0.01, "limiter"),
    "5% in all": Change("105 105 105 105 105"),
    "harmless, more runs": _BASE._replace(budget_s=600),
    "5% in one, more runs": Change("100 100 100 105 100", phase="limiter", budget_s=600),
    "5% in the noisiest": Change("100 100 105 100 100", phase="gather", budget_s=600),
}


def _checkout(folder: Path, language: str, change: Change, comment: str = "") -> Path:
    folder.mkdir()
    (folder / "work").write_text(change.work)
    (folder / "phasewatch.toml").write_text(
        f'[cases.solver]\ncommand = "{_COMMANDS[language]}"\n'
        f"[policy]\nmin_change = {change.min_change}\n"
    )
    if language == "C":
        headers = Nsys.find().program.resolve().parent / "nvtx/include"
        build = "cc", "-O2", f"-I{headers}", _SUBJECTS / "solver.c", "-lm", "-ldl", "-o", "solver"
        subprocess.run(build, cwd=folder, check=True)
    else:
        source = shutil.copy(_SUBJECTS / "solver.py", folder)
        Path(source).write_text(f"{Path(source).read_text()}# {comment}\n")
    return folder


def _silent(_: str) -> None:
    pass


@contextmanager
def _job(language: str, change: Change, lockstep: bool, comment: str = "") -> Iterator[Job]:
    with TemporaryDirectory() as scratch:
        base = _checkout(Path(scratch, "base"), language, change._replace(work=_BASE.work))
        head = _checkout(Path(scratch, "head"), language, change, comment)
        project = load(head / "phasewatch.toml")
        specs = sessions.choose(project, None, [], [], None, lockstep=lockstep)
        with sessions.two_sided(project, specs, str(base), (None, None), None, _silent) as job:
            yield job


def _settled(language: str, change: Change, lockstep: bool, trial: int) -> Comparison:
    """As `phasewatch run --against`."""
    with _job(language, change, lockstep, "a few words " * trial) as job:
        return settle(job, change.budget_s, False, _silent, explain=False)


def _in_turn(language: str, names: Sequence[str], trial: int) -> Iterator[Comparison]:
    """Five rounds in random order. To save time, the changes share the base's runs."""
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        project = load(_checkout(Path(scratch, "project"), language, _BASE) / "phasewatch.toml")
        [spec] = sessions.choose(project, None, [], [], None)
        folders = [_checkout(Path(scratch, "base"), language, _BASE)]
        for k, name in enumerate(names):
            comment = "a few words " * trial
            folders.append(_checkout(Path(scratch, f"no {k}"), language, _CHANGES[name], comment))
        sides = [stack.enter_context(base_checkout(project, str(f), _silent)) for f in folders]
        job = Job(project, [spec], sides, _silent)
        job.measure(spec, spec.settings.runs)
        base, *heads = map(job.result, sides)
        for head in heads:
            yield phasewatch.compare(base, head, policy=head.policy, budget_shares={"solver": 0.5})


def _is_right(name: str, comparison: Comparison) -> bool:
    named = [f.path[-1:] for f in comparison.findings if f.kind == "regression"]
    if _CHANGES[name].work == _BASE.work:
        return comparison.verdict == "unchanged"
    return named == [(phase,)] if (phase := _CHANGES[name].phase) else bool(named)


def _changes(chosen: Sequence[str], busy: bool) -> list[str]:
    return [
        name
        for name in chosen
        if not busy
        or (_CHANGES[name].min_change == _BASE.min_change and not _CHANGES[name].budget_s)
    ]


def _score(language: str, lockstep: bool, busy: bool, trials: int, chosen: Sequence[str]) -> None:
    names = _changes(chosen, busy)
    if not names:
        return
    row = f"{language}, {'busy' if busy else 'idle'}, {'lockstep' if lockstep else 'in turn'}"
    seen = {name: Counter[str]() for name in names}
    runs = {name: list[int]() for name in names}
    together = [name for name in names if not lockstep and not _CHANGES[name].budget_s]
    for trial in range(trials):
        found = _in_turn(language, together, trial) if together else iter(())
        done = dict(zip(together, found, strict=True))
        for name in names:
            comparison = done.get(name) or _settled(language, _CHANGES[name], lockstep, trial)
            [case] = comparison.cases
            answer = "right" if _is_right(name, comparison) else comparison.verdict
            seen[name][answer] += 1
            seen[name]["left lockstep"] += lockstep and case.noise != "lockstep"
            runs[name].append(case.head_runs)
            said = f"trial {trial + 1} of {row}, {name}: {answer} after {case.head_runs} runs"
            print(said, file=sys.stderr)
    for name, counts in seen.items():
        answers = ", ".join(f"{answer} {count}" for answer, count in (+counts).most_common())
        print(f"{row}, {name}: {answers}; {mean(runs[name]):.1f} runs a side", flush=True)


def _cost(language: str, rounds: int) -> None:
    """A pair and two ordinary runs, in turn, so that both meet the same machine."""
    with _job(language, _BASE, True) as paired, _job(language, _BASE, False) as ordinary:
        seconds = dict.fromkeys((paired, ordinary), 0.0)
        for done, job in product(range(rounds), seconds):
            started = time.monotonic()
            job.measure(job.specs[0], done + 1)
            seconds[job] += time.monotonic() - started
        assert paired.is_in_lockstep(paired.specs[0])
    print(f"{language}: a pair takes {seconds[paired] / seconds[ordinary]:.2f} times two runs")


@contextmanager
def cores_busy() -> Iterator[None]:
    spin = [sys.executable, "-c", "while True: pass"]
    spinners = [subprocess.Popen(spin) for _ in range(multiprocessing.cpu_count())]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--machine", choices=("idle", "busy"))
    parser.add_argument("--changes", nargs="+", choices=_CHANGES, help="only these rows")
    parser.add_argument("--lockstep", action=argparse.BooleanOptionalAction, help="only that way")
    options = parser.parse_args()
    modes = (True, False) if options.lockstep is None else (options.lockstep,)
    series = options.trials, options.changes or list(_CHANGES)
    if options.machine != "busy":  # the two programs run at once, so it needs a core for each
        if not options.changes:
            for language in _COMMANDS:
                _cost(language, options.trials)
        for lockstep in modes:
            with multiprocessing.Pool(len(_COMMANDS)) as pool:
                pool.starmap(_score, [(c, lockstep, False, *series) for c in _COMMANDS])
    if options.machine != "idle":  # the two programs add to each other's load
        for lockstep in modes:
            with cores_busy(), multiprocessing.Pool(len(_COMMANDS)) as pool:
                pool.starmap(_score, [(c, lockstep, True, *series) for c in _COMMANDS])


if __name__ == "__main__":
    main()
