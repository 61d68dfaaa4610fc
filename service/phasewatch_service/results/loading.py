"""Opening stored results."""

import gzip
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.model.case import Case
from phasewatch.model.policy import CaseAlias, newest_names
from phasewatch.model.result import Commit, Result, Testbed
from phasewatch.model.upload import UploadContext
from phasewatch.readers import result_file
from phasewatch_service.history import aliases
from phasewatch_service.results.outlines import ResultOutline, of_case
from phasewatch_service.storage.tables import ResultContents, StoredResult

_NEEDED_BYTES = 200 * 10**6
_SKIMMING = (
    2  # a byte that is only passed over takes about as long as half a byte of memory to fill
)

# Every upload is held against the same twenty results, and parsing them took most of its time.
_remembered = lru_cache(maxsize=48)(result_file.parse)
_LARGEST_REMEMBERED = 400_000  # bytes of text, which take about ten times that once parsed


def testbed_key(testbed: Testbed) -> str:
    """A testbed's id in the database and the API: 12 hex digits of the hash of its fields."""
    return hashlib.sha256(testbed.model_dump_json().encode()).hexdigest()[:12]


def context_of(row: StoredResult) -> UploadContext:
    """The context that a result was uploaded with, or, if none was kept, what its columns say."""
    columns = {"parent": row.parent_sha, "branch": row.branch, "pr": row.pr, "base": row.base_sha}
    return UploadContext.model_validate(row.placement or {"commit": row.commit_sha, **columns})


def is_dirty(result: Result, sha: str) -> bool:
    """Whether the result says that it measured the commit `sha` with uncommitted changes.

    What a file says of a commit is of no use if the uploader named another.
    """
    return bool(result.commit and result.commit.dirty and result.commit.sha == sha)


def commit_of(row: StoredResult, dirty: bool) -> Commit:
    """A result's commit as the service recorded it, which may differ from what its file says."""
    return Commit(
        sha=row.commit_sha,
        parent=row.parent_sha,
        branch=row.branch,
        subject=row.subject,
        dirty=dirty,
    )


def contents_of(
    row: StoredResult, result: Result, outline: ResultOutline, size: int
) -> ResultContents:
    """The unsaved row that lists a result's cases and their memory. `size` is its text's bytes."""
    weights = {case.name: case.weight for case in map(of_case, outline.texts)}
    dirty = is_dirty(result, row.commit_sha)
    return ResultContents(result_id=row.id, dirty=dirty, size=size, weights=weights)


class ResultLoader:
    """Opens each result of one project once, with its cases under their newest names.

    It reads only the `wanted` cases, and beyond what is needed only as far as `allow` says.
    """

    def __init__(
        self, db: Session, declared: Sequence[CaseAlias] = (), wanted: Collection[str] | None = None
    ) -> None:
        """`declared` are aliases that the project may not know yet."""
        self._db, self._declared, self._wanted = db, declared, wanted
        self._allowed, self._needed_left = _NEEDED_BYTES, _NEEDED_BYTES
        self._aliases: list[CaseAlias] | None = None
        self._listed: dict[int, _Listed] = {}
        self._opened: dict[int, Result] = {}
        self._cases: dict[int, dict[str, Case]] = {}

    def aliases(self, project_id: int) -> list[CaseAlias]:
        if self._aliases is None:
            self._aliases = [*aliases.of_project(self._db, project_id), *self._declared]
        return self._aliases

    def allow(self, memory: int) -> None:
        """From now on, `cases` may open results that take so many bytes in all."""
        self._allowed = memory

    def is_dirty(self, result_id: int) -> bool:
        return self._listing(result_id).dirty

    def weights(self, result_id: int) -> dict[str, int]:
        """The bytes of memory that each of its cases takes."""
        return self._listing(result_id).weights

    def open(self, result_id: int) -> Result:
        """The stored result, parsed once. Cases that are not wanted may have only their names."""
        if result_id not in self._opened:
            listed, text = self._listing(result_id), self._text(result_id)
            if len(text) <= _LARGEST_REMEMBERED:
                result = _remembered(text)
            else:
                result = _outline(text).read(None if self._wanted is None else listed.wanted)
            self._opened[result_id] = result = result.aliased(self.aliases(listed.project_id))
            self._cases[result_id] = {case.name: case for case in result.cases}
        return self._opened[result_id]

    def cases(self, result_ids: Sequence[int], name: str, needed: bool = False) -> list[Case]:
        """The case of this name in the last results that have it, as many as may be opened.

        If one is `needed`, the very last is opened from a reserve, which only many very large
        results exhaust.
        """
        found: list[Case] = []
        for result_id in reversed(result_ids):
            if name in self.weights(result_id):
                if not self._affords(result_id, needed and not found):
                    break
                self.open(result_id)
                found.insert(0, self._cases[result_id][name])
        return found

    def _affords(self, result_id: int, needed: bool) -> bool:
        cost = 0 if result_id in self._opened else self._listing(result_id).cost
        if needed and (cost <= self._needed_left or self._needed_left == _NEEDED_BYTES):
            self._needed_left -= cost
        elif cost <= self._allowed or not cost:
            self._allowed -= cost
        else:
            return False
        return True

    def _listing(self, result_id: int) -> "_Listed":
        if result_id not in self._listed:
            both = select(StoredResult.project_id, ResultContents).select_from(StoredResult)
            both = both.outerjoin(ResultContents).where(StoredResult.id == result_id)
            project_id, contents = self._db.execute(both).one()
            contents = contents or self._looked_into(result_id)
            names = newest_names(list(contents.weights), self.aliases(project_id))
            wanted = {
                old for old, new in names.items() if self._wanted is None or new in self._wanted
            }
            self._listed[result_id] = _Listed(
                project_id=project_id,
                dirty=contents.dirty,
                weights={names[old]: weight for old, weight in contents.weights.items()},
                wanted=wanted,
                cost=contents.size // _SKIMMING + sum(contents.weights[old] for old in wanted),
            )
        return self._listed[result_id]

    def _looked_into(self, result_id: int) -> ResultContents:
        """For a result that was stored without a list of its contents."""
        outline = _outline(text := self._text(result_id))
        row = self._db.get_one(StoredResult, result_id)
        return contents_of(row, outline.read(()), outline, len(text))

    def _text(self, result_id: int) -> bytes:
        stored = select(StoredResult.content).filter_by(id=result_id)
        return gzip.decompress(self._db.scalars(stored).one())


@dataclass(frozen=True)
class _Listed:
    project_id: int
    dirty: bool
    weights: dict[str, int]
    wanted: set[str]  # by the names in its file
    cost: int


def _outline(text: bytes) -> ResultOutline:
    """Earlier releases also took what is not strictly JSON, such as NaN in an unknown field."""
    try:
        return ResultOutline(text)
    except msgspec.DecodeError:
        return ResultOutline(result_file.parse(text).to_json().encode())
