"""One typical step of a run, small enough to store and to draw."""

from typing import Annotated, NamedTuple

from pydantic import Field

from phasewatch import words
from phasewatch.model.base import Count, Label, Model, Name

MAX_BARS, MAX_LANES = 90, 12


def short_name(name: str) -> str:
    """The name clipped to 60 bytes or fewer, to bound a step's size. `(unnamed)` if it is empty."""
    return words.clip(name, 40 if name.isascii() else 15) or "(unnamed)"


class Bar(NamedTuple):
    """A range or a piece of GPU work, cut to the step. Stored as `[start_ns, ns, name]`."""

    start_ns: Count  # from the step's start
    ns: Count
    name: Annotated[
        str, Field(max_length=100)
    ]  # empty for several that are too short to draw apart


class Lane(Model):
    """One level of the host's ranges, or one stream."""

    name: Label
    on_gpu: bool
    bars: Annotated[list[Bar], Field(max_length=MAX_BARS)]


class Moment(Model):
    """The timeline of one iteration of the program's main loop: the one of median length."""

    step: Label  # the phase or kernel from one call of which to the next it lasts
    at_ns: Count  # its start on the trace's own clock, which Nsight shows
    ns: Annotated[Count, Field(gt=0)]
    lanes: Annotated[list[Lane], Field(max_length=MAX_LANES)]
    trace: Name | None = None  # where that trace was kept, relative to the folder that was given
    url: Annotated[str, Field(pattern=r"^https?://[^\s<>\"]+$", max_length=500)] | None = None
