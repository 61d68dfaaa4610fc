"""A change of the container or the job's environment gets no all-clear if both sides ran in it."""

import pytest

from phasewatch_runner.against import systems
from phasewatch_runner.against.trees import Trees
from phasewatch_runner.cli import run_to_status
from tests.support.programs import table

WORKFLOW = ".github/workflows/bench.yml"
BENCH, STEP = "jobs:\n  bench:\n", "\n      - uses: example/phasewatch@v1\n"
GITLAB = "\n  script: phasewatch run --against main\n"
IN_DOCKER, JOB = "/.dockerenv", "job environment"


@pytest.mark.parametrize(
    ("file", "form", "sign", "expected"),
    [
        ("Dockerfile", "FROM cuda:{}\r\n", IN_DOCKER, "container"),
        ("ci/gpu.Dockerfile", "RUN apt install \\\n  blas={}", IN_DOCKER, "container"),
        ("docker/Dockerfile.gpu", "ENV THREADS={}", "KUBERNETES_SERVICE_HOST", "container"),
        ("Dockerfile", "FROM cuda:{}", None, None),
        ("Dockerfile", "# {0}\nFROM cuda\nLABEL version={0}", IN_DOCKER, None),
        ("Dockerfile.linting", "FROM python:{}", IN_DOCKER, None),
        ("tools/gen_dockerfile.py", "CUDA = {}", IN_DOCKER, None),
        ("docs/Dockerfile", "FROM python:{}", IN_DOCKER, None),
        (".devcontainer/Dockerfile", "FROM cuda:{}", IN_DOCKER, None),
        ("spack.yaml", "specs: [hdf5@{}]", "SPACK_ENV", "Spack environment"),
        ("spack.yaml", "specs: [hdf5@{}]", IN_DOCKER, None),
        (WORKFLOW, BENCH + "    container: cuda:{}" + STEP, None, JOB),
        (
            WORKFLOW,
            BENCH + "    strategy:\r\n      matrix:\r\n        cuda: [{}]" + STEP,
            None,
            JOB,
        ),
        (WORKFLOW, "env:\n  OMP_NUM_THREADS: {}\n" + BENCH + STEP, None, JOB),
        (WORKFLOW, BENCH + STEP + "        env:\n          OMP_NUM_THREADS: {}", None, JOB),
        (WORKFLOW, BENCH + "      - run: dnf install \\\n          blas{}" + STEP, None, JOB),
        (WORKFLOW, BENCH + "      - run: echo THREADS={} >> $GITHUB_ENV" + STEP, None, JOB),
        (WORKFLOW, BENCH + "    timeout-minutes: {0}\n    name: Try {0}" + STEP, None, None),
        (WORKFLOW, BENCH + "      - uses: actions/checkout@v{}" + STEP, None, None),
        (WORKFLOW, BENCH + "    container: cuda  # {}" + STEP, None, None),
        (WORKFLOW, BENCH + "    env:\n      PHASEWATCH_URL: {}" + STEP, None, None),
        (WORKFLOW, BENCH + STEP + "        with:\n          budget: {}m", None, None),
        (WORKFLOW, "on: [event{}]\n" + BENCH + STEP, None, None),
        (WORKFLOW, "jobs:\n  lint:\n    container: ruff:{}\n  bench:" + STEP, None, None),
        (".gitlab-ci.yml", "bench:\n  image:\n    name: cuda:{}" + GITLAB, None, JOB),
        (".gitlab-ci.yml", "lint:\n  image: ruff:{}\nbench:" + GITLAB, None, None),
        ("bench.sh", "docker run cuda:{} phasewatch run --against main", None, JOB),
        ("bench.sh", "echo try {0}\nphasewatch run --against main --budget {0}m", None, None),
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
