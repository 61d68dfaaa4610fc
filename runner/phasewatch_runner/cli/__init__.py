"""The `phasewatch` command. Commands import what they need when they run, so help is quick."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from phasewatch import PhasewatchError, __version__
from phasewatch.examples import epilog
from phasewatch.garbage import collect_rarely
from phasewatch_runner.cli import bisect, files, importing, run, setup, status, upload
from phasewatch_runner.cli.output import say

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _add(name: str, command: Callable[..., None], *examples: str) -> None:
    lines = (f"phasewatch {name} {arguments}".rstrip() for arguments in examples or [""])
    app.command(name, epilog=epilog(*lines))(command)


_add(
    "run",
    run.run,
    "--against main --lockstep -- python benchmark.py",
    "--case euler -o result.json",
)
_add("show", files.show, "result.json", "report.nsys-rep --sort self")
_add("compare", files.compare, "base.json head.json --explain")
_add("bisect", bisect.bisect, "v1.2 HEAD --lockstep", "--step 7")
_add("import", importing.import_files, "run1.log run2.log --case ocean -o result.json")
_add("upload", upload.upload, "result.json", "result.json --pr 12")
_add("backfill", importing.backfill, "old-logs --case ocean --testbed cluster")
_add("status", status.status, "", "--format json")
_add("init", setup.init)
_add("doctor", setup.doctor)
_add("exec", run.execute, "-- ./solver input.nml")
_add("action", upload.action)
_add("schema", files.schema)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"phasewatch {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find which phase of a GPU program got slower, by how much, why, and how sure that is."""


def run_to_status(arguments: list[str]) -> int:
    """Runs `phasewatch` with these arguments, and gives its exit status.

    This is the one place where an expected error becomes a message, and the status 2.
    """
    try:
        app(arguments, prog_name="phasewatch")
    except SystemExit as ended:
        return ended.code if isinstance(ended.code, int) else _failed(str(ended.code))
    except (PhasewatchError, OSError, ValueError) as error:
        if not (message := _expected(error)):
            raise
        return _failed(f"error: {message}")
    return 0


def _failed(message: str) -> int:
    say(message)
    return 2


def main() -> None:
    """The console script: runs the command in `sys.argv` with UTF-8 output, and exits."""
    collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    sys.exit(run_to_status(sys.argv[1:]))


def _expected(error: Exception) -> str | None:
    from pydantic import ValidationError

    from phasewatch.model.base import first_fault

    if isinstance(error, ValidationError):  # an option that no result can hold
        return f"{first_fault(error)}."
    return str(error) if isinstance(error, PhasewatchError | OSError) else None
