"""What nsys's own failures cost a case. The failures are simulated, around the real nsys."""

import sys
from dataclasses import replace

import pytest

import phasewatch
from phasewatch import Policy
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import Profiler
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject
from phasewatch_runner.config.schema import CaseSettings, Config
from phasewatch_runner.job import Job
from tests.conftest import need
from tests.support.programs import ONE_RANGE, failing_nsys

NOTES_ITS_START = f"{ONE_RANGE}; open('began', 'a').write('.'); time.sleep(0.3)"


def measure(nsys, folder, command):
    """How often the program began, and whether the case failed."""
    spec, checkout = Spec("c", CaseSettings(command=command)), Checkout(folder, Policy())
    job = Job(LocalProject(folder, Config()), [spec], [checkout], print)
    job.profiler = Profiler(nsys, Policy(), print)
    (began := folder / "began").touch()
    job.measure(spec, 1)
    return len(began.read_text()), bool(job.result(checkout).cases[0].failure)


@pytest.mark.parametrize("status", [0, 1])
@pytest.mark.parametrize(
    ("failures", "after_the_program", "outcome"),
    [(1, False, (1, False)), (99, False, (0, True)), (1, True, (2, False)), (2, True, (2, True))],
)
def test_a_case_outlasts_one_failure_of_nsys(
    nsys, tmp_path, failures, after_the_program, status, outcome
):
    failing = failing_nsys(
        nsys, tmp_path, failures, after_the_program=after_the_program, status=status
    )
    command = [sys.executable, "-c", NOTES_ITS_START]
    assert measure(replace(nsys, program=failing), tmp_path, command) == outcome


def test_an_nsys_that_never_starts_is_tried_twice_in_each_of_two_runs(nsys, tmp_path):
    measure(replace(nsys, program=failing_nsys(nsys, tmp_path, 99)), tmp_path, ["true"])
    assert (tmp_path / "nsys-starts").read_text().count("\n") == 4


def test_a_program_that_fails_at_once_is_not_repeated(nsys, tmp_path):
    assert measure(nsys, tmp_path, ["sh", "-c", "printf . >> began; exit 1"]) == (1, True)


@pytest.mark.parametrize("after_the_program", [False, True])
def test_a_rank_starts_again_alone_only_if_its_program_has_not_begun(
    traced, nsys, after_the_program
):
    need("mpiexec")
    traced.write("model.py", NOTES_ITS_START)
    settings = "launcher = 'mpiexec'\nranks = 2\nruns = 1\ntimeout = 60\ncapture.mpi = 'off'"
    traced.write("phasewatch.toml", f"[cases.c]\ncommand = 'python model.py'\n{settings}")
    failing = failing_nsys(nsys, traced.folder.parent, 1, "/rank1", after_the_program)
    said = traced("phasewatch", "run", "-o", "r", PHASEWATCH_NSYS=str(failing)).stderr
    [case] = phasewatch.read(traced.folder / "r").cases
    assert (case.failure, case.ranks, len(case.runs)) == (None, 2, 1)
    assert ("nsys may have failed" in said) == after_the_program


def test_doctor_does_not_take_a_false_start_for_a_problem(traced, nsys):
    failing = str(failing_nsys(nsys, traced.folder.parent, 1))
    assert "it traced a small" in traced("phasewatch", "doctor", PHASEWATCH_NSYS=failing).stdout
