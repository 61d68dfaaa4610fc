"""Reading any supported file into a result. The format is found from the content."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from phasewatch.errors import PhasewatchError, about
from phasewatch.model.base import first_fault
from phasewatch.model.merge import common_testbed
from phasewatch.model.policy import Policy
from phasewatch.model.ranks import join_ranks
from phasewatch.model.result import Result
from phasewatch.readers import result_file
from phasewatch.readers.nsys import export, report
from phasewatch.readers.source import Reader, Source
from phasewatch.readers.unpack import first_bytes, unpacked

READERS: list[Reader] = [export, report, result_file]


def read(
    file: str | PathLike[str], case: str | None = None, policy: Policy | None = None
) -> Result:
    """`case` names the case in a file that holds one, and picks it from a file that holds more."""
    with about(file), TemporaryDirectory(prefix="phasewatch-") as scratch:
        content = unpacked(Path(file), Path(scratch))
        head = first_bytes(content, 1 << 16)
        if not head.strip():
            raise PhasewatchError("the file is empty. Did the command that wrote it fail?")
        source = Source(content, head, case, policy or Policy(), Path(scratch))
        for reader in READERS:
            if reader.recognises(source):
                try:
                    result = reader.read(source)
                    return result if case is None else result.only(case)
                except ValidationError as error:
                    raise PhasewatchError(f"{first_fault(error)}.") from error
        formats = "; ".join(reader.FORMAT for reader in READERS)
        raise PhasewatchError(f"this is no format that phasewatch reads. It reads: {formats}.")


def read_ranks(
    files: Sequence[str | PathLike[str]], case: str | None = None, policy: Policy | None = None
) -> Result:
    """One run, from a file for each rank."""
    results = [read(file, case, policy) for file in files]
    if any(len(result.cases) != 1 for result in results):
        raise PhasewatchError("with --ranks, each file must hold one case. Pick it with --case.")
    joined = join_ranks([result.cases[0] for result in results], _rank_numbers(files))
    testbed = common_testbed([result.testbed for result in results])
    return results[0].model_copy(update={"testbed": testbed, "cases": [joined]})


def _rank_numbers(files: Sequence[str | PathLike[str]]) -> list[int] | None:
    """The number in which the file names differ: a shell lists `r10` before `r2`."""
    found = [re.findall(r"\d{1,6}", Path(file).name) for file in files]
    if len({len(numbers) for numbers in found}) == 1:
        for numbers in reversed(list(zip(*found, strict=True))):
            if len(set(map(int, numbers))) == len(files):
                return list(map(int, numbers))
    return None
