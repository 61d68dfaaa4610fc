"""A change of the container or the job's environment gets no all-clear if both sides ran in it."""

import pytest

from phasewatch_runner.against import systems
from phasewatch_runner.against.trees import Trees
from phasewatch_runner.cli import run_to_status
from tests.support.programs import table

WORKFLOW = ".github/workflows/bench.yml"
JOBS, USES = "jobs:\n  bench:\n", "\n      - uses: example/phasewatch@v1\n"
STEPS, STEP = JOBS + "    steps:\n", "\n    steps:" + USES
RUN = "\nphasewatch run --against main"
GITLAB = "\n  script: phasewatch run --against main\n"
PICKED = "    container: ${{{{ needs.pick.outputs.image }}}}"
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
    ],
)
def test_an_edit_counts_if_it_could_change_what_we_run_in(
    tmp_path, monkeypatch, file, form, sign, expected
):
    monkeypatch.setattr(systems, "_is_seen", lambda each: each == sign)
    found = [system for system, _ in edits(tmp_path, {file: form})]
    assert found == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("file", "form"),
    [
        (WORKFLOW, JOBS + "    container: cuda:{}" + STEP),
        (WORKFLOW, JOBS + STEP + "    runs-on: [gpu-{}]"),
        (WORKFLOW, JOBS + "    strategy:\r\n      matrix:\r\n        name: [{}]" + STEP),
        (WORKFLOW, JOBS + STEP + "env:\n  OMP_NUM_THREADS: {}"),
        (WORKFLOW, JOBS + "    env: {{PHASEWATCH_URL: x, OMP_NUM_THREADS: {}}}" + STEP),
        (WORKFLOW, JOBS + STEP + "        env:\n          TOKENIZERS_PARALLELISM: {}"),
        (WORKFLOW, STEPS + "      - run: |\n          dnf install \\\n          blas{}" + USES),
        (WORKFLOW, STEPS + "      - run: echo THREADS={} >> $GITHUB_ENV" + USES),
        (WORKFLOW, STEPS + "      - run: echo THREADS={} | tee -a $GITHUB_ENV" + USES),
        (WORKFLOW, STEPS + "      - {{uses: setup/cuda@v1, with: {{cuda: {}}}}}" + USES),
        (WORKFLOW, STEPS + "      - uses: someone/cuda-toolkit@v0.2.{}" + USES),
        (WORKFLOW, JOBS + PICKED + STEP + "  pick:\n    steps: [run: pick cuda:{}]"),
        (WORKFLOW, JOBS + PICKED + STEP + "  pick:\n    outputs:\n      image: cuda:{}"),
        (WORKFLOW, STEPS + "      - uses: docker://cuda@sha256:{}" + USES),
        (WORKFLOW, "on:\n workflow_call:\n  inputs:\n   cuda:\n    default: {}\n" + JOBS + STEP),
        (WORKFLOW, "{{% template %}}\nimage: cuda:{}" + GITLAB),
        (".gitlab-ci.yml", "bench:\n  image:\n    name: cuda:{}" + GITLAB),
        (".gitlab-ci.yml", "spec: x\n---\nbench:" + GITLAB + "  tags: [gpu-{}]"),
        (".gitlab-ci.yml", ".a: &gpu\n  image: cuda:{}\nbench:\n  <<: *gpu" + GITLAB),
        (".gitlab-ci.yml", ".a:\n  x: [load {}]\nbench:\n  x: !reference [.a, x]" + GITLAB),
        (".gitlab-ci.yml", ".a:\n  image: cuda:{}\n.b:\n  extends: .a\nc:\n  extends: .b" + GITLAB),
        (".gitlab-ci.yml", ".bench:" + GITLAB + "a100:\n  extends: .bench\n  image: cuda:{}"),
        ("bench.sh", "docker run us/phasewatch-cuda:{} phasewatch run --against main"),
        ("bench.sh", "pip install phasewatch torch==2.{}" + RUN),
        ("bench.sh", 'module load {}\n"$VENV/bin/phasewatch" run'),
        (".gitlab-ci.yml", "bench:\n  image: cuda:{}" + GITLAB + "---\n"),
        (".gitlab-ci.yml", 'bench:\n  image: "\\UFFFFFFFF{}"' + GITLAB),
        ("bench.sh", "export TOKENIZERS_PARALLELISM={}" + RUN),
        ("bench.sh", "echo loading && module load nvhpc/{}" + RUN),
        ("bench.sh", "PHASEWATCH_URL=x THREADS={} phasewatch run"),
        ("bench.sh", RUN + " \\\r\n  -- ./solver --threads {}"),
        ("job.sbatch", "#SBATCH --time=1:00 --cpus-per-task={}" + RUN),
        ("job.pbs", "#PBS -l walltime=1:00,ngpus={}" + RUN),
    ],
)
def test_what_a_job_does_before_phasewatch_counts(tmp_path, file, form):
    assert edits(tmp_path, {file: form}) == [(JOB, file)]


@pytest.mark.parametrize(
    ("file", "form"),
    [
        (WORKFLOW, JOBS + "    timeout-minutes: {0}\n    name: Try {0}" + STEP),
        (WORKFLOW, JOBS + "    outputs:\n      verdict: {}" + STEP),
        (WORKFLOW, "jobs:\n  bench{}:" + STEP),
        (WORKFLOW, STEPS + "      - uses: actions/checkout@v{}" + USES),
        (WORKFLOW, JOBS + "    container: cuda  # {}" + STEP),
        (WORKFLOW, JOBS + "    env:\n      PHASEWATCH_URL: {}" + STEP),
        (WORKFLOW, JOBS + STEP + "        with:\n          budget: {}m"),
        (WORKFLOW, JOBS + STEP + "      - run: publish {}"),
        (WORKFLOW, "on: [event{}]\n" + JOBS + STEP),
        (WORKFLOW, "jobs:\n  lint:\n    container: ruff:{}\n  bench:" + STEP),
        (WORKFLOW, JOBS + "    if: needs.pick.outputs.go" + STEP + "  pick:\n    container: x:{}"),
        ("bench.sh", "pip install -{0!s:q<{0}.0} torch" + RUN),
        (".gitlab-ci.yml", "lint:\n  image: ruff:{}\nbench:" + GITLAB),
        (".gitlab-ci.yml", ".a: x\nlint:\n  extends: [.a, {}]\nbench:\n  extends: .a" + GITLAB),
        ("bench.sh", "echo try {0}" + RUN + " --budget {0}m\npublish {0}"),
        ("bench.sh", "pip install 'phasewatch[pytest]==0.{}' torch" + RUN),
        ("bench.sh", "pip install git+https://github.com/us/phasewatch@v{}" + RUN),
        ("bench.sh", "export PHASEWATCH_TOKEN=$T{0} GH_TOKEN=$T{0}" + RUN),
        ("job.sbatch", "#SBATCH --time={0}:00 -J try{0} --nodes=2" + RUN),
        ("build.sh", "module load nvhpc/{}\nmake  # then phasewatch run"),
    ],
)
def test_a_jobs_bookkeeping_does_not_count(tmp_path, file, form):
    assert edits(tmp_path, {file: form}) == []


@pytest.mark.parametrize(
    ("starter", "text", "file", "counts"),
    [
        ("ci/bench.sh", 'source "$(dirname "$0")/modules.sh"' + RUN, "ci/modules.sh", True),
        ("ci/bench.sh", ". ${{ROOT}}/gpu.env" + RUN, "gpu.env", True),
        ("ci/bench.sh", "source ci/modules.sh" + RUN, "other/modules.sh", False),
        ("ci/bench.sh", RUN + "\n./publish.sh", "publish.sh", False),
        ("ci/bench.sh", RUN + " -- ./solve.sh", "solve.sh", False),
        (WORKFLOW, STEPS + "      - uses: ./ci/cuda" + USES, "ci/cuda/action.yml", True),
        (WORKFLOW, STEPS + "      - uses: ./ci/cuda-old" + USES, "ci/cuda/action.yml", False),
        (WORKFLOW, JOBS + "    env: {{CONFIG: model.yaml}}" + STEP, "model.yaml", False),
    ],
)
def test_a_file_that_the_job_runs_first_counts(tmp_path, starter, text, file, counts):
    assert edits(tmp_path, {starter: text, file: "load {}"}) == ([(JOB, file)] if counts else [])


@pytest.mark.parametrize(
    ("form", "counts"),
    [
        (".gpu:\n  image: cuda:{}", True),
        (".gpu:\n  extends: .base\n.base:\n  image: cuda:{}", True),
        ("default:\n  image: cuda:{}", True),
        (".gpu:\n  image: cuda\n.lint:\n  image: ruff:{0}\nlint:\n  image: ruff:{0}", False),
    ],
)
@pytest.mark.parametrize("include", ["/ci/all.yml", "[local: 'ci/*.yml']"])
def test_what_a_gitlab_job_takes_from_an_included_file_counts(tmp_path, include, form, counts):
    files = {
        ".gitlab-ci.yml": f"include: {include}\nbench:\n  extends: .gpu" + GITLAB,
        "ci/all.yml": form,
        "model.yml": "default: {}",
    }
    assert edits(tmp_path, files) == ([(JOB, "ci/all.yml")] if counts else [])


def test_a_workflow_counts_if_it_starts_phasewatch_through_other_files(tmp_path):
    files = {
        WORKFLOW: "jobs:\n  a:\n    uses: ./.github/workflows/gpu.yml\n    with: {{cuda: {}}}",
        ".github/workflows/gpu.yml": STEPS + "      - run: sbatch --wait ci/job.slurm",
        ".github/workflows/lint.yml": "on: {{paths: [ci/job.slurm]}}\nenv: {{RUFF: {}}}",
        "ci/job.slurm": RUN,
    }
    assert edits(tmp_path, files) == [(JOB, WORKFLOW)]


@pytest.mark.parametrize(("target", "counts"), [("bench", True), ("lint", False)])
def test_or_through_a_makefile(tmp_path, target, counts):
    files = {
        WORKFLOW: JOBS + f"    container: cuda:{{}}\n    steps: [run: make -j {target}]",
        "Makefile": "CFLAGS = -O{}\nlint:\n\truff\nbench: all\n\tphasewatch run --against main",
    }
    assert edits(tmp_path, files) == ([(JOB, WORKFLOW)] if counts else [])


@pytest.mark.parametrize(("running", "counts"), [(WORKFLOW, True), (".github/workflows/a", False)])
def test_on_github_only_the_running_workflow_counts(tmp_path, monkeypatch, running, counts):
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", f"lab/solver/{running}@refs/pull/1/merge")
    assert bool(edits(tmp_path, {WORKFLOW: JOBS + "    container: cuda:{}" + STEP})) == counts


@pytest.fixture(autouse=True)
def not_on_github(monkeypatch):
    monkeypatch.delenv("GITHUB_WORKFLOW_REF", raising=False)


def edits(folder, forms):
    base, head = folder / "base", folder / "head"
    for root, filling in ((base, 1), (head, 2)):
        for file, form in forms.items():
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            (root / file).write_text(form.format(filling))
    found = systems.system_edits(Trees(head, [base]), base, head)
    return [(system, str(place)) for system, place in found]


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
