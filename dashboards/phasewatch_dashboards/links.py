"""The addresses of a project's pages. Names go in the query string, which takes any character."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Finding
from phasewatch.model.run import Part
from phasewatch.model.summary import key_of

METRIC = "metric:"  # before the name of a figure of the whole run
_LONGEST_PATH = 1000  # characters of an address; proxies refuse one of more than 8,000


class CaseKey(NamedTuple):
    """What picks a case in an address: its name, its testbed's key and, if given, its ranks."""

    case: str
    testbed: str
    ranks: int | None = None


def query(**parameters: object) -> str:
    """A query string with its `?`, or "" if nothing is left.

    Values that are None or empty are left out, and a list repeats its parameter.
    """
    given = {name: value for name, value in parameters.items() if value not in (None, "", [], ())}
    return f"?{urlencode(given, doseq=True)}" if given else ""


def figure_showing(path: Sequence[str], part: Part | None) -> str:
    """The figure in which a change of this part is plainest."""
    if part in (Part.KERNEL, Part.COPY):
        return "gpu_ns"
    if part is None:
        return "wall_ns"
    return "self_ns" if path and part == Part.HOST else part.value


@dataclass(frozen=True)
class Links:
    """Builds the addresses of one project's pages. `home` is that of its first page."""

    home: str
    repository: str  # on GitHub

    def to(self, page: str, **parameters: object) -> str:
        return f"{self.home}/{page}{query(**parameters)}"

    def case(self, key: CaseKey, **parameters: object) -> str:
        return self.to("case", **key._asdict(), **parameters)

    def phase(self, key: CaseKey, path: Sequence[str], **parameters: object) -> str:
        """The address of a phase's page. A path too long for an address is given by its key."""
        short = len(query(path=path)) <= _LONGEST_PATH
        named = {"path": list(path)} if short else {"phase": key_of(path)}
        return self.to("phase", **key._asdict(), **named, **parameters)

    def histories(
        self, testbed: str, branch: str | None = None
    ) -> Callable[[CaseComparison, Finding], str | None]:
        """A function from a case and a finding to the address of the finding's trend.

        It gives None for a phase that the baseline lacks. `branch` defaults to the baseline branch.
        """
        return partial(self._history, testbed, branch)

    def _history(
        self, testbed: str, branch: str | None, case: CaseComparison, finding: Finding
    ) -> str | None:
        """None for a phase that the baseline lacks."""
        name = case.name.removesuffix(words.at_ranks("", case.ranks))
        key = CaseKey(name, testbed, case.ranks)
        if finding.metric:
            return self.phase(key, (), figure=METRIC + finding.metric.name, branch=branch)
        if finding.path and not finding.base_ns:
            return None
        path = finding.old_path or finding.path
        figure = figure_showing(path, None if finding.is_shared else finding.part)
        return self.phase(key, path, figure=figure, branch=branch)

    def commit(self, sha: str) -> str:
        return self.to("results", commit=sha)

    def comparison(self, result_id: int) -> str:
        return self.to(f"comparisons/{result_id}")
