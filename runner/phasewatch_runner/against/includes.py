"""What an object file is compiled from, as far as the text of its sources and makefiles tells."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from phasewatch_runner.against.manifests import OF_DOCS
from phasewatch_runner.against.trees import Trees

SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|hip|f|for|f\d\d|cuf|pyx|rs)$", re.IGNORECASE)
MAKEFILE = re.compile(
    rf"^(?!{OF_DOCS})(.*/)?"
    r"([^/]*\.mk|(GNU)?[Mm]akefile|make\.inc|Make(file)?\.(?!(am|in|bak|orig|log)$)[\w.-]+)$"
)

_INCLUDE = re.compile(r"""^[ \t]*[#-]?[ \t]*include[ \t"'<]+([^\s"'>]+)""", re.I | re.M)
_USE = re.compile(r"^[ \t]*use\b(?:[ \t,\w]*::)?[ \t]*(\w+)", re.I | re.M)
_COMMENT_OR_FILE = re.compile(rf"#.*|\\$|\S+(\.o|{SOURCE.pattern.rstrip('$')})(?!\S)", re.I | re.M)


class Includes:
    """The dependencies of the object files in `root`, all as places relative to it.

    There is no search path, so an included name stands for every file that has it.
    """

    def __init__(self, trees: Trees, root: Path) -> None:
        self._trees, self._root = trees, root
        self._sources, self._makefiles = trees.matching(SOURCE), trees.matching(MAKEFILE)
        self._included_by = cache(lambda place: self._places(_named_in(_text(root / place))))

    def of(self, compiled: Path) -> set[Path]:
        """The sources, headers, Fortran modules and makefiles behind one object file."""
        sources = [each for each in self._sources if compiled.stem in (each.stem, each.name)]
        if not sources:
            return set()
        folders = {folder for place in (compiled, *sources) for folder in place.parents}
        makefiles = [p for p in self._makefiles if p.parent in folders or p.suffix == ".mk"]
        # The compiler's own list, from -MMD, also knows which side of an #if counts.
        if listed := _text(self._root / compiled.with_suffix(".d")).split():
            return self._places(listed) | self._closure(makefiles)
        return self._closure([*sources, *makefiles])

    def _closure(self, places: list[Path]) -> set[Path]:
        found, unread = set(places), list(places)
        while unread:
            new = self._included_by(unread.pop()) - found
            found |= new
            unread += new
        return found

    def _places(self, names: list[str]) -> set[Path]:
        return {place for name in names for place in self._trees.namesakes(Path(name))}


def rules_of(makefile: Path) -> list[str]:
    """Its words without comments and names of sources, whose edits leave old objects as good."""
    return _COMMENT_OR_FILE.sub("", _text(makefile)).split()


def _named_in(text: str) -> list[str]:
    return _INCLUDE.findall(text) + [f"{name.lower()}.mod" for name in _USE.findall(text)]


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return file.read_text(errors="replace")
    return ""
