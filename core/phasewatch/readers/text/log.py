"""A file as lines of plain text, searched in linear time and never held whole."""

import codecs
import json
import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from phasewatch.readers.text.prefixes import Prefix

_BLOCK = 1 << 22
_MOST_LINES_OF_OTHERS = 10_000
_ESCAPE = re.compile(r"\x1b(?:\[[\d;:?]*[A-Za-z]|[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("phasewatch.windows", _as_windows)


class Line(NamedTuple):
    """One line of a log. `number` counts from 1; `start` and `end` are offsets in `Log.content`."""

    number: int
    text: str  # without its prefix
    prefix: Prefix
    start: int
    end: int
    ended: bool  # by a line break


class Log:
    """A text file that can be searched by line, whatever its encoding.

    `content` maps a UTF-8 copy in `scratch`, without terminal escapes, NULs and byte order marks.
    """

    def __init__(self, file: Path, head: bytes, scratch: Path) -> None:
        encoding = json.detect_encoding(head)
        with (
            file.open(encoding=encoding, errors="phasewatch.windows") as text,
            (scratch / "text").open("w+b") as copy,
        ):
            while block := text.read(_BLOCK) + text.readline(_BLOCK):
                copy.write(_ESCAPE.sub("", block).replace("\0", "").replace("\ufeff", "").encode())
            copy.flush()
            self.content = mmap.mmap(copy.fileno(), 0) if copy.tell() else b""

    def _end_of_line(self, at: int) -> int:
        end = self.content.find(b"\n", at)
        return len(self.content) if end < 0 else end

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        start = 0
        while start < len(self.content):
            end = self._end_of_line(start + _BLOCK) + 1
            yield start, self.content[start:end].lower()
            start = end

    def has(self, mark: str) -> bool:
        return self.content.find(mark.encode(), 0) >= 0

    def find(self, *marks: str, unless: re.Pattern[bytes] | None = None) -> Iterator[Line]:
        """The lines that hold all the words of any of these lower-case marks, in any case.

        A line is passed over, at little cost, if `unless` is found among or after those words.
        """
        number = 1
        for offset, block in self._blocks():
            counted = 0
            for start in sorted({at for mark in marks for at in _lines_with(block, mark, unless)}):
                number, counted = number + block.count(b"\n", counted, start), start
                start, end = offset + start, self._end_of_line(offset + start)
                prefix, text = Prefix.split(self.content[start:end].decode())
                yield Line(number, text, prefix, start, end, end < len(self.content))
            number += block.count(b"\n", counted)

    def below(self, line: Line) -> Iterator[Line]:
        """The following lines of the same stream."""
        number, end, last = line.number, line.end, line.number
        while (start := end + 1) < len(self.content) and number - last < _MOST_LINES_OF_OTHERS:
            number, end = number + 1, self._end_of_line(start)
            if (text := line.prefix.removed(self.content[start:end].decode())) is not None:
                last = number
                yield Line(number, text, line.prefix, start, end, end < len(self.content))

    def above(self, line: Line, most: int) -> Iterator[Line]:
        """Those of the `most` lines before that have text, nearest first."""
        start = line.start
        for number in range(line.number - 1, max(line.number - 1 - most, 0), -1):
            start, end = self.content.rfind(b"\n", 0, start - 1) + 1, start - 1
            text = line.prefix.removed(self.content[start:end].decode())
            if text and text.strip():
                yield Line(number, text, line.prefix, start, end, True)


def _lines_with(block: bytes, mark: str, unless: re.Pattern[bytes] | None) -> Iterator[int]:
    """Where they start."""
    words = mark.encode().split()
    if not all(word in block for word in words):
        return
    rarest = min(words, key=block.count)
    end = 0
    while (at := block.find(rarest, end)) >= 0:
        start, end = block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at) + 1 or len(block)
        first = min([block.rfind(word, start, end) for word in words])  # never in a prefix
        if first >= 0 and not (unless and unless.search(block, first, end)):
            yield start
