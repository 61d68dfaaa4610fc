"""From a sample's address to its file and line, with binutils. nsys gives only the symbol."""

import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from phasewatch.model.kernel_names import family
from phasewatch.readers.nsys.samples import Native

NO_BINUTILS = "To get the files and lines of compiled code, install binutils."
_PAGE = 4096
_CLONE = re.compile(r" \[clone .*|\.(?:constprop|isra|part|cold|_omp_fn|lto_priv|\d).*|@.*")
_FORTRAN = re.compile(r"^__\w+_MOD_|^\w+_mp_(?=\w+_$)|(?<=[a-z\d])_$")


class SourceLine(NamedTuple):
    """Where an address lies in the source. `inlined` says that `function` was inlined there."""

    function: str
    file: str
    line: int
    inlined: bool


def plain_name(symbol: str) -> str:
    """A symbol's function name, without its parameters and what compilers add."""
    return _FORTRAN.sub("", family(_CLONE.sub("", symbol)))


def lines_of(module: str, frames: Collection[Native]) -> dict[Native, list[SourceLine]]:
    """Each frame's lines, with the callers that it was inlined into first. Raises `OSError`."""
    table, by_process = _symbol_table(module), defaultdict(list)
    for frame in frames:
        by_process[frame.process].append(frame)
    offsets = {}
    for own in by_process.values():
        base = _load_address(own, table)
        for frame in own:
            if base is not None:
                offsets[frame] = frame.address - base
            elif len(places := table.get(frame.symbol, [])) == 1:  # the function, if not its line
                offsets[frame] = places[0].start
    asked = sorted({offset for offset in offsets.values() if offset >= 0})
    answer = _run("addr2line", "-aCfie", module, given="".join(f"{each:x}\n" for each in asked))
    blocks = re.split(r"^0x[0-9a-f]+\n", answer, flags=re.MULTILINE)[1:]
    found = dict(zip(asked, map(_lines, blocks), strict=False))
    return {frame: found.get(offset, []) for frame, offset in offsets.items()}


def _lines(block: str) -> list[SourceLine]:
    places = re.findall(r"^(.*)\n(.*):(\d+)(?: \(discriminator \d+\))?$", block, re.MULTILINE)
    known = [(name, file, int(line)) for name, file, line in reversed(places) if int(line)]
    return [
        SourceLine(plain_name(name), file, line, bool(k))
        for k, (name, file, line) in enumerate(known)
    ]


def _symbol_table(module: str) -> dict[str, list[range]]:
    found = defaultdict(list)
    listed = _run("nm", "-CS", "--defined-only", module)
    for start, size, name in re.findall(
        r"^([0-9a-f]+) ([0-9a-f]+) [tTwW] (.+)$", listed, re.MULTILINE
    ):
        found[name].append(range(int(start, 16), int(start, 16) + int(size, 16)))
    return found


def _load_address(frames: Collection[Native], table: dict[str, list[range]]) -> int | None:
    """No trace says where a module lay. It is the page that puts each sample in its symbol."""
    votes = Counter[int]()
    for frame in frames:
        for place in table.get(frame.symbol, ()):
            highest = (frame.address - place.start) // _PAGE * _PAGE
            votes.update(range(highest, frame.address - place.stop, -_PAGE))
    most = max(votes.values(), default=0)
    best = [page for page, count in votes.items() if count == most]
    return best[0] if len(best) == 1 else None


def _run(*command: str, given: str = "") -> str:
    return subprocess.run(
        command, input=given, capture_output=True, text=True, errors="replace"
    ).stdout
