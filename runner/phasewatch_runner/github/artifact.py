"""What a fork's job, which has no credentials, leaves for a trusted workflow to report."""

import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.files import write_whole
from phasewatch.model.base import Label, first_fault
from phasewatch.model.result import Against, Result
from phasewatch.model.upload import Expectation, JobNote, UploadContext
from phasewatch.readers import result_file
from phasewatch.reports.markdown import Section
from phasewatch_runner.github import step
from phasewatch_runner.github.destination import Measurement

RESULTS = "phasewatch-result-"
MAX_ZIP_BYTES = 32 * 10**6
_MAX_FILE_BYTES = 128 * 10**6
_NOTE, _HEAD = "job.json", "head.json"
# A fork's job may run an older Action, which leaves the base apart and does not name its last look.
_BASE, _FIRST_LOOK = "base.json", 0.5


class NamedNote(JobNote):
    """A job's note together with its name and the jobs that it expects, as job.json holds it."""

    job: Label
    expect: Expectation | None = None


def name_for(prefix: str, job: str) -> str:
    """An artifact name for `job`: `prefix`, the job's name in safe characters, and a checksum.

    The checksum keeps names apart, since the artifacts of one run need different ones.
    """
    return f"{prefix}{re.sub(r'[^A-Za-z0-9.]+', '-', job)[:60]}-{words.checksum(job)}"


@dataclass(frozen=True)
class ToArtifact:
    """The `Destination` of a fork's job: files in `folder`, which step outputs name for upload."""

    folder: Path

    def tell(self, note: JobNote, context: UploadContext) -> None:
        assert context.job
        named = NamedNote(job=context.job, expect=context.expect, **dict(note))
        write_whole(self.folder / _NOTE, named.model_dump_json())
        step.output("artifact-name", name_for(RESULTS, context.job))
        step.output("artifact-path", self.folder)

    def report(self, measurement: Measurement, context: UploadContext) -> Section | None:
        measurement.head.save(self.folder / _HEAD)
        self.tell(JobNote(state="measured"), context)
        return Section(measurement.comparison, step.run_page()) if measurement.comparison else None


def read(content: bytes) -> tuple[NamedNote, Result | None]:
    """The note in an artifact's zip, and its result if it has measured. Raises `PhasewatchError`.

    The zip is untrusted, so only three files are read, by name, into memory, and only as data.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            note = NamedNote.model_validate_json(_member(archive, _NOTE))
            if note.state != "measured":
                return note, None
            head = result_file.parse(_member(archive, _HEAD))
            if _BASE in archive.namelist():
                head = _with_base(head, result_file.parse(_member(archive, _BASE)))
            return note, head
    except ValidationError as error:
        raise PhasewatchError(f"{_NOTE} is not valid: {first_fault(error)}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise PhasewatchError(f"it is not as the Action writes it ({error}).") from error


def _with_base(head: Result, base: Result) -> Result:
    shares = {case.name: _FIRST_LOOK for case in head.cases}
    against = base.commit and Against(commit=base.commit, cases=base.cases, budget_shares=shares)
    return head.model_copy(update={"against": against})


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    # Of the other methods, zipfile unpacks a block whole, however large it turns out.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed by an unusual method")
    with archive.open(name) as stream:
        content = stream.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise PhasewatchError(f"{name} is over the limit of {words.size(_MAX_FILE_BYTES)}.")
    return content
