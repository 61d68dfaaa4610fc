"""What a compiled file is made from, as far as its symbols and the text of its sources tell."""

import mmap
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from phasewatch_runner.against.manifests import OF_DOCS
from phasewatch_runner.against.trees import Trees

_ENDINGS = r"(?i:c|cc|cpp|cxx|cu|hip|f|for|f\d\d|cuf|pyx|rs)"
SOURCE = re.compile(rf"\.{_ENDINGS}$")
MAKEFILE = re.compile(
    rf"^(?!{OF_DOCS})(.*/)?([^/]*\.(mk|mak)|(GNU)?[Mm]akefile|make\.inc|configure\.ac"
    r"|build[^/]*\.sh|Make(file)?[._](?!(bak|orig|log)$)[\w.-]+)$"
)

_END_OF_NAME = re.compile(rf"\.{_ENDINGS}\0".encode())
# nvcc compiles x.cu as tmpxft_…_x.cudafe1.cpp.
_OF_NVCC = re.compile(r"tmpxft_\w+?-\d+_(.*)\.cudafe1\.\w+")
_INCLUDE = re.compile(r"""^[ \t]*[#-]?[ \t]*include[ \t"'<]+([^\s"'>]+)""", re.I | re.M)
_READ_BY_MAKE = re.compile(r"\$\((?:shell cat|file <) *([^\s)]+)")
_USE = re.compile(r"^[ \t]*use\b(?:[ \t,\w]*::)?[ \t]*(\w+)", re.I | re.M)
_FILE_IN_A_RULE = re.compile(rf"\S+\.(?:o|{_ENDINGS})(?!\S)")


class Includes:
    """The dependencies of the compiled files in `root`, as places relative to it.

    There is no search path, so a name stands for every file that has it.
    """

    def __init__(self, trees: Trees, root: Path) -> None:
        self._trees, self._root = trees, root
        self._makefiles = trees.matching(MAKEFILE)
        self._by_stem = defaultdict[str, set[Path]](set)
        for source in trees.matching(SOURCE):
            self._by_stem[source.name.partition(".")[0]].add(source)
        self._named_sources = cache(lambda compiled: self._places(sources_named_in(compiled)))
        self._included_by = cache(lambda place: self._places(_named_in(_text(root / place))))

    def sources_of(self, compiled: Path) -> set[Path]:
        """The sources that its symbols name. A stripped binary names none."""
        named = self._named_sources(compiled)
        if named or compiled.suffix != ".o":
            return named
        return self._by_stem[compiled.name.partition(".")[0]]

    def behind(self, compiled: Path) -> set[Path]:
        """What its sources include or use, and the makefiles that may hold their flags."""
        sources = self.sources_of(compiled)
        places = [*sources, Path(os.path.relpath(compiled, self._root))]
        folders = {folder for place in places for folder in place.parents}
        makefiles = {p for p in self._makefiles if p.parent in folders or p.suffix == ".mk"}
        # The compiler's own list, from -MMD, also knows which side of an #if counts.
        listed = self._places(_text(compiled.with_suffix(".d")).split()) - sources
        return makefiles | self._included(makefiles) | (listed or self._included(sources))

    def _included(self, places: set[Path]) -> set[Path]:
        found, unread = set[Path](), list(places)
        while unread:
            new = self._included_by(unread.pop()) - found
            found |= new
            unread += new
        return found

    def _places(self, names: Iterable[str]) -> set[Path]:
        return {place for name in names for place in self._trees.namesakes(Path(name))}


def have_same_rules(old: Path, new: Path) -> bool:
    """Whether two makefiles differ only in comments, or in that one lists more files."""
    texts = [re.sub(r"(?m)#.*|\\$", "", _text(file)) for file in (old, new)]
    before, after = ({Path(name).name for name in _FILE_IN_A_RULE.findall(t)} for t in texts)
    rules = {tuple(_FILE_IN_A_RULE.sub("", text).split()) for text in texts}
    return len(rules) == 1 and (before <= after or after <= before)


def sources_named_in(compiled: Path) -> set[str]:
    """The names or paths of source files that its symbols and texts hold."""
    with (
        suppress(OSError, ValueError),
        compiled.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        ends = [found.end() - 1 for found in _END_OF_NAME.finditer(content)]
        texts = {content[max(end - 255, 0) : end].rpartition(b"\0")[2] for end in ends}
        return {_OF_NVCC.sub(r"\1.cu", os.fsdecode(text)) for text in texts}
    return set()


def _named_in(text: str) -> list[str]:
    modules = [f"{name.lower()}.mod" for name in _USE.findall(text)]
    return [*_INCLUDE.findall(text), *_READ_BY_MAKE.findall(text), *modules]


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return file.read_text(errors="replace")
    return ""
