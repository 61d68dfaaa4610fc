"""The installed nsys: finding it, and having it convert its own files."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from phasewatch.errors import PhasewatchError

# In order of preference: Nsight Systems itself, then the copies that come with other products.
_INSTALL_PLACES = (
    "opt/nvidia/nsight-systems*/*/bin/nsys",
    "usr/local/cuda*/bin/nsys",
    "opt/cuda/bin/nsys",
    "opt/nvidia/hpc_sdk/*/*/compilers/bin/nsys",
    "opt/nvidia/nsight-compute/*/host/target-*/nsys",
    "usr/local/cuda*/nsight-compute*/host/target-*/nsys",
)
_IN_CONDA_PREFIX = "nsight-compute*/host/target-*/nsys"
_MISSING_LIBRARY = re.compile(r"loading shared libraries: (\S+): cannot open")


class BadStream(PhasewatchError):
    """The importer has refused a raw stream. On a busy machine nsys now and then writes one."""


def cache_folder() -> Path:
    """`phasewatch` in `$XDG_CACHE_HOME`, or else in `~/.cache`. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "phasewatch"


@dataclass(frozen=True)
class Nsys:
    """An installed nsys. `find` tries `$PHASEWATCH_NSYS`, then PATH, then the usual places.

    Its methods raise `PhasewatchError` if it is missing, or cannot convert a file.
    """

    program: Path

    @classmethod
    def find(cls) -> "Nsys":
        if chosen := os.environ.get("PHASEWATCH_NSYS"):
            if program := shutil.which(os.path.expanduser(chosen)):  # noqa: PTH111
                return cls(Path(program).absolute())
            raise PhasewatchError(
                f"PHASEWATCH_NSYS is {chosen}, which is no program. Set it to the path of nsys."
            )
        if program := shutil.which("nsys"):
            return cls(Path(program).absolute())
        prefixes = [Path(p) for p in (os.environ.get("CONDA_PREFIX"), cache_folder() / "nsys") if p]
        places = [(Path("/"), place) for place in _INSTALL_PLACES]
        for root, pattern in places + [(prefix, _IN_CONDA_PREFIX) for prefix in prefixes]:
            if found := list(root.glob(pattern)):
                return cls(max(found, key=lambda path: _numbers(str(path))))
        raise PhasewatchError(
            "nsys was not found on PATH or in the usual places. Install Nsight Systems "
            "(https://developer.nvidia.com/nsight-systems), or set PHASEWATCH_NSYS to its path."
        )

    @cached_property
    def version(self) -> str:
        answer = _run(self.program, "--version")
        if found := re.search(r"version (\d{4}\.[\d.]*\d)", answer.stdout):
            return found[1]
        raise PhasewatchError(
            f"{self.program} does not answer like nsys ({_last_line(answer)}). "
            "Set PHASEWATCH_NSYS to a working one."
        )

    @cached_property
    def profile_help(self) -> str:
        return _run(self.program, "profile", "--help").stdout

    def export(
        self,
        report: Path,
        database: Path,
        written_by: str | None = None,
        tables: Sequence[str] = (),
        with_json: bool = False,
    ) -> None:
        """Write the report as SQLite; with `tables`, only those, if this nsys can do that."""
        flags = ["-t", "sqlite", "-q", "true"] + (["--include-json=true"] if with_json else [])
        if tables and _can_choose_tables(self.program):
            flags.append("--tables=" + ",".join(f"^{table}$" for table in tables))
        answer = _run(self.program, "export", *flags, "-o", database, report)
        if answer.returncode == 0 and database.exists():
            return
        said = _last_line(answer)
        if re.search("version|newer", answer.stderr, re.IGNORECASE):
            raise PhasewatchError(
                f"it was written by {written_by or 'a newer nsys'}, which the installed nsys "
                f"{self.version} cannot read ({said}). Set PHASEWATCH_NSYS to a newer one, or "
                "export it to SQLite where it was recorded."
            )
        raise PhasewatchError(
            f"nsys {self.version} could not export it ({said}). If it is truncated, copy or "
            "record it again."
        )

    def import_stream(self, stream: Path, report: Path, written_by: str) -> None:
        home = self.program.resolve().parent.parent
        importer = next(home.glob("*/QdstrmImporter"), None) or shutil.which("QdstrmImporter")
        if not importer:
            raise PhasewatchError(
                f"nsys {self.version} has no QdstrmImporter beside it. Set PHASEWATCH_NSYS to a "
                f"full install of {written_by}."
            )
        answer = _run(importer, "-i", stream, "-o", report)
        if lacking := _MISSING_LIBRARY.search(answer.stderr):
            raise PhasewatchError(
                f"the QdstrmImporter of nsys {self.version} needs {lacking[1]}, which is not "
                "installed. Install the package that holds it (for libdw: libdw1 on Debian and "
                "Ubuntu, elfutils-libs on Red Hat)."
            )
        if not report.exists():
            raise BadStream(
                f"the QdstrmImporter of nsys {self.version} could not convert it "
                f"({_last_line(answer)}). Record it again, or set PHASEWATCH_NSYS to a full "
                f"install of {written_by}."
            )


@cache
def _can_choose_tables(program: Path) -> bool:
    return "--tables" in _run(program, "export", "--help").stdout


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise PhasewatchError(f"{command[0]} cannot be run: {error.strerror}.") from error


def _last_line(answer: subprocess.CompletedProcess[str]) -> str:
    """The last line of output that has a word in it. The importer's errors end with a lone `}`."""
    lines = re.findall(r".*\w.*", answer.stderr.strip() or answer.stdout)
    return lines[-1].strip()[-300:] if lines else f"exit status {answer.returncode}"
