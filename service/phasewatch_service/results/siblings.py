"""Jobs of one CI run that measure the same case on one testbed, as those of a matrix may.

They can differ in what no result records, such as a variable, so each is compared with itself.
"""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.model.upload import UploadContext
from phasewatch_service.storage.tables import StoredResult


class Siblings:
    """Tells which stored results are from other jobs than that of the upload `own`."""

    def __init__(self, db: Session, own: UploadContext) -> None:
        self._db, self._own = db, own
        self._known: dict[int, tuple[int | None, str | None]] = {}

    def without(self, result_ids: Sequence[int]) -> list[int]:
        """These results of one case, less those of a job that ran beside one more like `own`.

        Names are not simply matched, since a pull request's job may have another workflow or tags.
        """
        if not (own := self._own.job):
            return list(result_ids)
        jobs = self._jobs(result_ids)
        by_run = defaultdict[int, set[str]](set)
        for run, job in [(self._own.run, own), *jobs.values()]:
            if run and job:
                by_run[run].add(job)
        others = set[str]()
        for names in by_run.values():
            best = max(_likeness(name, own) for name in names)
            others.update(name for name in names if _likeness(name, own) < best)
        return [result_id for result_id, (_, job) in jobs.items() if job not in others]

    def _jobs(self, result_ids: Sequence[int]) -> dict[int, tuple[int | None, str | None]]:
        """The CI run and the job's name of each result."""
        if unknown := set(result_ids) - self._known.keys():
            rows = select(StoredResult.id, StoredResult.placement)
            for result_id, context in self._db.execute(rows.where(StoredResult.id.in_(unknown))):
                said = context or {}
                self._known[result_id] = said.get("run"), said.get("job")
        return {each: self._known[each] for each in result_ids if each in self._known}


def _likeness(name: str, own: str) -> tuple[bool, int, bool]:
    words, own_words = set(name.split()), set(own.split())
    return name == own, len(words & own_words), words <= own_words
