"""`.nsys-rep`, `.qdrep` and `.qdstrm` files, which only nsys itself can open."""

import re
from dataclasses import replace
from pathlib import Path

from phasewatch.model.result import Result
from phasewatch.readers.nsys import export
from phasewatch.readers.nsys.tool import Nsys
from phasewatch.readers.source import Source

FORMAT = "Nsight Systems reports (.nsys-rep, .qdrep, .qdstrm)"

_REPORT = b"NVIDIA Tegra Profiler Report"
_STREAM = re.compile(rb"U3w\[END\](?:NVIDIA Nsight Systems Stream ([\d.]+))?")


def recognises(source: Source) -> bool:
    return source.head.startswith(_REPORT) or bool(_STREAM.match(source.head))


def read(source: Source) -> Result:
    """Have the installed nsys export it into the scratch folder, and read that export.

    Raises `PhasewatchError` if there is no nsys, or it cannot convert the file.
    """
    nsys = Nsys.find()
    # nsys goes by the file's ending and may write beside it, so it only sees the scratch folder.
    ending = "qdrep" if source.file.suffix == ".qdrep" else "nsys-rep"
    report, database = source.scratch / f"trace.{ending}", source.scratch / "trace.sqlite"
    written_by: str | None
    if stream := _STREAM.match(source.head):
        link = source.scratch / "trace.qdstrm"
        link.symlink_to(source.file.resolve())
        written_by = f"nsys {stream[1].decode()}" if stream[1] else "the nsys that recorded it"
        nsys.import_stream(link, report, written_by)
    else:
        report.symlink_to(source.file.resolve())
        written_by = _writer(source.file)
    nsys.export(report, database, written_by, export.TABLES)
    return export.read(replace(source, file=database))


def _writer(report: Path) -> str | None:
    """A report ends with a table that names the release that recorded it."""
    with report.open("rb") as stream:
        stream.seek(max(0, report.stat().st_size - 8192))
        found = re.search(rb"20\d\d\.\d+\.\d+\.\d+", stream.read())
    return f"nsys {found[0].decode()}" if found else None
