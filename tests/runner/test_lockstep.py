"""Lockstep, with a real program under real nsys. The GPU's driver is a stand-in."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

import psutil
import pytest

import phasewatch
from phasewatch import Policy
from phasewatch.readers.nsys.tool import BadStream
from phasewatch_runner.against import sequential
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import Profiler
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject
from phasewatch_runner.config.schema import CaseSettings, Config
from phasewatch_runner.job import Job
from phasewatch_runner.lockstep import gate, layout, side, turns
from phasewatch_runner.lockstep.pairs import Lockstep
from tests.conftest import need
from tests.support.programs import failing_nsys

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def built(nsys, tmp_path_factory):
    need("cc")
    folder, headers = (
        tmp_path_factory.mktemp("built"),
        nsys.program.resolve().parent / "nvtx/include",
    )
    for line in (
        (HERE / "stepper.c", f"-I{headers}", "-pthread", "-ldl", "-o", "stepper"),
        (
            HERE / "stand_in_driver.c",
            "-shared",
            "-fPIC",
            "-pthread",
            "-Wl,-soname,libcuda.so.1",
            "-olibcuda.so.1",
        ),
    ):
        subprocess.run(["cc", "-w", *line], cwd=folder, check=True)
    return folder


class Sides:
    """The folders `a` and `b`, each with the program."""

    def __init__(self, nsys, built, folder):
        self.nsys, self.log, self.said = nsys, folder / "log", []
        self.folders = [Path(shutil.copytree(built, folder / letter)) for letter in "ab"]
        for own in self.folders:
            (own / "side").write_text(own.name)

    def pair(self, words, by_clock=False, **settings):
        """Each side's case, or None if they cannot take turns."""
        settings = {"command": ["./stepper", str(self.log), words], "lockstep": True} | settings
        spec = Spec("c", CaseSettings(**{"capture": {"apis": ["nvtx"]}} | settings))
        found = Lockstep(self.said.append).pair(
            spec,
            [Checkout(folder, Policy()) for folder in self.folders],
            lambda: Profiler(self.nsys, Policy(), self.said.append),
            TemporaryDirectory,
            lambda *_: None,
            by_clock,
        )
        return found and [result.cases[0] for result in found.values()]

    @property
    def turns(self):
        return [letter for letter, _ in groupby(re.sub("[^ab]", "", self.log.read_text()))]

    @property
    def programs(self):
        found = psutil.process_iter(["cmdline", "name"])
        own = (p for p in found if p.info["name"] == "stepper")
        return [p for p in own if str(self.log) in (p.info["cmdline"] or ())]


@pytest.fixture
def sides(nsys, built, tmp_path):
    return Sides(nsys, built, tmp_path)


def test_the_gate_compiles_without_a_warning(tmp_path):
    need("gcc")
    warnings = "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-fanalyzer", "-Werror"
    subprocess.run(["gcc", "-O2", "-c", *warnings, gate.SOURCE], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("words", "lockstep"), [("push/pop", True), ("start/end", "step 1"), ("uneven", True)]
)
def test_the_sides_take_turns_and_their_waits_are_in_no_phase(sides, words, lockstep):
    base, head = sides.pair(words, lockstep=lockstep)
    assert len(sides.turns) >= 4
    assert not sides.said
    for case, steps in ((base, 40), (head, 60 if words == "uneven" else 40)):
        [run] = case.runs
        assert [len(path) for path in case.phases.paths] == [1, 2]
        assert run.columns.calls == [1, steps]
        # The first side waits for the other's nsys to start, which takes far longer than this.
        assert run.columns.self_ns[0] + run.outside_ns < run.columns.self_ns[1] / 2


@pytest.mark.parametrize(
    ("words", "settings", "why"),
    [
        ("thread", {}, 'its thread "stepper" goes on while it waits'),
        ("cuda thread", {}, 'its thread "stepper" goes on while it waits'),
        ("thread", {"capture": {"apis": ["nvtx", "osrt"]}}, 'its thread "stepper" goes on'),
        ("spin thread", {}, 'its thread "stepper" goes on while it waits'),
        ("process", {}, 'its process "stepper" goes on while it waits'),
        ("clash", {}, "status 7 beside the other.* Its last output was: the log is locked.$"),
        ("clash", {"by_clock": True}, "status 7 beside the other.* was: the log is locked.$"),
        ("blocking clash", {}, "one side stood still"),
        ("crash", {}, "one side was ended by SIGABRT"),
        ("hang", {"timeout": 3}, "one side timed out"),
        ("short", {}, "too few ranges"),
        ("cuda queue", {}, "of GPU work ahead"),
        ("plain", {"lockstep": "no such range"}, 'too few ranges named "no such range"'),
        ("plain", {"capture": {"range": "absent"}}, 'other .The capture range "absent" never'),
        ("plain", {"launcher": "mpiexec", "ranks": 2}, "its other ranks"),
        ("plain", {"table": True}, "prints a table"),
    ],
)
def test_what_cannot_be_fair_is_refused_in_one_line(sides, monkeypatch, words, settings, why):
    monkeypatch.setattr(side, "STALL_S", 2 if "blocking" in words else side.STALL_S)
    assert sides.pair(words, **settings) is None
    [said] = sides.said
    assert re.search(why, said)
    assert not sides.programs


@pytest.mark.parametrize("prefetcher", ["thread", "process"])
def test_a_slower_prefetcher_is_a_regression(sides, prefetcher):
    # In turns it would have 6 ms for each step of 3 ms, and so keep up on both sides.
    command = ["./stepper", str(sides.log), f"slower {prefetcher}"]
    spec = Spec(
        "c", CaseSettings(command=command, lockstep=True, runs=3, capture={"apis": ["nvtx"]})
    )
    checkouts = [Checkout(folder, Policy()) for folder in sides.folders]
    job = Job(LocalProject(sides.folders[0], Config()), [spec], checkouts, sides.said.append)
    comparison = sequential.settle(job, 60, False, sides.said.append, explain=False)
    assert comparison.verdict == "regression"
    assert any("goes on while it waits" in said for said in sides.said)


@pytest.mark.parametrize(("words", "repeats"), [("spin", 0), ("spin idle", 1)])
def test_a_thread_that_works_is_stopped_with_its_side(sides, words, repeats):
    # A thread that sleeps has to be watched for one pair first, since it could be a prefetcher.
    assert sides.pair(words)
    assert ["other threads work while it waits" in said for said in sides.said] == [True] * repeats
    log = sides.log.read_text()
    last_pair = log[[m.start() for m in re.finditer("[ab]", log)][-80] :]
    between_own_steps = re.findall("a([AB]*)(?=a)", last_pair)
    assert len(between_own_steps) > 20
    # A stop takes effect within a moment, in which a thread may finish a line.
    assert sum(between.count("B") for between in between_own_steps) < 10


def test_the_gpu_is_drained_before_each_turn_ends_but_never_in_a_capture(sides):
    assert sides.pair("cuda")
    assert not sides.said
    log = sides.log.read_text()
    assert re.search(r"a\.b.*b\.a", log)
    # Only a side that has ended leaves the GPU without waiting.
    assert len(re.findall("ab|ba", log)) <= 1


@pytest.mark.parametrize("words", ["plain", "cuda"])
def test_a_wait_for_a_core_is_not_taken_for_queued_gpu_work(sides, monkeypatch, words):
    # Turns grow to twenty times a drain, so a short program would be left with too few.
    drains, receive = [], gate.Gate.receive

    def noting(self):
        if stop := receive(self):
            drains.append(stop.drain_ns)
        return stop

    monkeypatch.setattr(gate.Gate, "receive", noting)
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    program = "./stepper", str(sides.log), words
    with subprocess.Popen([*one_core, "sh", "-c", "while :; do :; done"]) as rival:
        try:
            assert sides.pair("", command=[*one_core, "nice", "-n5", *program])
        finally:
            rival.kill()
    assert any(drains) == (words == "cuda")
    assert quantiles(drains)[-1] < 500_000  # the rival keeps the core for longer


@pytest.mark.parametrize(
    ("hand_overs_ms", "drains_ms", "turn_ms"),
    [
        ([], [], 1),
        ([0.3] * 20, [0] * 20, 10),
        ([5, 8, 0.3, 4] * 5, [0] * 20, 10),
        ([0.3] * 10 + [2, 9] * 5, [0] * 20, 40),  # a program that starts many threads
        ([0.3], [3], 60),
        ([0.3] * 30, [3] + [0] * 29, 10),
    ],
)
def test_a_turn_is_as_short_as_its_own_cost_allows(hand_overs_ms, drains_ms, turn_ms):
    length = turns.TurnLength()
    for hand_over, drain in zip(hand_overs_ms, drains_ms, strict=True):
        length.update(round(hand_over * 1e6), drain * 10**6)
    assert length.ns == turn_ms * 10**6


def test_a_capture_that_was_not_seen_is_learned_from(sides):
    assert sides.pair("cuda static") is None  # nothing is left after the steps that it then spares
    assert "capture of a CUDA graph" in sides.said[0]
    assert "too few ranges" in sides.said[1]


@pytest.mark.parametrize(("lockstep", "losses"), [(True, 1), (False, 1), (False, 2)])
def test_a_trace_that_nsys_has_lost_is_recorded_once_more(sides, monkeypatch, lockstep, losses):
    left, read = iter(range(losses)), Profiler._read

    def losing(*arguments):
        if next(left, None) is not None:
            raise BadStream("it could not be converted.")
        return read(*arguments)

    monkeypatch.setattr(Profiler, "_read", losing)
    command = ["./stepper", str(sides.log), "plain"]
    spec = Spec("c", CaseSettings(command=command, lockstep=lockstep, capture={"apis": ["nvtx"]}))
    checkouts = [Checkout(folder, Policy()) for folder in sides.folders[: 1 + lockstep]]
    job = Job(LocalProject(sides.folders[0], Config()), [spec], checkouts, sides.said.append)
    job.measure(spec, 1)
    [case] = job.result(checkouts[0]).cases
    assert sum("nsys may have failed" in said for said in sides.said) == 1
    assert [bool(run.turns) for run in case.runs] == ([lockstep] if losses == 1 else [])
    assert bool(case.failure) == (losses == 2)


@pytest.mark.parametrize("failures", [1, 2])
def test_a_side_that_fails_as_nsys_does_gets_one_more_try(sides, failures):
    fails = f"echo >> ../starts; test $(wc -l < ../starts) -le {failures} && echo no luck && exit 1"
    script = f"{fails}; exec ./stepper {sides.log} plain"
    assert bool(sides.pair("", command=["sh", "-c", script])) == (failures == 1)
    assert ["Its last output was: no luck" in said for said in sides.said] == [True] * failures
    assert "is repeated" in sides.said[0]


@pytest.mark.parametrize("repeats", [0, 1])
def test_the_pair_is_repeated_only_if_nsys_fails_after_a_side_began(sides, tmp_path, repeats):
    failing = failing_nsys(sides.nsys, tmp_path, 1, after_the_program=bool(repeats))
    sides.nsys = replace(sides.nsys, program=failing)
    assert sides.pair("plain")
    assert ["nsys may have failed" in said for said in sides.said] == [True] * repeats
    assert len(re.findall("[ab]", sides.log.read_text())) == (1 + repeats) * 2 * 40


def test_a_side_that_nsys_cuts_short_is_not_said_to_have_too_few_ranges(sides, tmp_path):
    failing = failing_nsys(sides.nsys, tmp_path, 1, after_the_program=True)
    sides.nsys = replace(sides.nsys, program=failing)
    words = "$(mkdir ../cut 2>/dev/null && echo short || echo plain)"
    assert sides.pair("", command=["sh", "-c", f"sleep 0.3; exec ./stepper {sides.log} {words}"])
    [said] = sides.said
    assert "nsys may have failed" in said


TELLS_ITS_LAYOUT = """
import json, subprocess, sys, time, nvtx
child = subprocess.check_output(["cat", "/proc/self/personality"], text=True)
small, large, after = object(), bytes(100_000), bytes(100_000)
places = id(after) - id(large), id(large) >> 20, id(small) >> 20
with open(sys.argv[1], "a") as log:
    print(json.dumps([int(child, 16), hash("a"), *places]), file=log)
for _ in range(30):
    with nvtx.annotate("step"):
        end = time.thread_time() + 0.005
        while time.thread_time() < end:
            pass
"""


@pytest.mark.parametrize("by_clock", [False, True])
def test_two_pythons_share_a_layout_that_the_next_pair_does_not(sides, monkeypatch, by_clock):
    need("setarch")
    if subprocess.run(["setarch", "-R", "true"], check=False).returncode:
        pytest.skip("this system keeps its addresses random")
    own = Path("/proc/thread-self/personality")
    usual, command = own.read_text(), [sys.executable, "-c", TELLS_ITS_LAYOUT, str(sides.log)]
    for seed in (123_456_789, 987_654_321):
        monkeypatch.setattr(layout, "draw", lambda _, seed=seed: seed)
        sides.pair("", by_clock, command=command)
    known = 5 if by_clock else 4  # nsys's threads race for places among the mappings
    lines = sides.log.read_text().splitlines()
    first, second, third, fourth = (json.loads(line)[:known] for line in lines)
    assert (first, third) == (second, fourth)
    assert all(one != other for one, other in zip(first[1:], third[1:], strict=True))
    # Neither the programs that Python starts nor the runner's later ones lose the kernel's.
    assert first[0] == int(usual, 16)
    assert own.read_text() == usual


@pytest.mark.parametrize(
    ("command", "is_python"),
    [
        ("/opt/env/bin/python3.12 train.py", True),
        ("pytest --phasewatch", True),
        ("uv run python", True),
        ("./solver python", False),
        ("python-like", False),
    ],
)
def test_only_python_gets_a_layout(command, is_python):
    need("cc")
    assert (layout.draw(command.split()) is not None) == is_python


def test_the_command_judges_pairs_and_takes_printed_figures_from_ordinary_runs(traced, sides):
    base, traced.folder = sides.folders
    traced.write(
        "phasewatch.toml",
        f"""[cases.c]
        command = "./stepper {sides.log} plain"
        figures.gated = {{ pattern = 'gated (\\d)', better = "lower" }}""",
    )
    line = "run", "--against", base, "--lockstep", "--runs=3", "--budget=0.01", "--format=json"
    done = traced("phasewatch", *line, status=None)
    [case] = json.loads(done.stdout)["cases"]
    assert (case["noise"], case["head_runs"]) == ("lockstep", 3), done.stderr
    [stored] = phasewatch.read(traced.folder / "phasewatch-result.json").cases
    assert [run.metrics["gated"].value for run in stored.runs] == [1, 1, 1]


def test_with_no_compiler_the_sides_run_one_after_the_other(traced, sides):
    base, traced.folder = sides.folders
    line = "run", "--against", base, "--lockstep", "--runs=1", "--budget=0.01", "--format=json"
    line += "--", "./stepper", sides.log, "plain"
    done = traced("phasewatch", *line, CC="no-such-cc", status=None)
    assert done.stderr.count("the C compiler no-such-cc") == 1
    assert len(sides.turns) == 2
    assert "no_lockstep" in [w["code"] for w in json.loads(done.stdout)["cases"][0]["warnings"]]


def test_lockstep_needs_two_sides(sh):
    assert "--against" in sh.error("run", "--lockstep", "--", "true")


@pytest.mark.stress
def test_a_killed_runner_leaves_no_process_stopped(traced, sides):
    # Only the second pair is endless, since the first shows that its threads must be stopped.
    script = f'./stepper {sides.log} "spin idle $(test -e seen && echo endless; touch seen)"'
    line = (
        "phasewatch",
        "run",
        "--against",
        sides.folders[0],
        "--lockstep",
        "--",
        "sh",
        "-c",
        script,
    )

    def stopped():
        return [p for p in sides.programs if p.status() == psutil.STATUS_STOPPED]

    def within_a_minute(condition):
        deadline = time.monotonic() + 60
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.05)
        return condition()

    with subprocess.Popen(line, cwd=sides.folders[1], env=traced.env) as runner:
        try:
            assert within_a_minute(lambda: len(sides.programs) == 2 and stopped())
            runner.kill()
            runner.wait()
            assert within_a_minute(lambda: not stopped())
            assert len(sides.programs) == 2  # they were continued, and have not just ended
        finally:
            runner.kill()
            for program in sides.programs:
                program.kill()
