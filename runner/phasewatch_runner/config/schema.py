"""The keys of phasewatch.toml. docs/configuration.md explains each."""

import re
import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from phasewatch.model.base import MAX_RUNS, Label, Name
from phasewatch.model.policy import Policy, Regex, Settings

_SHELL_SYNTAX = {"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def _words(command: object) -> object:
    if not isinstance(command, str):
        return command
    split = shlex.split(command)
    if syntax := _SHELL_SYNTAX.intersection(shlex.split(command, posix=False)):
        raise ValueError(
            f'no shell reads this, so {min(syntax)} would be an argument; use ["sh", "-c", "…"]'
        )
    return split


def seconds(duration: object) -> object:
    """The seconds in `"90"`, `"90s"`, `"10m"` or `"2h"`. Other text raises `ValueError`.

    What is not text is returned as it is.
    """
    if not isinstance(duration, str):
        return duration
    if found := re.fullmatch(r"\s*(\d+(?:\.\d+)?) ?(s|m|min|h|)\s*", duration):
        return float(found[1]) * _SECONDS[found[2]]
    raise ValueError(f'"{duration}" is no duration; write it like 90, "90s", "10m" or "2h"')


def _text(value: object) -> object:
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _captures(pattern: str) -> str:
    if re.compile(pattern).groups != 1:
        raise ValueError("the pattern needs exactly one (group), around the number")
    return pattern


Words = Annotated[list[Name], BeforeValidator(_words)]
Text = Annotated[Name, BeforeValidator(_text)]
Variables = dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Text]
Whole = Annotated[int, Field(strict=True, ge=0)]


class Capture(Settings):
    """A case's `capture` table: what nsys records. None leaves the choice to phasewatch or nsys."""

    apis: list[Label] | None = None
    range: Label | None = None
    graphs: Literal["graph", "node"] | None = None
    mpi: Literal["mpich", "openmpi", "off"] | None = None
    pytorch: StrictBool = False
    flags: Words = []


class PrintedFigure(Settings):
    """A number in a run's output: the group of `pattern`, in the last line that matches."""

    pattern: Annotated[Regex, AfterValidator(_captures)]
    unit: Name = ""
    better: Literal["lower", "higher"]


class CaseSettings(Settings):
    """The keys of one `[cases.NAME]` table, or of `[defaults]`. `timeout` is in seconds."""

    command: Words = []
    folder: Name = "."
    env: Variables = {}
    timeout: Annotated[float, BeforeValidator(seconds), Field(gt=0, le=1e6)] = 3600
    runs: Annotated[Whole, Field(ge=1, le=MAX_RUNS)] = 5
    warmup: Whole = 0
    lockstep: StrictBool | Label = False  # or the name of the range at which to hand over
    samples: Literal["findings", "always", "never"] = "findings"
    matrix: dict[Label, Annotated[list[Text | float | bool], Field(min_length=1)]] = {}
    tags: list[Label] = []
    paths: list[Name] = []
    inputs: list[Name] = []
    version: Text | None = None
    build: Annotated[str, Field(pattern=r"^[^\x00]*$")] | None = None
    build_env: Variables = {}
    launcher: Name | None = None
    ranks: Annotated[Whole, Field(ge=1)] | Name | None = None
    trace_ranks: Annotated[list[Whole], Field(min_length=1)] | None = None
    capture: Capture = Capture()
    table: StrictBool | Label = False
    table_file: Label | None = None
    figures: dict[Label, PrintedFigure] = {}

    @property
    def is_traced(self) -> bool:
        return not (self.table or self.table_file)


class Config(Settings):
    """The top level of phasewatch.toml. Its cases are as written, without defaults or expansion."""

    testbed: Label | None = None
    traces: Name | None = None
    setup: str | None = None
    toolchain: dict[Label, Name] = {}
    defaults: CaseSettings = CaseSettings()
    cases: dict[Label, CaseSettings] = {}
    policy: Policy = Policy()

    @model_validator(mode="after")
    def _cases_have_commands(self) -> Self:
        for name, case in self.cases.items():
            if not case.command and not self.defaults.command:
                raise ValueError(f"cases.{name} has no command")
        return self
