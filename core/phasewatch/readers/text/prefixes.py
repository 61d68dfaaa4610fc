"""What CI services, loggers, launchers and quoting put before every line of a program's output."""

import re
from dataclasses import dataclass

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[-+]\d\d:?\d\d)?"
_STAMP = rf"(?:\d{{4}}[-/]\d\d[-/]\d\d[T ]|(?:[A-Z][a-z]{{2}} +){{1,2}}\d\d? )?{_CLOCK}"
# A group tells apart the streams that share a log.
_KINDS = [
    re.compile(pattern)
    for pattern in (
        rf"[^\t]{{1,200}}\t[^\t]{{1,200}}\t(?={_STAMP}\s)",  # gh run view --log
        rf"{_STAMP}(?: \d\d[OE]\+?)?(?: [-|]|:)?(?:\s|$)",
        r"\[((?:\d+,|rank ?|default)?\d+)\](?:<std(?:out|err)>:|:? |:)",  # mpiexec, torchrun
        r"(?:[\w.-]{1,40})? {0,6}(?<![\w.-])(\d{1,7}):(?:\s|$)",  # srun --label, PALS
        r"\[[^\]\t]{1,80}\]:?(?:\s|$)",
        r"(?:INFO|DEBUG|WARNING)(?::[\w.]+:|:| +[-|])? ?",
        r"([\w.-]{1,80}[-_]\d+) +\|(?:\s|$)",  # docker compose
        r"#\d+ \d+\.\d+(?:\s|$)",  # docker build
        r"[>#│](?:\s|$)",
    )
]
_ANY_KIND = re.compile("|".join(f"(?P<_{n}>{kind.pattern})" for n, kind in enumerate(_KINDS)))
_MOST_PARTS = 8


@dataclass(frozen=True)
class Prefix:
    """What stands before a table's header, such as a time stamp or a rank's label.

    Its rows lose only the same kinds of prefix, so that no name is taken for one.
    """

    kinds: tuple[re.Pattern[str], ...]
    stream: tuple[str, ...]

    @classmethod
    def split(cls, line: str) -> tuple["Prefix", str]:
        kinds: list[re.Pattern[str]] = []
        stream: tuple[str, ...] = ()
        while len(kinds) < _MOST_PARTS and (found := _ANY_KIND.match(line)):
            kinds.append(kind := _KINDS[int(str(found.lastgroup)[1:])])
            stream += found.groups()[found.lastindex :][: kind.groups]
            line = line[found.end() :]
        return cls(tuple(kinds), stream), line

    def removed(self, line: str) -> str | None:
        """The line without these kinds of prefix; None for a line of another stream."""
        stream: tuple[str, ...] = ()
        for kind in self.kinds:
            if found := kind.match(line):
                stream += found.groups()
                line = line[found.end() :]
        return line if stream in ((), self.stream) else None
