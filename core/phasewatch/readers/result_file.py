"""phasewatch's own result files."""

import json
from contextlib import suppress

from pydantic import ValidationError

from phasewatch.errors import PhasewatchError
from phasewatch.model.base import first_fault
from phasewatch.model.result import SCHEMA_VERSION, Result
from phasewatch.readers.source import Source

FORMAT = "phasewatch results (JSON)"
_MARK = "phasewatch-result"


def recognises(source: Source) -> bool:
    encoding = json.detect_encoding(source.head)
    if not source.head.decode(encoding, "ignore").lstrip().startswith("{"):
        return False
    # A tool that sorts keys moves the mark from the start of the file to near its end.
    return f'"{_MARK}"' in source.file.read_text(encoding, "ignore")


def read(source: Source) -> Result:
    return parse(source.file.read_bytes())


def parse(content: bytes) -> Result:
    """The result in JSON of UTF-8, -16 or -32.

    Raises `PhasewatchError` if it is no result, is not valid, or has a newer schema version.
    """
    # This takes half the time, but only plain UTF-8, and says less of what is wrong.
    with suppress(ValidationError):
        if "format" in (result := Result.model_validate_json(content)).model_fields_set:
            return result
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise PhasewatchError(
            f"the result is truncated or is not JSON ({error}). Copy it again, or repeat the run."
        ) from error
    if not isinstance(data, dict) or data.get("format") != _MARK:
        raise PhasewatchError(f'this is not a result: it lacks "format": "{_MARK}".')
    version = data.get("schema_version")
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise PhasewatchError(
            f"the result has schema_version {version}, and this phasewatch reads up to "
            f"{SCHEMA_VERSION}. Upgrade phasewatch."
        )
    try:
        return Result.model_validate(data)
    except ValidationError as error:
        raise PhasewatchError(f"the result is not valid: {first_fault(error)}.") from error
