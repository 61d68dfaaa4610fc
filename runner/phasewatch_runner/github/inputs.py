"""The inputs of action.yml, which arrive in the environment. docs/github-reference.md has them."""

import json
import math
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_LABEL, MAX_RUNS, Label, Model, first_fault
from phasewatch.model.upload import PLACED, Expectation
from phasewatch_runner.config.schema import seconds

PREFIX = "PHASEWATCH_INPUT_"
_USUAL = ("", ".", "phasewatch.yml", "phasewatch.toml")


def _listed(text: str) -> list[str]:
    """A comma in brackets belongs to a name, as in `ocean[size=256,ranks=4]`."""
    return [name.strip() for name in re.split(r"\n|,(?![^\[\n]*\])", text) if name.strip()]


Names = Annotated[list[str], BeforeValidator(_listed)]
Seconds = Annotated[float, BeforeValidator(seconds), Field(gt=0, le=1e6)]


class Inputs(Model):
    """The Action's inputs, validated. An empty one takes its default, and times are in seconds."""

    cases: Names = []
    tags: Names = []
    changed: bool = False
    runs: Annotated[int, Field(ge=1, le=MAX_RUNS)] | None = None
    interleave: bool = False
    lockstep: bool | None = None
    budget: Seconds = 600
    bisect: bool = False
    bisect_budget: Seconds = 3600
    testbed: Label | None = None
    config: Path | None = None
    keep_traces: bool = False
    fail_on: Literal["failed", "regression", "never"] = "failed"
    quiet: bool = False
    job: Label | None = None
    expect: Expectation | None = None
    wait: Seconds | None = None
    close: Literal["success", "skipped", "failure", "cancelled"] | None = None
    from_workflow: str | None = None
    working_directory: Path = Path()
    matrix: str = "null"  # no input of users': the job's `matrix` context, as JSON
    matrix_size: int = 1  # no input either: `strategy.job-total`

    @classmethod
    def from_environment(cls) -> "Inputs":
        given = {
            name: os.environ.get(PREFIX + name.upper(), "").strip() for name in cls.model_fields
        }
        try:
            return cls.model_validate({name: value for name, value in given.items() if value})
        except ValidationError as error:
            name, _, fault = first_fault(error).partition(":")
            raise PhasewatchError(f"the input `{name.replace('_', '-')}`:{fault}.") from error

    @property
    def job_name(self) -> str:
        """The input `job`, or else the job's id with its matrix values, testbed, cases and tags.

        A workflow, folder or settings file that is not the usual one follows. Without that, a step
        that measures something else would pass for a repeat, and replace this one's verdict.
        """
        parts = [os.environ.get("GITHUB_JOB") or "job", *_leaves(json.loads(self.matrix))]
        parts += [p for p in (self.testbed, *self.cases, *self.tags) if p and p not in parts]
        places = map(str, (_workflow(), self.working_directory, self.config or ""))
        unusual = " ".join(place for place in places if place not in _USUAL)
        name = words.printable(PLACED.join(filter(None, [" ".join(parts), unusual])))
        return self.job or words.clip_uniquely(name, MAX_LABEL)

    @property
    def placed(self) -> dict[str, Any]:
        """The fields of a context that the inputs give."""
        wait_s = self.wait and math.ceil(self.wait)
        named = {"job": self.job_name, "workflow": words.clip(_workflow(), MAX_LABEL)}
        fields = named | {"expect": self.expect, "wait_s": wait_s, "quiet": self.quiet}
        if self.matrix_size > 1:
            name = words.clip_uniquely(f"{_workflow()} {os.environ.get('GITHUB_JOB')}", MAX_LABEL)
            fields |= {"matrix": name, "matrix_size": self.matrix_size}
        return fields


def _workflow() -> str:
    return Path(os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0]).name


def _leaves(value: object) -> list[str]:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [leaf for each in inner for leaf in _leaves(each)]
    return [] if value is None else [value if isinstance(value, str) else json.dumps(value)]
