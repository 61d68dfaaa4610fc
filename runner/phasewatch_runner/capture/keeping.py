"""Keeping a run's traces for the Nsight GUI."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch.errors import PhasewatchError, about
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner.capture.secrets import tokens

_TABLES_OF_TEXT = ("StringIds", "META_DATA_CAPTURE", "TARGET_INFO_SYSTEM_ENV")


def folder_of(root: Path, title: str, number: int) -> Path:
    """Where below `root` the traces of a round go, for a case and side of this `title`."""
    return root / re.sub(r"[^\w=,-]+", "-", title).strip("-") / f"run{number + 1}"


def report_in(folder: Path, project: Path) -> str | None:
    """The path of a round's first report, from the project or else from the root of kept traces.

    So no path outside the project leaves this machine.
    """
    if not (report := min(folder.glob("*.nsys-rep"), default=None)):
        return None
    is_inside = report.resolve().is_relative_to(project.resolve())
    return os.path.relpath(
        report.resolve(), (project if is_inside else folder.parents[1]).resolve()
    )


def keep(nsys: Nsys, traces: Path, folder: Path) -> None:
    """Copies a run's reports and its log from `traces` into `folder`.

    Kept traces end up as CI artifacts, so if a report holds one of this job's tokens, this copies
    nothing and raises `PhasewatchError`.
    """
    reports = [*traces.glob("*.nsys-rep"), *traces.glob("*.qdstrm")]
    with about(f"no trace was kept in {folder}"):
        for report in reports if tokens() else ():
            if name := _token_in(nsys, report):
                raise PhasewatchError(
                    f"nsys copied {name} into it from another process, such as the shell that "
                    "started this one. Set that variable only for the step that uploads."
                )
        folder.mkdir(parents=True, exist_ok=True)
        for file in (*reports, *traces.glob("output.log")):
            shutil.copy(file, folder)


def _token_in(nsys: Nsys, report: Path) -> str | None:
    with TemporaryDirectory(prefix="phasewatch-") as scratch:
        nsys.export(report, export := Path(scratch, "trace.sqlite"))
        with closing(sqlite3.connect(export)) as db:
            present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            for table in present.intersection(_TABLES_OF_TEXT):
                query = f"SELECT 1 FROM {table} WHERE instr(CAST(value AS BLOB), ?)"
                for name, token in tokens().items():
                    if db.execute(query, (token.encode(errors="replace"),)).fetchone():
                        return name
    return None
