"""`phasewatch run` under the real nsys."""

import signal
import subprocess
import time

import psutil
import pytest

import phasewatch
from tests.support.programs import ONE_RANGE, python
from tests.support.tables import sample

# Starts a process that leaves its session, says where both are, and hangs.
HANG = (
    "import os, subprocess, time;"
    "child = subprocess.Popen(['sleep', '600'], start_new_session=True);"
    "print('stuck in flux', flush=True); print(os.getpid(), child.pid, file=open('pids', 'w'));"
    "time.sleep(600)"
)


def result(sh):
    return {case.name: case for case in phasewatch.read(sh.folder / "phasewatch-result.json").cases}


def survivors(sh):
    pids = map(int, (sh.folder / "pids").read_text().split())
    alive = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_a_result_holds_runs_commit_tools_memory_and_figures(traced, nsys):
    code = f"{ONE_RANGE}; x = b'1' * 10**9; print('speed 1 fps');"
    code += "print('speed', os.environ['N'], 'fps'); time.sleep(0.2)"
    traced.write(
        "phasewatch.toml",
        f"""
        toolchain = {{ cc = "echo banner; echo cc 12.2" }}
        [defaults]
        build = "echo $FLAGS >> builds"
        build_env = {{ FLAGS = "-DNVTX" }}
        runs = 2
        [cases.big]
        {python(code)}
        env = {{ N = "2.5D+01" }}
        figures.speed = {{ pattern = 'speed (\\S+)', unit = "fps", better = "higher" }}
        [cases.small]
        {python(ONE_RANGE + "; open('starts', 'a').write('.'); time.sleep(0.2)")}
        runs = 1
        warmup = 1
        """,
    )
    sha = traced.commit()
    done = traced("phasewatch", "run", "--keep-traces", "kept")
    assert "big: run 2/2" in done.stderr
    assert "work" in done.stdout
    assert phasewatch.read(traced.folder / "phasewatch-result.json").commit.sha == sha
    big, small = result(traced).values()
    assert [run.round for run in big.runs] == [0, 1]
    assert len({run.job for run in (*big.runs, *small.runs)}) == 1
    assert (big.environment["nsys"], big.environment["cc"]) == (nsys.version, "cc 12.2")
    assert big.runs[0].metrics["speed"].value == 25
    peaks = [case.runs[0].metrics["peak host memory"].value for case in (big, small)]
    assert peaks[0] - peaks[1] == pytest.approx(1e9, rel=0.1)
    assert (traced.folder / "builds").read_text() == "-DNVTX\n"
    [run] = small.runs  # the runner has seen its end, 0.2 s after its range
    after_ns = run.lifetime_ns - run.before_ns - run.total_ns
    assert (run.lifetime_slack_ns, after_ns > 0.2e9) == (None, True)
    assert len(small.runs) == 1 < len((traced.folder / "starts").read_text())
    assert (traced.folder / "kept/big/run2/rank0.nsys-rep").exists()


def test_failures_cost_no_other_case_and_are_never_timings(traced):
    traced.write(
        "phasewatch.toml",
        f"""
        defaults.runs = 1
        [cases.crash]
        {python(ONE_RANGE + "; print('about to fall', flush=True); os.kill(os.getpid(), 11)")}
        [cases.hang]
        {python(HANG)}
        timeout = 6
        [cases.unbuilt]
        command = "./solver"
        build = "echo no such header; false"
        [cases.absent]
        command = "./nothing"
        [cases.fine]
        {python(ONE_RANGE)}
        """,
    )
    traced("phasewatch", "run", status=1)
    crash, hang, unbuilt, absent, fine = result(traced).values()
    assert (crash.runs, crash.failure.output) == ([], "about to fall")
    assert "SIGSEGV" in crash.failure.message
    assert (hang.failure.kind, "stuck in flux" in hang.failure.output) == ("timeout", True)
    assert not survivors(traced)
    assert (unbuilt.failure.kind, unbuilt.failure.output) == ("build", "no such header")
    assert "no program ./nothing" in absent.failure.message
    assert len(fine.runs) == 1


def test_a_program_with_no_ranges_is_timed_whole_and_told_once_what_they_would_add(traced):
    done = traced("phasewatch", "run", "--runs", "2", "--", "sleep", "0.2")
    assert (done.stdout + done.stderr).count("nvtx.annotate") == 1
    case = result(traced)["sleep"]
    assert (case.source, len(case.runs)) == ("lifetime", 2)
    assert min(run.total_ns for run in case.runs) > 0.15e9
    traced.write("clocks", sample("fms.txt"))
    assert "`table = true`" in traced("phasewatch", "run", "--", "cat", "clocks").stderr


def test_nsys_has_a_temporary_folder_of_its_own_and_the_program_the_usual_one(traced, tmp_path):
    (usual := tmp_path / "tmp").mkdir()
    code = (
        f"{ONE_RANGE}; d = os.environ['TMPDIR']; print(d, *os.listdir(d), file=open('seen', 'w'))"
    )
    traced("phasewatch", "run", "--runs", "1", "--", "python", "-c", code, TMPDIR=str(usual))
    folder, *names = (traced.folder / "seen").read_text().split()
    assert (folder, any(name.startswith("nsys-") for name in names)) == (str(usual), True)
    assert not list(usual.glob("nsys-*"))


def test_a_missing_nsys(sh):
    assert "PHASEWATCH_NSYS" in sh.error("run", "--", "true", PHASEWATCH_NSYS="/no/nsys")
    assert (
        "problem  nsys" in sh("phasewatch", "doctor", status=2, PHASEWATCH_NSYS="/no/nsys").stdout
    )


def test_doctor_traces_a_program(traced):
    assert "it traced a small program" in traced("phasewatch", "doctor").stdout


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, pytest.param(signal.SIGHUP, marks=pytest.mark.stress)]
)
def test_an_interrupt_keeps_the_finished_runs(traced, number):
    code = f"{ONE_RANGE}\nif os.path.exists('second'): exec({HANG!r})"
    command = [
        "phasewatch",
        "run",
        "--case",
        "c",
        "--",
        "python",
        "-c",
        code + "\nopen('second', 'w')",
    ]
    command = ["env", "--default-signal=HUP", *command]  # the tests may run under nohup
    with subprocess.Popen(
        command, cwd=traced.folder, env=traced.env, stderr=subprocess.PIPE, text=True
    ) as job:
        pids = traced.folder / "pids"
        while job.poll() is None and not (pids.exists() and pids.read_text()):
            time.sleep(0.05)
        job.send_signal(number)
        said = job.stderr.read()
    assert job.returncode == 2
    assert "interrupted" in said
    assert not survivors(traced)
    # On an overloaded machine the first run is repeated, and the repeat is what hangs.
    assert len(result(traced)["c"].runs) == ("is repeated" not in said)


def test_a_full_disk_does_not_lose_the_result(traced, tmp_path):
    run = "run", "--runs", "1", "--case", "c", "-o", "/dev/full", "--", "python", "-c", ONE_RANGE
    message = traced.error(*run, TMPDIR=str(tmp_path))
    assert "No space left on device" in message
    [spare] = tmp_path.glob("phasewatch-result-*")
    assert str(spare) in message
    assert phasewatch.read(spare).cases[0].runs


def test_an_output_that_cannot_be_written_is_refused_before_running(traced):
    assert "cannot write" in traced.error("run", "-o", ".", "--", "touch", "ran")
    assert not (traced.folder / "ran").exists()


def test_tokens_reach_no_program_trace_or_result(traced):
    token, own = "pw_not-a-real-token", "the-programs-own-secret"
    code = f"{ONE_RANGE}; open('env', 'w').write(str(os.environ));"
    code += "sys.exit(os.environ['HF_TOKEN'])"
    secrets = {"PHASEWATCH_TOKEN": token, "COPY": f"Bearer {token}", "HF_TOKEN": own}
    traced(
        "phasewatch",
        "run",
        "--keep-traces",
        "kept",
        "--",
        "python",
        "-c",
        code,
        status=1,
        **secrets,
    )
    [report] = traced.folder.glob("kept/*/*/*.nsys-rep")
    traced(traced.env["PHASEWATCH_NSYS"], "export", "-t", "sqlite", "-o", "t.sqlite", report)
    for file in ("env", "t.sqlite", "phasewatch-result.json"):
        assert token.encode() not in (traced.folder / file).read_bytes()
    assert result(traced)["default"].failure.output == "***"


def test_a_capture_range_skips_start_up(traced):
    code = "import nvtx; nvtx.annotate('start')(int)();"
    code += "nvtx.annotate('loop')(nvtx.annotate('flux')(int))()"
    traced.write("phasewatch.toml", f"[cases.c]\n{python(code)}\nruns = 1\ncapture.range = 'loop'")
    traced("phasewatch", "run")
    names = result(traced)["c"].phases.name
    assert "flux" in names
    assert "start" not in names
    assert "repeated_capture" not in {warning.code for warning in result(traced)["c"].warnings}


def test_a_capture_range_that_opens_again_gets_no_all_clear(traced):
    code = "import nvtx\nfor name in 'abc': nvtx.annotate('loop')(nvtx.annotate(name)(int))()"
    traced.write("bench.py", code)
    settings = "command = 'python bench.py'\nruns = 1\ncapture.range = 'loop'"
    traced.write("phasewatch.toml", f"[cases.c]\n{settings}")
    traced("phasewatch", "run")
    assert set(result(traced)["c"].phases.name) == {"loop", "a"}
    files = ["phasewatch-result.json"] * 2
    said = " ".join(traced("phasewatch", "compare", *files).stdout.split())
    assert "Inconclusive: only the first call of the capture range of c was measured" in said
    assert "Put that range around the whole loop." in said


def test_only_cases_whose_paths_changed(traced):
    traced.write("phasewatch.toml", "[cases.a]\ncommand = 'a'\npaths = ['src']")
    traced.commit()
    traced.write("README", "docs only")
    said = traced("phasewatch", "run", "--changed", "main").stderr
    assert "no case depends" in said
    assert 'git tracks no file in the `paths` "src"' in said
    traced.write("src/new.cu", "")
    assert "# a" in traced("phasewatch", "run", "--changed", "main", "--dry-run").stdout


def test_a_trace_that_took_a_token_from_another_process_is_not_kept(traced):
    command = f'phasewatch run --runs 1 --keep-traces kept -- python -c "{ONE_RANGE}"; true'
    said = traced("sh", "-c", command, PHASEWATCH_TOKEN="pw_in-the-parent-shell").stderr
    for report in traced.folder.glob("kept/*/*/*.nsys-rep"):  # older releases copy less
        traced(traced.env["PHASEWATCH_NSYS"], "export", "-t", "sqlite", "-o", "t.sqlite", report)
        assert b"in-the-parent" not in (traced.folder / "t.sqlite").read_bytes()
    assert ("nsys copied PHASEWATCH_TOKEN" in said) != (traced.folder / "kept").exists()
    assert result(traced)["default"].runs
