"""Looking into a result's JSON without reading it whole: its cases, and what each would cost."""

import json
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw, Struct
from pydantic import ValidationError

from phasewatch.errors import PhasewatchError
from phasewatch.model.base import first_fault
from phasewatch.model.case import Case
from phasewatch.model.result import Result
from phasewatch.readers import result_file

# Bytes of memory that each takes once it is read, as measured on real and on generated results.
OBJECT_BYTES, VALUE_BYTES, RUN_BYTES = 600, 28, 1000

_STAND_IN = [{"name": "none", "failure": {"kind": "exit", "message": ""}}]


class _Phases(Struct):
    name: list[str] = []
    parent: list[int] = []


class _CaseShape(Struct):
    name: str = ""
    suite: str | None = None
    flat: bool | None = None
    phases: _Phases = msgspec.field(default_factory=_Phases)
    runs: list[Raw] = []


@dataclass(frozen=True)
class CaseOutline:
    """A case's counts and estimated memory, with its JSON `text`, which is not yet validated."""

    name: str
    suite: str | None
    flat: bool | None
    runs: int
    phases: int
    figures: int  # that are not times, in its mean run
    path_bytes: int  # of all its phases' paths, written out
    weight: int  # bytes of memory
    text: Raw

    def read(self, place: str) -> Case:
        try:
            return Case.model_validate_json(bytes(self.text))
        except ValidationError as error:
            fault = first_fault(error)
            raise PhasewatchError(f"the result is not valid: {place}.{fault}.") from error

    def unread(self) -> Case:
        """A stand-in for the case, with its name and no runs."""
        return Case.model_construct(name=self.name, suite=self.suite, flat=self.flat)


def weight_of(text: bytes, runs: int = 0) -> int:
    """An estimate of the bytes of memory that this JSON, holding `runs` runs, takes once parsed."""
    objects, values = text.count(b"{"), text.count(b",") + 2 * text.count(b"[")
    return len(text) + OBJECT_BYTES * objects + VALUE_BYTES * values + RUN_BYTES * runs


class ResultOutline:
    """A result's JSON, split into the unparsed texts of its cases and of its base's cases.

    Raises `msgspec.DecodeError` for what is not shaped like a result.
    """

    def __init__(self, content: bytes) -> None:
        self._top = msgspec.json.decode(as_utf8(content), type=dict[str, Raw])
        self._against = _decoded(self._top.get("against"), dict[str, Raw] | None) or {}
        self.texts, self.base_texts = (
            _decoded(holder.get("cases"), list[Raw]) or [] for holder in (self._top, self._against)
        )

    def read(self, wanted: Container[str] | None = None) -> Result:
        """The validated result. Raises `PhasewatchError` if it is not valid.

        With `wanted`, other cases have only their names, and the base's runs are left out.
        """
        rest: dict[str, object] = {**self._top, "cases": _STAND_IN, "against": None}
        if self._against and wanted is None:
            rest["against"] = {**self._against, "cases": _STAND_IN}
        result = result_file.parse(msgspec.json.encode(rest))
        cases = [
            case.read(f"cases.{k}") if wanted is None or case.name in wanted else case.unread()
            for k, case in enumerate(map(of_case, self.texts))
        ]
        if wanted is not None:
            return result.model_copy(update={"cases": cases})
        data = {**dict(result), "cases": cases}
        if result.against:
            base = [
                of_case(text).read(f"against.cases.{k}") for k, text in enumerate(self.base_texts)
            ]
            data["against"] = {**dict(result.against), "cases": base}
        try:
            return Result.model_validate(data)
        except ValidationError as error:
            raise PhasewatchError(f"the result is not valid: {first_fault(error)}.") from error


def of_case(text: Raw) -> CaseOutline:
    """The outline of one case's JSON, made without parsing its runs.

    Raises `msgspec.DecodeError` for what is not shaped like a case.
    """
    case = msgspec.json.decode(text, type=_CaseShape, strict=False)
    lengths: list[int] = []
    for name, parent in zip(case.phases.name, case.phases.parent, strict=False):
        above = lengths[parent] if 0 <= parent < len(lengths) else 0
        lengths.append(above + len(msgspec.json.encode(name)) + 1)
    runs, phases = len(case.runs), len(case.phases.name)
    own = bytes(text)
    weight, figures = weight_of(own, runs), own.count(b'"value"') // max(runs, 1)
    return CaseOutline(
        case.name, case.suite, case.flat, runs, phases, figures, sum(lengths), weight, text
    )


def as_utf8(content: bytes) -> bytes:
    """JSON in UTF-8 with no byte order mark, converted if it has one or is UTF-16 or UTF-32."""
    encoding = json.detect_encoding(content)
    return content if encoding == "utf-8" else content.decode(encoding, "replace").encode()


def _decoded(text: Raw | None, kind: Any) -> Any:
    return msgspec.json.decode(text, type=kind) if text else None
