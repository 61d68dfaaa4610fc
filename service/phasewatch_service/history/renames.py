"""Following a phase back through its earlier names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.arrays import Ints
from phasewatch_service.history.tables import Rename


class Renames:
    """The recorded renames of one case's phases, by the keys of their paths."""

    def __init__(self, db: Session, case_id: int) -> None:
        self._earlier: dict[int, list[int]] = defaultdict(list)
        self.old_names: dict[int, str] = {}
        for rename in db.scalars(select(Rename).filter_by(case_id=case_id)):
            self._earlier[rename.new_key].append(rename.old_key)
            self.old_names[rename.old_key] = rename.old_name

    def rows(self, layout: Ints, wanted: Sequence[int]) -> Ints:
        """For each wanted key, its index in `layout` under its latest name there, or -1."""
        row_of = {key: row for row, key in enumerate(layout.tolist())}
        return np.array(
            [next((row_of[k] for k in self.keys(key) if k in row_of), -1) for key in wanted],
            np.int64,
        )

    def keys(self, key: int) -> Iterator[int]:
        """A phase's own key, then the keys of its earlier names."""
        keys = [key]
        for each in keys:
            yield each
            keys += [old for old in self._earlier.get(each, ()) if old not in keys]
