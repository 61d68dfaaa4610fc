"""Other timers' tables through the commands: measured with no nsys, piped, and back-filled."""

import io
import json
import sys

import pytest

import phasewatch
from phasewatch import PhasewatchError
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture import figures
from phasewatch_runner.cli import run_to_status
from phasewatch_runner.config.schema import PrintedFigure
from tests.support.tables import sample
from tools.local_service import environment


@pytest.fixture
def cli(sh, monkeypatch, capsys):
    """In this process, on a machine that has no nsys."""

    def no_nsys():
        raise PhasewatchError("nsys is not installed.")

    def run(*arguments, status=0):
        assert run_to_status(list(arguments)) == status, capsys.readouterr()
        return capsys.readouterr()

    monkeypatch.setattr(Nsys, "find", no_nsys)
    monkeypatch.setattr("os.environ", environment(XDG_CACHE_HOME=str(sh.folder / ".cache")))
    monkeypatch.chdir(sh.folder)
    return run


def test_a_case_is_measured_by_the_table_that_it_prints(sh, cli):
    sh.write("clocks", sample("fms.txt"))
    sh.write(
        "phasewatch.toml",
        """
        defaults.runs = 2
        cases.printed = { build = "cp clocks built", command = "cat built", table = "fms" }
        cases.written = { command = "cp clocks timing.txt", table_file = "timing.txt" }
        """,
    )
    assert "&& cat built\n" in cli("run", "--dry-run").out
    cli("run", "-o", "result.json")
    result = phasewatch.read("result.json")
    assert [(c.name, c.source, c.ranks, len(c.runs)) for c in result.cases] == [
        ("printed", "fms", 8, 2),
        ("written", "fms", 8, 2),
    ]
    assert all(run.lifetime_ns > 0 for case in result.cases for run in case.runs)
    assert "unchanged" in cli("run", "--self-test", "--case", "printed").out


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('command = "echo done", table = true', "In its output: this is no format"),
        ('command = "true", table_file = "old.txt"', "It did not write old.txt"),
        ('command = "true", table = "mom"', 'there is no reader "mom"'),
    ],
)
def test_a_case_without_a_fresh_table_fails(sh, cli, settings, said):
    sh.write("old.txt", sample("fms.txt"))
    sh.write("phasewatch.toml", f"cases.ocean = {{ {settings} }}")
    assert said in cli("run", status=2).err


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('command = "true", table = "FMS"', 'ocean: there is no reader "FMS"'),
        ('command = "env true", launcher = "env", table = true', "the launcher adds env"),
    ],
)
def test_doctor_checks_a_table_case_and_asks_for_no_nsys(sh, cli, settings, said):
    sh.write("phasewatch.toml", f"cases.ocean = {{ {settings} }}")
    [problem] = [line for line in cli("doctor", status=2).out.splitlines() if "problem " in line]
    assert said in problem


def test_a_log_is_read_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(sample("fms.txt").encode() * 3)))
    [case] = json.loads(cli("show", "-", "--every-table", "--format", "json").out)["cases"]
    assert (case["source"], case["runs"]) == ("fms", 3)


def test_outside_a_repository_a_list_gives_the_commits(sh, cli):
    for name in "abc":
        sh.write(f"logs/{name}.out", f"phase,seconds\nsolve,{ord(name)}.5\n")
    assert "commits.csv" in cli("backfill", "logs", "--dry-run", status=2).err
    sh.write(
        "logs/commits.csv",
        "\ufeffCommit;File\r\nfff0001;c.out\r\n\r\naaa0002;a.out\r\naaa0002;b.out",
    )
    assert cli("backfill", "logs", "--dry-run").err.splitlines() == [
        "fff0001: 1 case, 1 run, read",
        "aaa0002: 1 case, 2 runs, read",
    ]
    sh.write("logs/commits.csv", "file,commit\nd.out,fff0001\n")
    assert '"d.out,fff0001" needs a file' in cli("backfill", "logs", "--dry-run", status=2).err


def measured(sh, cli, settings, status=0):
    sh.write("phasewatch.toml", f"[cases.c]\nruns = 2\n{settings}")
    said = cli("run", "-o", "result.json", status=status)
    return phasewatch.read("result.json").cases, said.err


@pytest.mark.parametrize("header", ["", "run,phase,seconds\\n"])
def test_only_what_a_run_appends_to_its_file_is_its_own(sh, cli, header):
    sh.write("times.csv", "run,phase,seconds\n1,flux,1.000\n2,flux,1.000\n")
    sh.write("append", f'printf "{header}$$,flux,2.000\\n" >> times.csv')
    [case], _ = measured(sh, cli, 'command = "sh append"\ntable_file = "times.csv"')
    assert [run.columns.wall_ns for run in case.runs] == [[2e9], [2e9]]


def test_the_memory_of_a_program_that_prints_a_table_is_its_own(sh, cli):
    sh.write(
        "hold.py", "import time; x = b'x' * 10**8; time.sleep(0.3); print('phase,seconds\\na,1.0')"
    )
    [case], _ = measured(sh, cli, f'command = ["{sys.executable}", "hold.py"]\ntable = true')
    assert all(run.metrics["peak host memory"].value > 1e8 for run in case.runs)
    # An earlier release measured only its children, and that is no baseline for this figure.
    older = json.loads((result := phasewatch.read("result.json")).to_json())
    for run in older["cases"][0]["runs"]:
        run["metrics"]["peak host memory"] = {"value": 1e7, "unit": "B"}
    assert not phasewatch.compare(phasewatch.Result.model_validate(older), result).findings


def test_tables_that_name_their_cases_alike_fail_the_second_and_lose_no_other(sh, cli):
    sh.write("times", "case,phase,seconds\nsolve,flux,1.000\n")
    cases, _ = measured(sh, cli, 'command = "cat times"\ntable = true\nmatrix.n = [1, 2]', 2)
    assert [(case.name, len(case.runs)) for case in cases] == [("solve", 2), ("c[n=2]", 0)]
    assert 'and so does "c[n=1]"' in cases[1].failure.message


@pytest.mark.parametrize(
    ("pattern", "line", "value"),
    [
        (r"(\d+) cells", "12.5 cells", 12.5),
        (r"(\d+) cells", "1.5e+03 cells", 1500),
        (r"rate ([\d.]+)", "rate 1.5E3", 1500),
        (r"^\d+,(\d+)$", "1,200", 200),
        (r"rate (\d+)", "rate 7, loss 3", 7),
        (r"(\d+) cells", "step 3, 40 cells", 40),
        (r"([\d.]+)$", "gemm,1024,950.5", 950.5),
        (r"([\d.]+)$", "gemm,128,950.5", 950.5),
        (r"RESULT,([\d.]+)", "RESULT,950,128,256", 950),
        (r"(\d+) cells", "size-40 cells", 40),
        (r"(\d+) cells", "1,200 cells", None),
        (r"rate (\d+)", "rate 1,200", None),
    ],
)
def test_a_pattern_never_takes_a_part_of_a_number_for_all_of_it(sh, pattern, line, value):
    figure, log = {"rate": PrintedFigure(pattern=pattern, better="higher")}, sh.write("log", line)
    if value:
        assert figures.reported(figure, log)["rate"].value == value
    else:
        with pytest.raises(PhasewatchError, match='"1,200", which is no plain number'):
            figures.reported(figure, log)


@pytest.mark.parametrize(
    ("line", "value"),
    [("took 950.5ms", 950.5), ("took 1.5 s", 1500), ("took 2 min", 12e4), ("took 2 min 1.9", 2)],
)
def test_a_time_is_converted_into_the_figures_unit(sh, line, value):
    figure = {"t": PrintedFigure(pattern=r"took ([\d.]+)", unit="ms", better="lower")}
    assert figures.reported(figure, sh.write("log", line))["t"].value == value


def test_an_earlier_line_does_not_stand_for_a_figure_that_is_no_number_any_more(sh):
    figure = {"loss": PrintedFigure(pattern=r"loss ([\d.]+)", better="lower")}
    recovered = sh.write("log", "loss nan\nloss 0.3\nloss check: no NaN\n")
    assert figures.reported(figure, recovered)["loss"].value == 0.3
    with pytest.raises(PhasewatchError, match='ends as "-NaN"'):
        figures.reported(figure, sh.write("log", "loss 0.3\nloss -NaN\n"))


def test_an_imported_benchmark_that_failed_in_one_file_has_failed(sh, cli):
    row = {"name": "scan", "iterations": 9, "real_time": 3.0, "cpu_time": 2.0}
    sh.write("1.json", json.dumps({"benchmarks": [row]}))
    error = {"error_occurred": True, "error_message": "out of memory"}
    sh.write("2.json", json.dumps({"benchmarks": [row | error]}))
    assert "another file" not in cli("import", "2.json", "1.json", "-o", "result.json").err
    assert "out of memory" in phasewatch.read("result.json").cases[0].failure.message
