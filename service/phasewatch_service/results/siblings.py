"""Keeping an upload apart from its job's siblings, so that each job is compared with itself."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from phasewatch.model.upload import UploadContext
from phasewatch_service.history import ci_jobs
from phasewatch_service.history.ci_jobs import CiJob


class Siblings:
    """Tells the stored results of other jobs from those of the job that uploaded `own`."""

    def __init__(self, db: Session, own: UploadContext) -> None:
        self._db, self._own = db, CiJob(own.run, own.job)
        self._known: dict[int, CiJob] = {}

    def without(self, result_ids: Sequence[int]) -> list[int]:
        """These results of one case, less those of a job that ran beside one more like `own`.

        Names are not simply matched, since a pull request's job may have another workflow or tags.
        """
        if not (own := self._own.name):
            return list(result_ids)
        self._known |= ci_jobs.of_results(self._db, set(result_ids).difference(self._known))
        jobs = {each: self._known.get(each, CiJob()) for each in result_ids}
        others = set[str]()
        for names in ci_jobs.siblings([self._own, *jobs.values()]):
            best = max(_likeness(name, own) for name in names)
            others.update(name for name in names if _likeness(name, own) < best)
        return [result_id for result_id, job in jobs.items() if job.name not in others]


def _likeness(name: str, own: str) -> tuple[bool, int, bool]:
    words, own_words = set(name.split()), set(own.split())
    return name == own, len(words & own_words), words <= own_words
