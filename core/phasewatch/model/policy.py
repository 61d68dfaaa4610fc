"""The policy: how ranges are named, and which changes matter."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from phasewatch import words
from phasewatch.model.base import MAX_CASES, Label, Model, Name, PhasePath
from phasewatch.model.run import Part

UNMARKED = "(unmarked)"  # what a rule calls the host time that no range covers


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from error
    return pattern


def _no_percentage(share: float) -> float:
    if share >= 1:
        raise ValueError("this is a share below 1, not a percentage: 0.05 is 5%")
    return share


Regex = Annotated[Name, AfterValidator(_compiles)]
Share = Annotated[float, Field(ge=0, strict=True), AfterValidator(_no_percentage)]


class Settings(Model):
    """The base of models that people type: an unknown key is an error, not an extension."""

    model_config = ConfigDict(extra="forbid")


def matches(pattern: str, text: str) -> bool:
    """Whether the pattern matches all of `text`. `*` stands for any text.

    Brackets and question marks are too common in names to be special.
    """
    first, *rest = pattern.split("*")
    if not rest:
        return text == pattern
    *middle, last = rest
    position = len(first)
    for piece in middle:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text.endswith(last) and position <= len(text) - len(last)


def matches_case(pattern: str, name: str) -> bool:
    """As `matches`. The name of a matrix also stands for each of its cases, such as `sea[n=1]`."""
    return matches(pattern, name) or matches(f"{pattern}[*]", name)


def parse_path(text: str) -> PhasePath:
    """The names in `a › b`. As few keyboards have `›`, `>` with a space on each side works too."""
    return tuple(name.strip() for name in re.split(" [>›] ", text))


class Fold(Settings):
    """Replaces each match of `pattern` in a range's name with `into`, as `re.sub` does."""

    pattern: Regex
    into: Name = ""


class NameRules(Settings):
    """How the names of ranges are folded into stable ones, and which ranges are left out.

    `fold` applies before the built-in rules, and neither to a name in `keep`. The filters see the
    folded name. In all lists but `fold`, `*` stands for any text.
    """

    builtin: bool = True
    fold: list[Fold] = []
    keep: list[Name] = []
    include: list[Name] = []
    exclude: list[Name] = []
    include_domains: list[Name] = []
    exclude_domains: list[Name] = []


class Rule(Settings):
    """Other thresholds, or silence, for the phases that match."""

    case: Name = "*"
    phase: Name = "*"
    min_change: Share | None = None
    min_share: Share | None = None
    mute: bool | None = None

    def covers(self, case: str, path: PhasePath) -> bool:
        """Whether the rule applies. Its `phase` may match the whole path or any ending of it."""
        if not matches_case(self.case, case):
            return False
        pattern, whole = self._pattern, words.path(path) if path else ""
        return matches(pattern, whole) or matches(f"* › {pattern}", whole)

    @cached_property
    def _pattern(self) -> str:
        return " › ".join(parse_path(self.phase))


class Alias(Settings):
    """Declares a phase's rename, in the cases that match `case`.

    `old` and `new` are each a name, or the end of a path such as `step › rhs`.
    """

    case: Name = "*"
    old: Name
    new: Name


class CaseAlias(Settings):
    """Declares a case's rename, so that results under `old` serve as its baseline and history."""

    old: Label
    new: Label


def case_renames(aliases: Sequence[CaseAlias]) -> dict[str, str]:
    """The newest name for each earlier one. Where renames form a loop, the last one has won."""
    newest: dict[str, str] = {}
    for alias in reversed(aliases):
        newest.setdefault(alias.new, alias.new)
        newest.setdefault(alias.old, newest[alias.new])
    return {old: new for old, new in newest.items() if old != new}


def newest_names(names: Sequence[str], aliases: Sequence[CaseAlias]) -> dict[str, str]:
    """The newest name for each case of one result. A case keeps its own where that is taken."""
    renames, taken, found = case_renames(aliases), set(names), {}
    for name in names:
        new = renames.get(name, name)
        found[name] = name if new in taken else new
        taken.add(new)
    return found


class Thresholds(Model):
    """The least change that matters for one phase, after the policy's rules are applied.

    `min_change` is a share of the phase's earlier time, and `min_share` a share of the case's.
    """

    min_change: float
    min_share: float
    mute: bool = False

    def passed_by(self, delta: float, before: float, size: float) -> bool:
        """Whether a change is large enough: as a share of what was before, and of the case."""
        return abs(delta) >= max(self.min_change * before, self.min_share * size, 1)


class Policy(Settings):
    """The thresholds and rules that decide what counts as a change: `[policy]` in phasewatch.toml.

    `false_alarms` is the chance of any false regression in a whole comparison. A change must reach
    both `min_change` of its phase and `min_share` of its case.
    """

    false_alarms: Annotated[float, Field(gt=0, le=0.5)] = 0.01
    min_change: Share = 0.02
    min_share: Share = 0.002
    compare_unlike: bool = False
    rules: Annotated[list[Rule], Field(max_length=200)] = []
    aliases: Annotated[list[Alias], Field(max_length=200)] = []
    # None is left out of a result file, which an older service can then still read.
    case_aliases: Annotated[list[CaseAlias], Field(max_length=MAX_CASES)] | None = None
    names: NameRules = NameRules()

    def thresholds(self, case: str, *paths: PhasePath) -> Thresholds:
        """By the rules that cover any of the paths. Later rules win."""
        values = {"min_change": self.min_change, "min_share": self.min_share}
        for rule in self.rules:
            if any(rule.covers(case, path) for path in paths):
                values |= rule.model_dump(exclude={"case", "phase"}, exclude_none=True)
        return Thresholds.model_validate(values)


class Limits:
    """A policy's thresholds for the phases of one case, by row. Row 0 is the case's."""

    def __init__(self, policy: Policy, case: str, paths: Sequence[PhasePath]) -> None:
        self._policy, self._case, self._paths = policy, case, paths
        self.general = Thresholds(min_change=policy.min_change, min_share=policy.min_share)
        self._known: dict[tuple[PhasePath, ...], Thresholds] = {}

    def of(self, row: int, part: Part | None = None) -> Thresholds:
        if not self._policy.rules:
            return self.general
        paths = ((), (UNMARKED,)) if (row, part) == (0, Part.HOST) else (self._paths[row],)
        if paths not in self._known:
            self._known[paths] = self._policy.thresholds(self._case, *paths)
        return self._known[paths]

    def followed(self, row: int, part: Part | None = None) -> Thresholds:
        """The stricter of the row's thresholds and the general ones, never muted.

        A muted or lenient phase is still followed, as it may explain a wait or the total.
        """
        if (own := self.of(row, part)) is (general := self.general):
            return own
        least = min(own.min_change, general.min_change), min(own.min_share, general.min_share)
        return Thresholds(min_change=least[0], min_share=least[1])
