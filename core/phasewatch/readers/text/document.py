"""A JSON document: a whole file, or what a harness printed into a log."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from phasewatch.errors import PhasewatchError
from phasewatch.readers.text.log import Log

_STARTS_AS_JSON = re.compile(rb'\s*(\{\s*"|\[\s*\{)')
_MOST_LINES_BEFORE = 5_000


def document(log: Log, key: str, mend: Callable[[str], str] | None = None) -> Any:
    """The parsed JSON: the whole file, or the object in a log that has `key` at its top.

    `mend` is given the text if that is no valid JSON. Raises `PhasewatchError` if it is damaged, or
    if another document with `key` follows.
    """
    whole = _STARTS_AS_JSON.match(log.content[:1000])
    text = log.content[:].decode().strip() if whole else _printed(log, key)
    if text.startswith("[") and not text.endswith("]"):
        text = text.rstrip(",") + "]"  # a Chrome trace may leave its list open
    try:
        data, rest = _decoded(text, mend)
    except (ValueError, RecursionError) as error:
        raise PhasewatchError(
            f"its JSON is cut off or damaged ({error}). Copy it again, or repeat the run."
        ) from error
    if f'"{key}"' in rest:
        raise PhasewatchError("it holds several JSON reports. Put each in a file of its own.")
    return data


def _decoded(text: str, mend: Callable[[str], str] | None) -> tuple[Any, str]:
    try:
        data, end = json.JSONDecoder().raw_decode(text)
    except ValueError:
        if not mend:
            raise
        return _decoded(mend(text), None)
    return data, text[end:]


def _printed(log: Log, key: str) -> str:
    for line in log.find(f'"{key.lower()}"'):
        before = (line, *log.above(line, _MOST_LINES_BEFORE))
        if opening := next((each for each in before if each.text.startswith("{")), None):
            return "\n".join([opening.text, *(each.text for each in log.below(opening))]).strip()
        break
    return ""


@contextmanager
def as_written_by(tool: str) -> Iterator[None]:
    """Turn the errors of code that takes a document's shape for granted into `PhasewatchError`."""
    try:
        yield
    except ValidationError:
        raise  # `read` says which field
    except (LookupError, TypeError, AttributeError, ArithmeticError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise PhasewatchError(
            f"the JSON is not as {tool} writes it ({fault[:200]}). Use the file as it was written."
        ) from error
