"""Verdicts on real nsys recordings of the Euler example, where the right answer is known.

A trial is one pull request: consecutive rounds of two variants. The recordings are kept beside
this file, so that a change of method is scored on the same noise; `--record` makes new ones.
"""

import argparse
import json
import lzma
import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import phasewatch
from phasewatch import Policy, Result
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import Profiler
from phasewatch_runner.config import cases
from phasewatch_runner.config.schema import Config

RECORDINGS = Path(__file__).with_name("euler_recordings.json.xz")
_EXAMPLE = Path(__file__).parents[1] / "examples/euler/euler.py"
# The phase that does more work, the share of its work that it repeats, and in every Nth step.
_SLOWED = {
    "volume": ("volume integral", 0.05, 1),
    "surface": ("surface integral", 0.1, 1),
    "update": ("update", 0.25, 1),
    "tail": ("surface integral", 4, 10),
}
_VARIANTS = ("base", "same", *_SLOWED)

Recordings = dict[str, list[Result]]
Trial = tuple[Sequence[Result], Sequence[Result], Sequence[Sequence[Result]]]  # and history's jobs


def record(rounds: int) -> None:
    profiler, recorded = Profiler(Nsys.find(), Policy(), print), defaultdict(list)
    for number in range(rounds):
        print(f"round {number + 1}/{rounds}", file=sys.stderr)
        for variant in random.sample(_VARIANTS, len(_VARIANTS)):
            command = [sys.executable, str(_EXAMPLE), "--steps=60"]
            if slowed := _SLOWED.get(variant):
                command += [
                    f"--{k}={v}" for k, v in zip(("slow", "by", "every"), slowed, strict=True)
                ]
            spec, here = cases.of_command(Config(), command, "euler"), Checkout(Path(), Policy())
            with TemporaryDirectory() as traces:
                recorded[variant].append(
                    json.loads(profiler.run(spec, here, Path(traces)).to_json())
                )
    RECORDINGS.write_bytes(lzma.compress(json.dumps(recorded).encode()))


@cache
def stored() -> Recordings:
    """Each variant's runs, in the order of the rounds."""
    recorded = json.loads(lzma.decompress(RECORDINGS.read_bytes()))
    return {variant: list(map(Result.model_validate, runs)) for variant, runs in recorded.items()}


def _trials(
    recordings: Recordings, base: str, head: str, runs: int, apart: bool
) -> Iterator[Trial]:
    rounds = len(recordings[base])
    for first in range(0, rounds - runs + 1, 2):
        second = (first + rounds // 2) % (rounds - runs + 1) if apart else first
        used = {*range(first, first + runs), *range(second, second + runs)}
        free = [recordings["base"][n] for n in range(rounds) if n not in used and apart]
        jobs = [free[n : n + runs] for n in range(0, len(free) - runs + 1, runs)]
        yield recordings[base][first : first + runs], recordings[head][second : second + runs], jobs


def _named(trial: Trial) -> set[str]:
    base, head, jobs = trial
    comparison = phasewatch.compare(
        phasewatch.merge(base), phasewatch.merge(head), map(phasewatch.merge, jobs)
    )
    return {"".join(f.path[-1:]) for f in comparison.findings if f.kind == "regression"}


def score(recordings: Recordings, runs: int, apart: bool) -> dict[str, list[bool]]:
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for base, head in (("base", "same"), ("same", "base"), *((v, "same") for v in _SLOWED)):
        outcomes["false alarms"] += map(
            bool, map(_named, _trials(recordings, base, head, runs, apart))
        )
    for variant, (phase, *_) in _SLOWED.items():
        for named in map(_named, _trials(recordings, "base", variant, runs, apart)):
            outcomes["caught"].append(named == {phase})
            outcomes["wrong blame"].append(bool(named - {phase, ""}))
            outcomes[variant].append(named == {phase})
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=int, metavar="ROUNDS")
    if rounds := parser.parse_args().record:
        record(rounds)
    modes = {
        "10 runs": (10, False),
        "5 runs": (5, False),
        "10 runs apart": (10, True),
        "1 run, history": (1, True),
    }
    for mode, (runs, apart) in modes.items():
        outcomes = score(stored(), runs, apart)
        print(
            f"{mode:15}",
            ", ".join(f"{k} {sum(v)}/{len(v)}" for k, v in outcomes.items()),
            flush=True,
        )


if __name__ == "__main__":
    main()
