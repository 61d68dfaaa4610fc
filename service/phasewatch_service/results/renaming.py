"""Noting which phases a commit renamed or moved, so that their trends go on."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.comparison.renames import new_paths
from phasewatch.model.base import PhasePath
from phasewatch.model.case import Case
from phasewatch.model.policy import Alias, parse_path
from phasewatch.model.result import Result
from phasewatch.model.summary import key_of
from phasewatch_service.history.tables import Rename, Summary, TrackedCase
from phasewatch_service.results.loading import ResultLoader
from phasewatch_service.storage.database import insert
from phasewatch_service.storage.tables import StoredResult

_LAYOUTS_FOR_ALIASES = 20

Moves = dict[PhasePath, PhasePath]  # from the old path to the new
ByCase = dict[str, Moves]


def find(
    db: Session, loader: ResultLoader, row: StoredResult, base: Result | None, head: Result
) -> ByCase:
    """The phases that `head` renamed or moved since `base`, by case, from old path to new.

    New aliases are also applied to older results. Cases with no such phase are left out.
    """
    before, aliases = {case.name: case for case in base.cases} if base else {}, head.policy.aliases
    named = {parse_path(alias.old)[-1] for alias in aliases}
    aliases_are_new = aliases and not (base and base.policy.aliases == aliases)
    found = {}
    for case in (case for case in head.cases if case.runs):
        moves = _moves(before[case.name], case, aliases) if case.name in before else {}
        if aliases_are_new:
            # They may be about a rename of long ago. Across that distance a likeness proves
            # little, so only what they name is taken.
            for older in loader.cases(_one_of_each_layout(db, row, case), case.name):
                distant = _moves(older, case, aliases).items()
                moves |= {old: new for old, new in distant if named.intersection(old)}
        if moves:
            found[case.name] = moves
    return found


def record(db: Session, row: StoredResult, found: ByCase) -> None:
    """Store the renames of the cases that the result has summaries of, skipping known ones."""
    cases = select(TrackedCase.name, TrackedCase.id).join(Summary).filter_by(result_id=row.id)
    renames = [
        {
            "case_id": case_id,
            "new_key": key_of(new),
            "old_key": key_of(old),
            "old_name": words.clip(words.path(old), 500),
        }
        for name, case_id in (db.execute(cases) if found else ())
        for old, new in found.get(name, {}).items()
    ]
    if renames:
        db.execute(insert(db, Rename).on_conflict_do_nothing(), renames)


def _moves(old: Case, new: Case, aliases: Sequence[Alias]) -> Moves:
    present = set(new.phases.paths)
    if present.issuperset(old.phases.paths):
        return {}
    mapped = new_paths(old, new, aliases)
    return {was: now for was, now in mapped.items() if was != now and now in present}


def _one_of_each_layout(db: Session, row: StoredResult, case: Case) -> Sequence[int]:
    latest = func.max(Summary.result_id)
    results = (
        select(latest)
        .join(TrackedCase)
        .filter_by(project_id=row.project_id, testbed_key=row.testbed_key, name=case.name)
        .group_by(Summary.layout_id)
    )
    return db.scalars(results.order_by(latest.desc()).limit(_LAYOUTS_FOR_ALIASES)).all()
