"""One checkout's own source files: the function at a line, the kernels, and what has changed."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache, cached_property
from pathlib import Path, PurePath

from phasewatch import words
from phasewatch.model.profile import Function, Hunk
from phasewatch_runner import git
from phasewatch_runner.explaining.definitions import FORTRAN, Definition, definitions

_COMPILED = re.compile(rf"\.(c|cc|cpp|cxx|cu|hip|rs)$|{FORTRAN.pattern}", re.IGNORECASE)
_MAY_HOLD_KERNELS = re.compile(r"\.(cu|cuh|hip|h|hpp|cc|cpp|py|cuf|f90)$", re.IGNORECASE)
_INSTALLED = {"site-packages", "dist-packages", "node_modules"}
_LOOP = re.compile(rb"\b(?:for|while|do)\b", re.IGNORECASE)
_TRIVIAL_LINES = 4
_LONGEST_NAME = 120
_LARGEST_FILE = 2**21


class Sources:
    """The project's own files below `root`, which are named relative to it.

    Own files are those that git does not ignore, or outside a repository, all but packages.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._in_git = git.top(root) == self.root
        self.content = cache(self._content)
        self._definitions = cache(lambda file: definitions(PurePath(file), self.content(file)))

    @cached_property
    def files(self) -> frozenset[str]:
        if self._in_git:
            found = self._listed("ls-files", "--recurse-submodules")
            found += self._listed("ls-files", "--others", "--exclude-standard")
        else:
            found = list(self._walked())
        return frozenset(f for f in found if f and _INSTALLED.isdisjoint(f.split("/")))

    def _listed(self, command: str, *arguments: str) -> list[str]:
        return (git.ask(self.root, command, "-z", *arguments) or "").split("\0")

    def _walked(self) -> Iterator[str]:
        for folder, inner, names in os.walk(self.root):
            inner[:] = [name for name in inner if name not in _INSTALLED and name[0] != "."]
            yield from (os.path.relpath(Path(folder, name), self.root) for name in names)

    @property
    def has_compiled_code(self) -> bool:
        return any(map(_COMPILED.search, self.files))

    def own(self, path: Path) -> str | None:
        """Its name within the repository, if it is one of the project's files."""
        name = os.path.relpath(os.path.realpath(self.root / path), self.root)
        return name if name in self.files and name.isprintable() else None

    def _content(self, file: str) -> bytes:
        with suppress(OSError), (self.root / file).open("rb") as stream:
            return stream.read(_LARGEST_FILE)
        return b""

    def function_at(self, file: str, line: int, otherwise: str, inlined: bool = False) -> Function:
        """The innermost function around a line. `otherwise` names code that lies in none."""
        around = (d for d in self._definitions(file) if d.first <= line <= d.last)
        found = max(around, key=lambda each: each.first, default=Definition(otherwise, line, line))
        body = self.content(file).split(b"\n")[found.first - 1 : found.last] if inlined else []
        trivial = 0 < len(body) <= _TRIVIAL_LINES and not any(map(_LOOP.search, body))
        return function(found.name, file, (found.first, found.last), trivial)

    def kernels(self, names: Collection[str]) -> dict[str, Function]:
        """The definitions of those kernels that have exactly one."""
        found = defaultdict(list)
        marks = "-e", "__global__", "-e", r"\.jit", "-e", "attributes *( *global"
        files = self._listed("grep", "-lIi", "--untracked", *marks) if self._in_git else self.files
        for file in (f for f in files if f in self.files and _MAY_HOLD_KERNELS.search(f)):
            for each in (each for each in self._definitions(file) if each.is_kernel):
                name = re.split(r"::|\.", each.name)[-1]
                found[name].append(function(name, file, (each.first, each.last)))
        # Triton used to add the places and kinds of its arguments to a kernel's name.
        plain = {n: n if n in found else re.sub(r"_(\d+[cde]*)+$", "", n) for n in names}
        return {name: found[own][0] for name, own in plain.items() if len(found[own]) == 1}

    def changes(self, files: Collection[str], old: Callable[[str], bytes]) -> dict[str, list[Hunk]]:
        """The hunks by which each file differs from its `old` content. Equal ones are left out."""
        found = {}
        for file in files:
            before, after = (
                [line.rstrip() for line in text.rstrip().split(b"\n")]
                for text in (old(file), self.content(file))
            )
            edits = SequenceMatcher(None, before, after).get_opcodes() if before != after else []
            if hunks := [
                Hunk(a + 1, b - a, c + 1, d - c) for how, a, b, c, d in edits if how != "equal"
            ]:
                found[file] = hunks
        return found


def function(
    name: str, file: str | None = None, lines: tuple[int, int] = (0, 0), trivial: bool = False
) -> Function:
    """A profile's `Function`, with its name made printable and clipped. (0, 0) means no lines."""
    short = words.clip_uniquely(words.printable(name), _LONGEST_NAME) or "(unnamed)"
    return Function(name=short, file=file, lines=lines, trivial=trivial or None)
