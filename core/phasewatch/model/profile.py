"""What leads from a phase to the code: stack samples, the kernels' definitions, and the diff.

It explains findings, and never judges. It holds names and paths inside the repository, and no text
of any source file.
"""

from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from phasewatch.model.base import MAX_DEPTH, Count, Label, Message, Model, Name

MAX_STACKS, MAX_FUNCTIONS, MAX_FRAMES = 1_000, 2_000, 64


def _inside(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")):
        raise ValueError("a path must be relative to the repository, and stay inside it")
    return path


File = Annotated[Name, AfterValidator(_inside)]


class Function(Model):
    """A function or kernel of the project, and where the repository defines it."""

    name: Label
    file: File | None = None  # None where the binary has no debug information
    lines: tuple[Count, Count] = (0, 0)  # its first and its last
    trivial: bool | None = None  # a few inlined lines with no loop, such as an accessor


class Hunk(NamedTuple):
    """Lines that the change replaced. An empty stretch lies just before its line."""

    old: Count
    old_count: Count
    new: Count
    new_count: Count


class Stack(Model):
    """The sampled time of one call stack in one phase.

    Each frame is an index into `Profile.functions`, and a line.
    """

    phase: Count  # into `Profile.phases`
    # The project's own functions and their lines, outermost first; none for time in other code.
    frames: Annotated[list[tuple[Count, Count]], Field(max_length=MAX_FRAMES)]
    ns: Annotated[list[Count], Field(min_length=1, max_length=10)]  # in each sampled run


class Profile(Model):
    """A case's stack samples, its kernels' definitions, and the lines that the change replaced.

    It leads from a finding to the code, and never affects a verdict.
    """

    code: Label  # the commit that ran, or another name for that code
    since: Label | None = None  # the `code` that `changes` are against
    changes: Annotated[dict[File, list[Hunk]], Field(max_length=MAX_FUNCTIONS)] = {}
    kernels: Annotated[dict[Name, Function], Field(max_length=MAX_FUNCTIONS)] = {}  # by family

    period_ns: Count = 0  # between samples
    cut_ns: Count = 0  # no function that was left out for length had more in a run
    phases: list[Annotated[tuple[Name, ...], Field(max_length=MAX_DEPTH)]] = []
    functions: Annotated[list[Function], Field(max_length=MAX_FUNCTIONS)] = []
    stacks: Annotated[list[Stack], Field(max_length=MAX_STACKS)] = []
    hint: Message | None = None  # what would give more than this has

    @model_validator(mode="after")
    def _stacks_fit(self) -> Self:
        for stack in self.stacks:
            functions = (function for function, _ in stack.frames)
            if stack.phase >= len(self.phases) or max(functions, default=-1) >= len(self.functions):
                raise ValueError("a stack has a phase or a function that the profile lacks")
            if len(stack.ns) != len(self.stacks[0].ns):
                raise ValueError("all stacks must have a time for each sampled run")
        return self
