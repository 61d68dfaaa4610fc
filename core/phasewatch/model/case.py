"""A case: one table of phases, one of kernel names, and the runs that refer to them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from phasewatch.model.base import (
    MAX_DEPTH,
    MAX_PHASES,
    MAX_RUNS,
    Label,
    Message,
    Model,
    Name,
    PhasePath,
)
from phasewatch.model.moment import Moment
from phasewatch.model.profile import Profile
from phasewatch.model.run import Run
from phasewatch.model.warnings import CodedWarning, one_of_each

LAUNCHED_RANKS = "launched ranks"  # in a fingerprint, where only some of them are traced


class PhaseTable(Model):
    """A case's phases, by row. A parent stands before its children; a top phase's is -1."""

    name: Annotated[list[Name], Field(max_length=MAX_PHASES)] = []
    parent: list[int] = []
    domain: Annotated[list[Name | None], Field(fail_fast=True)] = []

    @classmethod
    def of(cls, domains: Mapping[PhasePath, str | None]) -> Self:
        rows = {path: row for row, path in enumerate(domains)} | {(): -1}
        return cls(
            name=[path[-1] for path in domains],
            parent=[rows[path[:-1]] for path in domains],
            domain=list(domains.values()),
        )

    @cached_property
    def paths(self) -> list[PhasePath]:
        paths: list[PhasePath] = []
        for row, (name, parent) in enumerate(zip(self.name, self.parent, strict=True)):
            if not -1 <= parent < row:
                raise ValueError(f"the parent of phase {row} must be an earlier row, or -1")
            paths.append((*paths[parent], name) if parent >= 0 else (name,))
            if len(paths[-1]) > MAX_DEPTH:
                raise ValueError(f"phases nest deeper than the limit of {MAX_DEPTH}")
        return paths

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        if not len(self.name) == len(self.parent) == len(self.domain):
            raise ValueError("name, parent and domain must be equally long")
        if len(set(self.paths)) < len(self.name):
            raise ValueError("two phases have the same path")
        return self


class Failure(Model):
    """Why a case has no runs. `output` is what was kept of the failed command's output."""

    kind: Literal["exit", "timeout", "no_ranges", "trace", "build", "interrupted"]
    message: Message
    output: Message = ""


class Case(Model):
    """One named benchmark, with either its runs or a failure, never both.

    The runs refer to `phases` and `kernels` by row.
    """

    name: Label
    suite: Label | None = None  # the case of phasewatch.toml that yielded this one among others
    source: Label = "nsys"  # the reader
    flat: bool | None = None  # the source does not say which phase lies in which
    ranks: Annotated[int, Field(ge=1, lt=2**31)] = 1
    fingerprint: dict[Label, Name] = {}
    environment: dict[Label, Name] = {}  # the driver, nsys, its flags and the toolchain
    failure: Failure | None = None
    phases: PhaseTable = PhaseTable()
    kernels: Annotated[list[Name], Field(fail_fast=True)] = []
    runs: Annotated[list[Run], Field(max_length=MAX_RUNS, fail_fast=True)] = []
    moment: Moment | None = None  # a typical step of the middle run
    profile: Profile | None = None  # its stack samples

    @property
    def warnings(self) -> list[CodedWarning]:
        return one_of_each(warning for run in self.runs for warning in run.warnings)

    @model_validator(mode="after")
    def _runs_fit(self) -> Self:
        if bool(self.runs) == bool(self.failure):
            raise ValueError("a case holds either runs or a failure")
        if len({run.id for run in self.runs}) < len(self.runs):
            raise ValueError("a case holds the same run twice")
        phases = len(self.phases.name)
        for run in self.runs:
            for name, values in run.columns.measured().items():
                if len(values) != phases:
                    raise ValueError(f"{name} has {len(values)} values for {phases} phases")
            if any(detail.phase >= phases for detail in run.details):
                raise ValueError(f"run {run.id} has details of a phase that is not in the table")
            uses = [use for detail in run.details for use in detail.kernels]
            uses += run.gpu.unattributed_kernels if run.gpu else []
            if any(use.kernel >= len(self.kernels) for use in uses):
                raise ValueError(f"run {run.id} uses a kernel that is not in the table")
        return self
