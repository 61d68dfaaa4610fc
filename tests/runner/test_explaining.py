"""From a slowdown to its line, under the real nsys."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import phasewatch
from phasewatch import Policy
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import Profiler, RunFailed
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.schema import CaseSettings
from phasewatch_runner.explaining import sampling
from phasewatch_runner.lockstep import clock
from phasewatch_runner.lockstep.gate import Unfair
from tests.conftest import need
from tests.support.programs import failing_nsys

PYTHON = """import time, nvtx
def nap():
    time.sleep(0.002)
def other():
    time.sleep(0.004)
def outer():
    nap()
    other()
for _ in range(25):
    with nvtx.annotate("flux"):
        outer()
"""
C = """volatile double u = 1;
static void limit(void) {
  for (int i = 0; i < 100000; i++) u = 1 + 1 / (1 + u);
}
static void other(void) {
  for (int i = 0; i < 200000; i++) u = 1 + 2 / (1 + u);
}
static void outer(void) { limit(); other(); }
int main(void) { for (int step = 0; step < 60; step++) outer(); }
"""


def against_main(sh, *options):
    line = "phasewatch", "run", "--against", "main", "--format", "json", *options
    done = sh(*line, status=1)
    return json.loads(done.stdout)["findings"][0], done.stderr


def test_python_is_traced_to_its_line_also_against_a_stored_baseline(traced):
    traced.write(
        "phasewatch.toml", "[cases.c]\ncommand = 'python a.py'\nruns = 3\nsamples = 'always'"
    )
    traced.write("a.py", PYTHON)
    traced.commit()
    traced("phasewatch", "run", "-o", "../base.json")
    traced.write("a.py", "# secret\n" + PYTHON.replace("0.002", "0.012"))
    traced("phasewatch", "run", "-o", "../head.json")
    base, head = (
        phasewatch.read(traced.folder.parent / f"{side}.json") for side in ("base", "head")
    )
    first = phasewatch.compare(base, head).findings[0].functions[0]
    assert (first.name, first.file, first.line, first.in_diff) == ("nap", "a.py", 4, True)
    assert "secret" not in head.to_json()
    assert str(traced.folder) not in head.to_json()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-O2 -g", [("limit", "a.c", 3, True)]),
        pytest.param("-O0", [("limit", None, None, None)], marks=pytest.mark.stress),
        pytest.param("-s", [], marks=pytest.mark.stress),
    ],
)
def test_c_with_no_ranges_is_traced_as_far_as_its_binary_allows(traced, nsys, flags, expected):
    need("cc", "addr2line")
    if sampling.obstacle(nsys):
        pytest.skip("this machine allows no samples")
    traced.write("phasewatch.toml", f"[cases.c]\ncommand = './a'\nbuild = 'cc {flags} a.c -o a'")
    traced.write(".gitignore", "a\n")
    traced.write("a.c", C)
    traced.commit()
    traced.write("a.c", C.replace("100000", "600000"))
    finding, _ = against_main(traced, "--lockstep")
    named = [(f["name"], f["file"], f["line"], f["in_diff"]) for f in finding["functions"][:1]]
    assert named == expected
    assert ["`-g`" in each["message"] for each in finding["warnings"]] == [True] * (
        "-g" not in flags
    )


def test_where_sampling_is_forbidden_the_verdict_stands_and_doctor_says_why(traced, nsys):
    refusal = 'echo "CPU Profiling Environment (process-tree): Fail"'
    script = f'[ "$1" = status ] && {refusal} && exit\nexec {nsys.program} "$@"'
    (forbidding := traced.write("../nsys", f"#!/bin/sh\n{script}\n")).chmod(0o755)
    traced.env["PHASEWATCH_NSYS"] = str(forbidding)
    traced.write("phasewatch.toml", "[cases.c]\ncommand = 'sh a.sh'")
    traced.write("a.sh", "sleep 0.1")
    traced.commit()
    traced.write("a.sh", "sleep 0.6")
    finding, _ = against_main(traced)
    assert "perf_event_paranoid" in finding["warnings"][0]["message"]
    assert "perf_event_paranoid" in traced("phasewatch", "doctor", status=None).stdout


def test_a_sampled_run_in_which_nsys_fails_is_repeated(traced, nsys):
    crashing = failing_nsys(nsys, traced.folder.parent, 1, "--python-sampling=true", True)
    traced.env["PHASEWATCH_NSYS"] = str(crashing)
    traced.write("phasewatch.toml", "[cases.c]\ncommand = 'python a.py'\nsamples = 'always'")
    traced.write("a.py", PYTHON)
    traced.commit()
    said = traced("phasewatch", "run", "--runs=1", "-o", "../r.json").stderr
    [case] = phasewatch.read(traced.folder.parent / "r.json").cases
    assert "that run is repeated. Its last output was: End of file." in said
    assert "nap" in [function.name for function in case.profile.functions]


def test_sampling_can_be_turned_off(traced):
    traced.write("phasewatch.toml", "[cases.c]\ncommand = 'sh a.sh'\nsamples = 'never'")
    traced.write("a.sh", "sleep 0.1")
    traced.commit()
    traced.write("a.sh", "sleep 0.6")
    finding, said = against_main(traced)
    assert (finding["functions"], finding["warnings"], "samples" in said) == ([], [], False)


SPIN = "while [ $((i+=1)) -lt 200000 ]; do [ $((i%1000)) != 0 ] || printf $1 >> $2; done"


def by_the_clock(nsys, tmp_path, script):
    folders = [tmp_path / letter for letter in "ab"]
    for folder in folders:
        folder.mkdir()
        (folder / "run").write_text(f"set -- {folder.name} {tmp_path}/log\n{script}")
    spec, checkouts = (
        Spec("c", CaseSettings(command="sh run")),
        [Checkout(f, Policy()) for f in folders],
    )
    return clock.pair(Profiler(nsys, Policy(), print), spec, checkouts, folders)


def test_a_program_with_no_ranges_takes_turns_by_the_clock(nsys, tmp_path):
    results = by_the_clock(nsys, tmp_path, SPIN)
    assert (tmp_path / "log").read_text().count("ab") >= 5
    assert all(result.cases[0].runs[0].turns >= 10 for result in results)


@pytest.mark.parametrize(("script", "why"), [("sleep 1", "sleeps or reads"), ("true", "too soon")])
def test_turns_by_the_clock_are_refused_where_they_would_be_unfair(nsys, tmp_path, script, why):
    with pytest.raises(Unfair, match=why):
        by_the_clock(nsys, tmp_path, script)


UNWAITED = """
import os, time
reader, writer = os.pipe()
if os.fork():
    os.close(writer)
    os.read(reader, 1)
else:
    while time.process_time() < 0.4:
        pass
"""


def test_turns_by_the_clock_count_a_child_that_nobody_waits_for(nsys, tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "_IDLE_TURNS", 1000)
    (tmp_path / "unwaited.py").write_text(UNWAITED)
    results = by_the_clock(nsys, tmp_path, f"exec {sys.executable} {tmp_path}/unwaited.py")
    assert all(result.cases[0].runs[0].total_ns > 0.3e9 for result in results)


def test_turns_by_the_clock_count_a_sleep_too_rare_to_refuse_them(nsys, tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "_IDLE_TURNS", 1000)
    results = by_the_clock(nsys, tmp_path, "sleep 1")
    assert all(result.cases[0].runs[0].total_ns > 0.05e9 for result in results)


def test_a_side_that_exits_badly_fails_its_pair_by_the_clock(nsys, tmp_path):
    with pytest.raises(RunFailed, match="status 3 beside the other"):
        by_the_clock(nsys, tmp_path, "exit 3")


def test_a_killed_runner_leaves_no_side_stopped(traced):
    # Its first two runs end at once, and show that it has no ranges.
    probes = "for file in one two; do [ -e $file ] || { touch $file; exit; }; done"
    traced.write("a.sh", f"{probes}\necho $$ >> pids; while :; do :; done")
    line = ["phasewatch", "run", "--self-test", "--lockstep", "--", "sh", "a.sh"]
    runner = subprocess.Popen(line, cwd=traced.folder, env=traced.env, stderr=subprocess.DEVNULL)
    pids, deadline = traced.folder / "pids", time.monotonic() + 60
    while time.monotonic() < deadline and (not pids.exists() or len(pids.read_text().split()) < 2):
        time.sleep(0.05)
    time.sleep(0.2)
    runner.kill()
    runner.wait()
    sides = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
    try:
        while time.monotonic() < deadline and any(
            s.status() == psutil.STATUS_STOPPED for s in sides
        ):
            time.sleep(0.05)
        assert [side.status() for side in sides] == [psutil.STATUS_RUNNING] * 2
    finally:
        for side in sides:
            os.kill(side.pid, signal.SIGKILL)
