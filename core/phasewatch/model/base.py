"""What all stored models share: immutability, limits, and errors in plain words."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

MAX_CASES = 5_000
MAX_RUNS = 1_000
MAX_PHASES = 20_000
MAX_DEPTH = 128
MAX_NAME = 2_000
MAX_LABEL = 250

PhasePath = tuple[str, ...]


class Model(BaseModel):
    """The base of all pydantic models: frozen, and refusing NaN and infinity."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a name cannot hold a NUL character")
    return text


Name = Annotated[str, Field(max_length=MAX_NAME), AfterValidator(_without_nul)]
Label = Annotated[str, Field(min_length=1, max_length=MAX_LABEL), AfterValidator(_without_nul)]
Message = Annotated[str, Field(max_length=20_000), AfterValidator(_without_nul)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
# Whole where it was counted, so that files stay small; fractional where it is per iteration.
Amount = Count | Annotated[float, Field(ge=0, lt=2**63)]


def first_fault(error: ValidationError) -> str:
    """The place and reason of the first fault, such as `cases.0.name: Field required`."""
    faults = error.errors(include_url=False)
    # A value that fits no member of a union fails once for each; the float says it best.
    fault = faults[1] if "constrained-int" in faults[0]["loc"] and len(faults) > 1 else faults[0]
    place = ".".join(str(part) for part in fault["loc"] if not str(part).startswith("constrained-"))
    reason = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {reason}" if place else reason
