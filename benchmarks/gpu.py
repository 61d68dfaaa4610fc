"""Live trials on a GPU: `phasewatch run --against HEAD`, with one edit in the working tree."""

import argparse
import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from phasewatch.comparison.outcome import Comparison, Finding

_HERE = Path(__file__).parent
_EXAMPLES = _HERE.parent / "examples"


class Program(NamedTuple):
    source: Path
    settings: str  # of its case, in TOML


class Edit(NamedTuple):
    program: Program
    old: str
    new: str


def _cuda(source: Path) -> Program:
    build = f"nvcc -O2 -g -std=c++17 -arch=native -DUSE_NVTX -o program {source.name} -ldl"
    return Program(source, f'build = "{build}"\ncommand = "./program"')


_HEAT, _STREAMS = (_cuda(_EXAMPLES / "cuda" / name) for name in ("heat.cu", "streams.cu"))
_PIPELINE = _cuda(_HERE / "subjects/pipeline.cu")
_TRAIN = Program(
    _EXAMPLES / "pytorch/train.py", 'command = "python train.py"\ncapture.range = "training"'
)


def _streams(change: str) -> Edit:
    return Edit(_STREAMS, f'changes.count("{change}")', "true")


_EDITS = {
    "heat-harmless": Edit(_HEAT, "// A phase lasts", "// Each phase lasts"),
    "heat-sweeps": Edit(_HEAT, "sweep < sweeps", "sweep < 2 * sweeps"),
    "heat-tail": Edit(_HEAT, "(old, next, sweeps)", "(old, next, step % 5 ? sweeps : 2)"),
    "streams-harmless": _streams("split"),
    "streams-gap": _streams("gap"),
    "streams-graph": _streams("graph"),
    "streams-serial": _streams("serial"),
    "pipeline-harmless": Edit(_PIPELINE, "// The host prepares", "// The CPU prepares"),
    "pipeline-kernel": Edit(_PIPELINE, "(cells, 6000)", "(cells, 6300)"),
    "pipeline-sync": Edit(_PIPELINE, "(cells, 6000);", "(cells, 6000); cudaDeviceSynchronize();"),
    "pipeline-host": Edit(_PIPELINE, "term < 100000", "term < 600000"),
    "train-harmless": Edit(_TRAIN, "# waits for the GPU", "# this waits for the GPU"),
    "train-clip": Edit(_TRAIN, "if options.clip:", "if True:"),
}


def _check_out(program: Program, folder: Path) -> Path:
    """Makes a repository of the program, and gives the path of its source there."""
    source = Path(shutil.copy(program.source, folder))
    (folder / "phasewatch.toml").write_text(f"[cases.{source.stem}]\n{program.settings}\n")
    (folder / ".gitignore").write_text("program\n")
    git = "git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "The base"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
    return source


def _trial(name: str, edit: Edit, options: list[str], kept: Path) -> str:
    """Leaves the log, the comparison and both results in `kept`, and gives a line about them."""
    kept.mkdir(parents=True)
    with TemporaryDirectory() as scratch, (kept / "log").open("w") as log:
        source = _check_out(edit.program, Path(scratch))
        before, after = source.read_text().split(edit.old)
        source.write_text(before + edit.new + after)
        files = f"--base-output={kept / 'base.json'}", f"--output={kept / 'head.json'}"
        command = "phasewatch", "run", "--against", "HEAD", "--format", "json", *files, *options
        began = time.monotonic()
        answer = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, stderr=log).stdout
    if not answer:
        return f"{name}: no verdict; see {kept / 'log'}"
    (kept / "comparison.json").write_bytes(answer)
    comparison = Comparison.model_validate(json.loads(answer))
    case = comparison.cases[0]
    summary = (
        f"{name}: {comparison.verdict}, {case.head_runs} runs ({case.noise}), total "
        f"{case.total.change or 0:+.2%}, detectable {case.detectable or 0:.2%}, "
        f"{time.monotonic() - began:.0f} s"
    )
    return "\n  ".join([summary, *map(_described, comparison.findings)])


def _described(finding: Finding) -> str:
    low, high = finding.ci or (0, 0)
    places = [*finding.functions, *(k.source for k in finding.kernels if k.source)]
    return (
        f"{finding.kind} {'/'.join(finding.path)} ({finding.cause}): {finding.change or 0:+.1%} "
        f"({low:+.1%} to {high:+.1%}) of the {finding.relative_to}"
        + "".join(f", {place.name} at {place.file}:{place.line}" for place in places[:1])
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options, such as --lockstep, go to `phasewatch run`."
    )
    parser.add_argument("--edits", nargs="+", default=["*"], help=f"patterns for {list(_EDITS)}")
    parser.add_argument("--trials", type=int, default=1, help="of each edit")
    parser.add_argument("--jobs", type=int, default=1, help="trials that queue for the GPU at once")
    parser.add_argument("--keep", type=Path, help="a folder for the logs and the results")
    own, options = parser.parse_known_args()
    names = [name for name in _EDITS if any(fnmatch(name, pattern) for pattern in own.edits)]
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(own.jobs) as pool:
        kept = Path(own.keep or scratch).absolute()
        for number in range(own.trials):
            for name in names:
                trial = pool.submit(_trial, name, _EDITS[name], options, kept / f"{name}-{number}")
                trial.add_done_callback(lambda done: print(done.result(), flush=True))


if __name__ == "__main__":
    main()
