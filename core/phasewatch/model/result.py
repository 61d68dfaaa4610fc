"""A result: the runs of one or more cases, for one commit on one testbed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.files import write_whole
from phasewatch.model.base import MAX_CASES, MAX_LABEL, Count, Label, Model, Name
from phasewatch.model.case import Case
from phasewatch.model.policy import CaseAlias, Policy, newest_names
from phasewatch.version import __version__

if TYPE_CHECKING:
    import pandas as pd

SCHEMA_VERSION = 1

Sha = Annotated[str, Field(pattern=r"^[0-9A-Za-z][0-9A-Za-z._-]{0,63}$")]
PullNumber = Annotated[int, Field(ge=1, lt=2**31)]


class Commit(Model):
    """The commit that was measured. `dirty` means that the tree had uncommitted changes."""

    sha: Sha
    parent: Sha | None = None
    branch: Label | None = None
    subject: Name | None = None
    committed_at: AwareDatetime | None = None
    dirty: bool = False

    @property
    def short(self) -> str:
        return words.commit(self.sha)


class Testbed(Model):
    """What must be equal for timings to be comparable. The rank count is kept with each case."""

    __test__ = False  # pytest would collect it by its name

    label: Label | None = None
    gpu: Label | None = None
    gpu_count: Count | None = None
    cpu: Label | None = None

    @classmethod
    def of(cls, gpus: Iterable[str], cpu: str | None = None) -> Self:
        counts = Counter(gpus)
        names = " + ".join(sorted(counts))[:MAX_LABEL]
        return cls(gpu=names or None, gpu_count=counts.total() or None, cpu=cpu and cpu[:MAX_LABEL])

    def __str__(self) -> str:
        gpus = self.gpu and f"{self.gpu_count or 1} × {self.gpu}"
        return ", ".join(part for part in (self.label, gpus, self.cpu) if part) or "unknown testbed"

    def differences(self, other: "Testbed") -> list[str]:
        """What is known on both sides and unequal."""
        return [
            f"{field} {mine} → {theirs}"
            for field, mine in self
            if None not in (mine, theirs := getattr(other, field)) and mine != theirs
        ]


def _named_apart(cases: list[Case]) -> list[Case]:
    if len({case.name for case in cases}) < len(cases):
        raise ValueError("two cases have the same name")
    return cases


Cases = Annotated[
    list[Case],
    Field(min_length=1, max_length=MAX_CASES, fail_fast=True),
    AfterValidator(_named_apart),
]


class Against(Model):
    """The base, as the same job measured it in turn with the head."""

    commit: Commit
    policy: Policy = Policy()
    cases: Cases
    # The job looked more than once. By case: the share of its false-alarm budget for these runs.
    budget_shares: dict[Label, Annotated[float, Field(ge=0.1, le=1)]] = {}


class Result(Model):
    """The timings of one commit on one testbed, as phasewatch stores and uploads them."""

    format: Literal["phasewatch-result"] = "phasewatch-result"
    schema_version: Literal[1] = 1
    phasewatch_version: Label = __version__
    commit: Commit | None = None
    testbed: Testbed = Testbed()
    policy: Policy = Policy()
    cases: Cases
    against: Against | None = None

    def only(self, name: str) -> Self:
        """The case of this name; or the one case that there is, under this name."""
        chosen = [case for case in self.cases if case.name == name or len(self.cases) == 1]
        if not chosen:
            names = words.some((case.name for case in self.cases), 10)
            raise PhasewatchError(f'it holds no case "{name}". Its cases are {names}.')
        case = Case(**dict(chosen[0], name=name))
        return self.model_copy(update={"cases": [case], "against": None})

    def aliased(self, aliases: Sequence[CaseAlias]) -> Self:
        """With its cases under their newest names, where it does not hold those already."""
        if not aliases:
            return self
        names = newest_names([case.name for case in self.cases], aliases)
        cases = [case.model_copy(update={"name": names[case.name]}) for case in self.cases]
        return self.model_copy(update={"cases": cases})

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)

    def save(self, file: str | PathLike[str]) -> None:
        write_whole(Path(file), self.to_json() + "\n")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each case, run and phase, with the figures of `phasewatch show`."""
        from phasewatch.model.frame import to_frame  # pandas takes half a second to import

        return to_frame(self.cases)
