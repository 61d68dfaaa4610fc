"""Intended slowdowns: what `/phasewatch accept REASON` covers, then and after later pushes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pydantic import RootModel

from phasewatch import words
from phasewatch.comparison.outcome import Comparison, Finding, Kind
from phasewatch.model.base import Model, PhasePath
from phasewatch.reports.markdown import Section

COMMAND = "/phasewatch accept"

# Measured again, the same slowdown may come out this much larger though both intervals are narrow.
_LEEWAY = 1.1


class AcceptedSlowdown(Model):
    """A regression as it was when it was accepted: its place, and its size as a share.

    `least` and `most` are the ends of its interval. Plus is worse, whatever the figure.
    """

    testbed: str
    case: str
    path: PhasePath
    figure: str  # which of the phase's figures, and what its change is a share of
    least: float
    size: float
    most: float
    ranks: int | None = None  # None, as older releases stored it, stands for any

    @classmethod
    def of(cls, finding: Finding, comparison: Comparison, ranks: int) -> "AcceptedSlowdown":
        # A figure of which more is better gets worse by a negative change.
        sign = -1 if (finding.change or 0) < 0 else 1
        size = sign * (finding.change or 0)
        least, most = sorted(sign * end for end in finding.ci) if finding.ci else (size, size)
        figure = finding.metric.name if finding.metric else f"{finding.part} {finding.relative_to}"
        place = {"testbed": str(comparison.testbed), "case": finding.case, "path": finding.path}
        return cls.model_validate(
            place | {"figure": figure, "least": least, "size": size, "most": most, "ranks": ranks}
        )

    @property
    def place(self) -> tuple[str, str, PhasePath, str]:
        return self.testbed, self.case, self.path, self.figure

    def reaches(self, size: float, least: float, ranks: int | None) -> bool:
        """Whether it covers a later one: not if that is larger beyond doubt, or twice as large.

        Nor does it cover another number of ranks.
        """
        if self.ranks not in (None, ranks):
            return False
        return (least <= self.most and size < 2 * self.size) or size <= self.size * _LEEWAY


class Slowdowns(RootModel[list[AcceptedSlowdown]]):
    """The regressions that a comment showed or a command accepted, as a list that can be stored."""


class Acceptance(Model):
    """One `/phasewatch accept` command: who gave it, why, and the regressions that it covers."""

    login: str
    reason: str
    slowdowns: list[AcceptedSlowdown]


def reason_in(comment: str) -> str | None:
    """The reason after the command. None if there is no command; empty if it is mistyped or bare.

    The command must open a line outside any code block, so that a quotation of it does nothing.
    """
    said = re.sub(r"(```|~~~).*?(\1|\Z)", "", comment.strip(), flags=re.DOTALL)
    command = r"^/phasewatch\b(?: +accept:?\s+(\S.*))?"
    found = re.search(command, said, re.IGNORECASE | re.DOTALL | re.MULTILINE)
    return found and words.clip(" ".join(words.printable(found[1] or "").split()), 500)


def apply(
    acceptances: Sequence[Acceptance], sections: Sequence[Section]
) -> tuple[list[Section], list[Acceptance]]:
    """The sections with their accepted findings marked, and the acceptances that cover any."""
    granted = defaultdict(list)
    for number, acceptance in enumerate(acceptances):
        for slowdown in acceptance.slowdowns:
            granted[slowdown.place].append((number, slowdown))
    marked, used = [], set()
    for section in sections:
        covered: dict[int, int] = {}
        ranks = {case.name: case.ranks for case in section.comparison.cases}
        for place, finding in enumerate(section.comparison.findings):
            if granted and finding.kind == Kind.REGRESSION:
                now = AcceptedSlowdown.of(finding, section.comparison, ranks[finding.case])
                for number, then in granted.get(now.place, []):
                    if then.reaches(now.size, now.least, now.ranks):
                        covered[place] = number
        marked.append(replace(section, accepted=frozenset(covered)))
        used |= set(covered.values())
    return marked, [acceptances[number] for number in sorted(used)]
