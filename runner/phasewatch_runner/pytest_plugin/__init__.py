"""`pytest --phasewatch`. Every pytest on the machine loads this, so it imports nothing else."""

import os
import sys

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("phasewatch")
    group.addoption(
        "--phasewatch",
        action="store_true",
        help="Run the benchmark tests under nsys, and write a phasewatch result.",
    )
    group.addoption(
        "--phasewatch-output",
        metavar="RESULT",
        default="phasewatch-result.json",
        help="The file to write (default: %(default)s).",
    )
    group.addoption(
        "--phasewatch-runs", metavar="N", type=int, help="Runs of the suite (default: 5)."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """With `--phasewatch`, measures the suite by `phasewatch run`, and gives that exit status.

    Inside one of those runs it registers `Marking` instead. None lets pytest go on as usual.
    """
    if not config.option.phasewatch or config.option.help or config.option.collectonly:
        return None
    if not hasattr(config.option, "benchmark_disable"):
        raise pytest.UsageError("--phasewatch needs pytest-benchmark. Install it.")
    if "PHASEWATCH_RUN" in os.environ:  # this is one of the runs
        from phasewatch_runner.pytest_plugin.marking import Marking

        config.pluginmanager.register(Marking(config))
        return None

    from phasewatch_runner.cli import run_to_status

    runs = config.option.phasewatch_runs
    options = ["-o", config.option.phasewatch_output]
    if runs is not None:
        options += ["--runs", str(runs)]
    suite = [sys.executable, "-m", "pytest", *map(str, config.invocation_params.args)]
    return run_to_status(["run", "--case", "pytest", *options, "--", *suite])
