"""Programs of several processes or threads, whose workers come, go and crash."""

import pytest

import phasewatch
from phasewatch_runner.capture import crashes
from phasewatch_runner.cli import run_to_status
from tests.support.programs import table

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n    x[2]\nKeyError: 2\n'
# Each waits for all to have begun, so that they overlap however busy the machine is.
WORKER = """import os, sys, time, nvtx
with nvtx.annotate("task"):
    with open("began", "a") as began:
        began.write("x")
    while os.path.getsize("began") < int(sys.argv[1]):
        time.sleep(0.001)
"""


@pytest.mark.parametrize(
    ("output", "quoted"),
    [
        (f"step 1\nException in thread Thread-1:\n{TRACEBACK}step 2\n", '"KeyError"'),
        ("".join(f"[rank1]: {line}\n" for line in TRACEBACK.splitlines()), '"KeyError"'),
        (TRACEBACK + TRACEBACK.replace("KeyError: 2", "MemoryError"), '"KeyError", "MemoryError"'),
        ("Fortran runtime error: Index 9\n", "Fortran runtime error"),
        ("step 10: 400 Killed 12 Born, to avoid a Segmentation fault\n", None),
        ("run.sh: line 1:  77 Killed      python a.py\n", "Killed"),
        ("Segmentation fault (core dumped)\n", "Segmentation fault"),
        (f"Exception ignored in: <function Pool.__del__>\n{TRACEBACK}", None),
        ("Killed 40 particles\n", None),
        ("", None),
    ],
)
def test_a_crash_is_known_by_what_it_prints(sh, output, quoted):
    found = crashes.in_output(sh.write("log", output))
    assert quoted in found.message if quoted else found is None


@pytest.mark.parametrize(
    ("before", "verdict"),
    [("", "Inconclusive"), ("Aborted\n", "Inconclusive"), (TRACEBACK, "Improvement")],
)
def test_a_new_crash_of_a_worker_is_no_improvement(inside, capsys, before, verdict):
    inside.write("phasewatch.toml", "[cases.c]\ncommand = 'cat out'\ntable = true\nruns = 3")
    inside.write("out", before + table(100))
    inside.commit()
    inside.write("out", TRACEBACK + table(40))
    run_to_status(["run", "--against=HEAD", "--budget=0.001"])
    said = capsys.readouterr().out
    assert (said.splitlines()[-1].partition(":")[0], "KeyError" in said) == (verdict, True)


def test_an_edit_of_the_number_of_ranks_is_not_cleared(inside, capsys):
    case = "[cases.c]\ncommand = 'cat out'\ntable = true\nruns = 3\nlauncher = 'env N={ranks}'\n"
    inside.write("out", table(100))
    inside.write("phasewatch.toml", case + "ranks = 2")
    inside.commit()
    inside.write("phasewatch.toml", case + "ranks = 1")
    run_to_status(["run", "--against=HEAD", "--budget=0.001"])
    assert "Inconclusive: the edit of the settings" in capsys.readouterr().out


def test_workers_whose_number_varies_count_as_threads(traced):
    traced.write("work.py", WORKER)
    # Three sizes in turn, so that two runs differ even if a disturbed one is repeated.
    size = "echo >> ran; size=$(($(wc -l < ran) % 3 + 1)); : > began"
    traced.write("pool", f"{size}; for _ in $(seq $size); do python work.py $size & done; wait")
    said = traced("phasewatch", "run", "--runs=2", "-o", "r", "--", "sh", "pool").stderr
    [case] = phasewatch.read(traced.folder / "r").cases
    assert (case.ranks, len(case.runs), "count as threads" in said) == (1, 2, True)
