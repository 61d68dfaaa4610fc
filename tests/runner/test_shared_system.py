"""A change of the container or the job's environment gets no all-clear if both sides ran in it."""

import pytest

from phasewatch_runner.against import systems
from phasewatch_runner.against.trees import Trees
from phasewatch_runner.cli import run_to_status
from tests.support.programs import table

WORKFLOW = ".github/workflows/bench.yml"
STEP = "\n    steps:\n      - uses: example/phasewatch@v1\n"
IN_DOCKER, JOB = "/.dockerenv", "job environment"


@pytest.mark.parametrize(
    ("file", "form", "sign", "expected"),
    [
        ("Dockerfile", "FROM cuda:{}\r\n", IN_DOCKER, "container"),
        ("ci/gpu.Dockerfile", "RUN apt install \\\n  blas={}", IN_DOCKER, "container"),
        ("docker/Dockerfile.gpu", "ENV THREADS={}", "KUBERNETES_SERVICE_HOST", "container"),
        ("Dockerfile", "FROM cuda:{}", None, None),
        ("Dockerfile", "# {0}\nFROM cuda\nLABEL version={0}", IN_DOCKER, None),
        ("docs/Dockerfile", "FROM python:{}", IN_DOCKER, None),
        (".devcontainer/Dockerfile", "FROM cuda:{}", IN_DOCKER, None),
        ("spack.yaml", "specs: [hdf5@{}]", "SPACK_ENV", "Spack environment"),
        ("spack.yaml", "specs: [hdf5@{}]", IN_DOCKER, None),
        (WORKFLOW, "    container: cuda:{}" + STEP, None, JOB),
        (WORKFLOW, "    env:\n      OMP_NUM_THREADS: {}" + STEP, None, JOB),
        (WORKFLOW, "      - run: sudo apt-get install blas{}" + STEP, None, JOB),
        (WORKFLOW, "    timeout-minutes: {}" + STEP, None, None),
        (WORKFLOW, "    container: cuda  # {}" + STEP, None, None),
        (WORKFLOW, "    env:\n      PHASEWATCH_URL: {}" + STEP, None, None),
        (WORKFLOW, "    container: cuda:{}\n    steps: []", None, None),
        ("job.sbatch", "module load nvhpc/{}\nphasewatch run --against main", None, JOB),
        ("build.sh", "module load nvhpc/{}\nmake", None, None),
    ],
)
def test_an_edit_counts_if_it_could_change_what_we_run_in(
    tmp_path, monkeypatch, file, form, sign, expected
):
    monkeypatch.setattr(systems, "_is_seen", lambda each: each == sign)
    base, head = tmp_path / "base", tmp_path / "head"
    for root, filling in ((base, 1), (head, 2)):
        (root / file).parent.mkdir(parents=True)
        (root / file).write_text(form.format(filling))
    found = [system for system, _ in systems.system_edits(Trees(head, [base]), base, head)]
    assert found == ([expected] if expected else [])


@pytest.mark.parametrize(("time", "verdict"), [(100, "Inconclusive"), (130, "Regression")])
def test_a_new_image_is_not_cleared_and_hides_no_finding(
    inside, monkeypatch, capsys, time, verdict
):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "simulated")
    inside.write("phasewatch.toml", "[cases.c]\ncommand = 'cat table'\ntable = true\nruns = 3")
    inside.write("table", table(100))
    inside.write("Dockerfile", "FROM nvidia/cuda:12.4.1-devel-ubuntu22.04")
    inside.commit()
    inside.write("table", table(time))
    inside.write("Dockerfile", "FROM nvidia/cuda:12.8.1-devel-ubuntu22.04")
    run_to_status(["run", "--against=HEAD", "--budget=0.001", "--format=markdown"])
    shown = capsys.readouterr().out.partition("<details>")[0]
    assert verdict in shown.splitlines()[0]
    assert 'Both sides ran in one container, although this change edits "Dockerfile"' in shown
