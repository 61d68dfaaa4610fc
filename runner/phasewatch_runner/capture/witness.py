"""Noting which code a run loads, in a folder that `against.provenance` judges afterwards.

The runner and each rank look at their processes from outside. Python lists its own modules, in
`against/python_path/sitecustomize.py`. A note is a kind, a space and a path, ended by NUL.
"""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

VARIABLE = "PHASEWATCH_WITNESS"  # names the folder. Where it is not set, nothing is noted
FOLDER = "loaded"  # in the run's own
PYTHON_HOOK = Path(__file__).parents[1] / "against/python_path"

_CODE_MAPPING = re.compile(rb"^\S+ ..x. \S+ \S+ \S+ +(/.*)$", re.MULTILINE)
_LIBRARIES = re.compile(rb"\nVmLib:\s*(\d+)")
_PYTHON = re.compile(r"python[\d.]*")
_IGNORES_PYTHONPATH = re.compile(r"-[bBdiOPqsuv]*[IE]\w*")


class NoteKind(StrEnum):
    """How the path of a note was used by the run."""

    MODULE = "module"
    ABSENT = "absent"  # no path, but the name of a module that Python did not find
    BINARY = "binary"  # a program or a shared library
    SCRIPT = "script"  # a program's first argument
    FOLDER = "folder"  # a program's working directory
    BARE_PYTHON = "python"  # an interpreter that started without the hook, and lists nothing
    BARE_PATH = "path"  # an entry of its PYTHONPATH


Note = tuple[NoteKind, str]


class Witness:
    """Notes which programs, libraries and scripts a run uses, in a file of its own in `folder`."""

    def __init__(self, folder: str) -> None:
        self._file = Path(folder, f"seen-{os.urandom(8).hex()}")
        self._noted, self._looks = set[Note](), Counter[int]()
        self._sizes: dict[int, list[bytes]] = {}

    def look_at(self, pids: Iterable[int]) -> None:
        """Notes what these processes have loaded.

        Being read slows a process. So that is done at the 1st, 2nd, 4th, 8th… call for each, and
        otherwise only if the size of its libraries has changed.
        """
        for pid in pids:
            self._looks[pid] += 1
            with suppress(OSError):  # it has ended
                size = _LIBRARIES.findall(Path(f"/proc/{pid}/status").read_bytes())
                if self._looks[pid].bit_count() == 1 or size != self._sizes.get(pid):
                    self._sizes[pid] = size
                    self._write(_of_process(Path(f"/proc/{pid}")))

    def starts(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        """Notes the program and the script of a command, which may end before the first look."""
        self._write(_of_command(command, folder, env))

    def _write(self, notes: Iterable[Note]) -> None:
        if new := set(notes) - self._noted:
            self._noted |= new
            with self._file.open("ab") as stream:
                stream.writelines(os.fsencode(f"{kind} {path}\0") for kind, path in new)


def notes_in(folder: Path) -> set[Note]:
    """All notes in the files of `folder`, but for any that was cut off."""
    texts = (text for file in folder.glob("*") for text in file.read_bytes().split(b"\0")[:-1])
    parts = (os.fsdecode(text).partition(" ") for text in texts)
    return {(NoteKind(kind), path) for kind, _, path in parts}


def _of_process(process: Path) -> Iterator[Note]:
    def listed(name: str) -> list[str]:
        return os.fsdecode((process / name).read_bytes()).split("\0")

    command = listed("cmdline")
    binaries = _CODE_MAPPING.findall((process / "maps").read_bytes())
    yield from ((NoteKind.BINARY, os.fsdecode(file)) for file in binaries)
    env = dict(variable.partition("=")[::2] for variable in listed("environ"))
    # In the midst of an exec, only the program and its loader are there, and no environment yet.
    if len(binaries) > 2 and listed("cmdline") == command:
        yield from _of_command(command, (process / "cwd").readlink(), env)


def _of_command(command: Sequence[str], folder: Path, env: Mapping[str, str]) -> Iterator[Note]:
    program, *arguments = command
    yield NoteKind.FOLDER, str(folder)
    script = next((word for word in arguments if not word.startswith("-")), "")
    if script:
        yield NoteKind.SCRIPT, str(folder / script)
    found = shutil.which(folder / program if "/" in program else program, path=env.get("PATH"))
    # A script may be a mere wrapper, which the sides can share.
    if found and "/" in program and is_compiled(folder / found):
        yield NoteKind.BINARY, str(folder / found)
    if not _PYTHON.fullmatch(Path(program).name):
        return
    options = arguments[: arguments.index(script)] if script else arguments
    paths = list(filter(None, env.get("PYTHONPATH", "").split(os.pathsep)))
    if any(map(_IGNORES_PYTHONPATH.fullmatch, options)):
        paths = []
    if found and str(PYTHON_HOOK) not in paths:
        yield NoteKind.BARE_PYTHON, str(folder / found)
        yield from ((NoteKind.BARE_PATH, str(folder / path)) for path in paths)


def is_compiled(program: Path) -> bool:
    """Whether it is an ELF file."""
    with suppress(OSError), program.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"
    return False
