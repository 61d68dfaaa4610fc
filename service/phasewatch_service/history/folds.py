"""Reading older summaries under today's folded names, where many of their phases are now one."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.arrays import Ints
from phasewatch.model.base import PhasePath
from phasewatch.model.case import PhaseTable
from phasewatch.model.folding import ANY, folded_paths
from phasewatch.model.summary import RECORD, key_of
from phasewatch_service.history.tables import PhaseLayout
from phasewatch_service.storage.packing import unpack


@dataclass(frozen=True)
class FoldedLayout:
    """A layout with its names folded."""

    paths: list[PhasePath]
    keys: Ints
    rows: Ints  # for each stored record, its place among `paths`

    @classmethod
    def of(cls, folded: list[PhasePath]) -> "FoldedLayout":
        places = {path: place for place, path in enumerate(dict.fromkeys([(), *folded]))}
        rows = np.array([places[path] for path in [(), *folded]])
        return cls(list(places), np.array(list(map(key_of, places)), "<i8"), rows)

    def summed(self, records: bytes) -> bytes:
        values = np.frombuffer(records, "<f4").reshape(len(self.rows), RECORD.itemsize // 4)
        sums = np.zeros((len(self.paths), values.shape[1]), "<f4")
        known = np.zeros(sums.shape, bool)
        np.add.at(sums, self.rows, np.nan_to_num(values))
        np.logical_or.at(known, self.rows, ~np.isnan(values))
        sums[~known] = np.nan
        return sums.tobytes()


def of_layouts(db: Session, case_id: int, layouts: Collection[int]) -> dict[int, FoldedLayout]:
    """By id, those of `layouts` whose names the case's newest layout folds further, so folded."""
    stored = select(PhaseLayout.id, PhaseLayout.phases).filter_by(case_id=case_id)
    newest = db.execute(stored.order_by(PhaseLayout.id.desc()).limit(1)).first()
    if not newest or not (older := set(layouts) - {newest.id}):
        return {}
    if not (templates := [name for name in unpack(PhaseTable, newest.phases).name if ANY in name]):
        return {}
    return {
        id_: FoldedLayout.of(paths)
        for id_, phases in db.execute(stored.where(PhaseLayout.id.in_(older)))
        if (paths := folded_paths(unpack(PhaseTable, phases), templates))
    }
