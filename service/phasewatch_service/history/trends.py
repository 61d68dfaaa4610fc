"""Reading a case's summaries along a branch. The cost depends on the stretch, not the history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from statistics import median
from typing import Any

import numpy as np
from sqlalchemy import Row, Select, case, exists, func, literal_column, select
from sqlalchemy.orm import Session

from phasewatch.arrays import Ints
from phasewatch.model.base import MAX_PHASES, PhasePath
from phasewatch.model.case import PhaseTable
from phasewatch.model.run import OUTSIDE, Metric
from phasewatch.model.summary import RECORD, Records, combine, key_of, unmeasured
from phasewatch_service.history import branches, folds
from phasewatch_service.history.renames import Renames
from phasewatch_service.history.tables import (
    BranchPosition,
    KnownCommit,
    PhaseLayout,
    Summary,
    TrackedCase,
)
from phasewatch_service.storage.packing import unpack

_MOST_PATHS = MAX_PHASES + 5000  # where names keep changing, the oldest are left out
_MOST_SLICES = 12  # for more phases than this, whole summaries are read


@dataclass(frozen=True)
class TrendPoint:
    """A case at one commit. Jobs that were measured alike are taken together."""

    position: int
    commit: str
    subject: str | None
    committed_at: datetime | None
    jobs: list[Row[Any]]  # oldest first

    @property
    def result_id(self) -> int:
        return int(self.jobs[-1].result_id)

    @property
    def runs(self) -> int:
        return sum(job.runs for job in self.jobs)

    @property
    def setting(self) -> dict[str, dict[str, str]]:
        """`environment` and `fingerprint`."""
        return dict(self.jobs[-1].setting)

    def median_of(self, column: str) -> float | None:
        known = [value for job in self.jobs if (value := getattr(job, column)) is not None]
        return median(known) if known else None

    @property
    def metrics(self) -> dict[str, Metric]:
        return {name: Metric(**metric) for name, metric in self.jobs[-1].metrics.items()}

    @property
    def figures(self) -> dict[str, Metric]:
        """Its metrics, and the time that a verdict leaves out, if a lifetime tells it."""
        total, steady, margins = map(self.median_of, ("total_ns", "steady_ns", "margins_ns"))
        outside = max(total - steady, 0) + margins if total and steady and margins else 0
        return ({OUTSIDE: Metric(value=outside / 1e9, unit="s")} if outside else {}) | self.metrics


def measured_places(tracked: TrackedCase, branch: str) -> Select[int]:
    """An unordered query for the branch's positions where the case has a summary not excluded."""
    measured = exists().where(
        Summary.case_id == tracked.id, Summary.commit_sha == BranchPosition.sha, ~Summary.excluded
    )
    return select(BranchPosition.position).where(branches.on(tracked.project_id, branch), measured)


class Trend:
    """A case's last `commits` measured commits on a branch, as `points`, oldest first.

    Only positions from `since` up to but not including `before` count. None sets no bound.
    """

    def __init__(
        self,
        db: Session,
        tracked: TrackedCase,
        branch: str,
        commits: int,
        before: int | None = None,
        since: int | None = None,
    ) -> None:
        self._db, self.case = db, tracked
        places = measured_places(tracked, branch).add_columns(BranchPosition.sha)
        if before is not None:
            places = places.where(BranchPosition.position < before)
        if since is not None:
            places = places.where(BranchPosition.position >= since)
        stretch = places.order_by(BranchPosition.position.desc()).limit(commits).subquery()
        commit = (KnownCommit.project_id == tracked.project_id) & (KnownCommit.sha == stretch.c.sha)
        rows = db.execute(
            select(stretch, KnownCommit.subject, KnownCommit.committed_at)
            .add_columns(Summary.result_id, Summary.layout_id, Summary.dirty, Summary.runs)
            .add_columns(Summary.steady_ns, Summary.overlapped_ns, Summary.margins_ns)
            .add_columns(Summary.total_ns, Summary.setting, Summary.metrics, Summary.runs_digest)
            .select_from(stretch)
            .join(Summary, (Summary.case_id == tracked.id) & (Summary.commit_sha == stretch.c.sha))
            .join(KnownCommit, commit)
            .where(~Summary.excluded)
            .order_by(stretch.c.position, Summary.result_id)
        )
        self.points = [_point(list(jobs)) for _, jobs in groupby(rows, lambda row: row.position)]
        self._jobs = [job for point in self.points for job in point.jobs]
        used = select(PhaseLayout.id, PhaseLayout.keys).where(
            PhaseLayout.id.in_({j.layout_id for j in self._jobs})
        )
        self._layouts = {id_: np.frombuffer(keys, "<i8") for id_, keys in db.execute(used)}
        self.renames = Renames(db, tracked.id)
        self._folds = folds.of_layouts(db, tracked.id, self._layouts)
        self._layouts |= {id_: fold.keys for id_, fold in self._folds.items()}

    def paths_at(self, point: TrendPoint) -> list[PhasePath]:
        if fold := self._folds.get(point.jobs[-1].layout_id):
            return fold.paths
        packed = select(PhaseLayout.phases).filter_by(id=point.jobs[-1].layout_id)
        return [(), *unpack(PhaseTable, self._db.scalars(packed).one()).paths]

    @property
    def phase_count(self) -> int:
        """An upper bound on the number of paths that `everything` gives."""
        keys = np.unique(np.concatenate([np.zeros(0, "<i8"), *self._layouts.values()]))
        return min(len(keys), _MOST_PATHS)

    def has(self, key: int) -> bool:
        """Whether any point has this phase, under any of its names."""
        return any(self.renames.rows(keys, [key])[0] >= 0 for keys in self._layouts.values())

    def path_with(self, key: int) -> PhasePath | None:
        for point in reversed(self.points):
            if len(rows := np.flatnonzero(self._layouts[point.jobs[-1].layout_id] == key)):
                return self.paths_at(point)[int(rows[0])]
        return None

    def records(self, paths: Sequence[PhasePath]) -> Records:
        """Points × paths, through renames. NaN where a phase was absent."""
        return self._records(list(map(key_of, paths)))

    def everything(self, first: Sequence[PhasePath] = ()) -> tuple[list[PhasePath], Records]:
        """All phases under their latest names, or as in `first`. Parents come before children."""
        paths = {path: key_of(path) for path in first}
        for point in {point.jobs[-1].layout_id: point for point in self.points[::-1]}.values():
            keys, own = self._layouts[point.jobs[-1].layout_id], self.paths_at(point)
            today = self._named_as(keys, own, paths)
            for path, key in zip(own, keys.tolist(), strict=True):
                if path not in today and len(paths) < _MOST_PATHS:
                    today[path] = (*today[path[:-1]], path[-1]) if path else ()
                    paths.setdefault(today[path], key)
        return list(paths), self._records(list(paths.values()))

    def todays_names(
        self, point: TrendPoint, paths: Sequence[PhasePath]
    ) -> dict[PhasePath, PhasePath]:
        """Maps the path that a phase had at `point` to its path among `paths`, through renames."""
        keys = self._layouts[point.jobs[-1].layout_id]
        return self._named_as(keys, self.paths_at(point), {path: key_of(path) for path in paths})

    def _named_as(
        self, keys: Ints, own: Sequence[PhasePath], paths: dict[PhasePath, int]
    ) -> dict[PhasePath, PhasePath]:
        rows = self.renames.rows(keys, list(paths.values())).tolist()
        return {own[row]: path for path, row in zip(paths, rows, strict=True) if row >= 0}

    def old_names(self, path: PhasePath) -> list[str | None]:
        """What a phase was called at each point, where that differs."""
        key, names = key_of(path), {}
        for layout_id, keys in self._layouts.items():
            [row] = self.renames.rows(keys, [key])
            if row >= 0 and keys[row] != key:
                names[layout_id] = self.renames.old_names[keys[row]]
        return [names.get(point.jobs[-1].layout_id) for point in self.points]

    def _records(self, wanted: Sequence[int]) -> Records:
        records = unmeasured(len(self.points), len(wanted))
        if not records.size:
            return records
        rows = {id_: self.renames.rows(keys, wanted) for id_, keys in self._layouts.items()}
        few = len(wanted) <= _MOST_SLICES and not self._folds
        by_result = self._sliced(rows) if few else self._whole(rows)
        absent = unmeasured(len(wanted))  # deleted since the points were read
        for number, point in enumerate(self.points):
            jobs = [by_result.get(job.result_id, absent) for job in point.jobs]
            records[number] = jobs[0] if len(jobs) == 1 else combine(np.array(jobs))
        return records

    def _summaries(self, *columns: Any) -> Any:
        return self._db.execute(
            select(Summary.result_id, Summary.layout_id, *columns).where(
                Summary.case_id == self.case.id,
                Summary.result_id.in_([job.result_id for job in self._jobs]),
            )
        )

    def _whole(self, rows: dict[int, Ints]) -> dict[int, Records]:
        absent, found = unmeasured(1).tobytes(), {}  # at the row -1
        for result_id, layout_id, records in self._summaries(Summary.records):
            records = (
                self._folds[layout_id].summed(records) if layout_id in self._folds else records
            )
            found[result_id] = np.frombuffer(records + absent, RECORD)[rows[layout_id]]
        return found

    def _sliced(self, rows: dict[int, Ints]) -> dict[int, Records]:
        def piece(of_layouts: Ints) -> Any:
            starts = [
                (_number(layout_id), _number(row * RECORD.itemsize + 1))
                for layout_id, row in zip(rows, of_layouts, strict=True)
                if row >= 0
            ]
            start = case(*starts, value=Summary.layout_id) if starts else literal_column("NULL")
            return func.substr(Summary.records, start, _number(RECORD.itemsize))

        absent = unmeasured(1).tobytes()
        found = self._summaries(*map(piece, np.transpose(list(rows.values()))))
        return {
            result_id: np.frombuffer(b"".join(each or absent for each in pieces), RECORD)
            for result_id, _, *pieces in found
        }


def _number(value: int) -> Any:
    """Written into the statement: there may be more than a database takes as parameters."""
    return literal_column(str(int(value)))


def _point(jobs: list[Row[Any]]) -> TrendPoint:
    jobs = [job for job in jobs if not job.dirty] or jobs[-1:]
    last = jobs[-1]
    latest = {job.runs_digest or job.result_id: job for job in jobs}.values()
    alike = [job for job in jobs if job.setting == last.setting and job in latest]
    return TrendPoint(last.position, last.sha, last.subject, last.committed_at, alike)
