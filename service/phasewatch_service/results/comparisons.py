"""Stored comparisons and the links that open them, and comparisons on request."""

from collections.abc import Mapping, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.comparison.outcome import Comparison
from phasewatch.errors import PhasewatchError
from phasewatch.model.result import Result, Testbed
from phasewatch.reports.markdown import Section
from phasewatch.verdicts import compare
from phasewatch_service.results import baselines
from phasewatch_service.results.shelf import MOST_POOLED, Shelf, commit_of, is_dirty, pooled
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult

_SHORTEST_PREFIX = 7


def section(db: Session, project: Project, result_id: int, public_url: str) -> Section:
    stored = db.get_one(StoredComparison, result_id)
    key = "" if project.public else f"?key={stored.link_key}"
    link = f"{public_url}/p/{project.name}/comparisons/{result_id}{key}"
    return Section(unpack(Comparison, stored.content), link)


def latest_sections(
    db: Session, project: Project, result_ids: Sequence[int], public_url: str
) -> list[Section]:
    """For uploads of one commit: the last word on each case on each testbed."""
    whole = {each: section(db, project, each, public_url) for each in result_ids}
    standing = last_words({each: found.comparison for each, found in whole.items()})
    return [Section(comparison, whole[each].link) for each, comparison in standing.items()]


def last_words(by_result: Mapping[int, Comparison]) -> dict[int, Comparison]:
    """Uploads of one commit, oldest first, each without the cases that a later one overrules."""
    standing, said = {}, set[tuple[Testbed, str]]()
    for result_id in sorted(by_result, reverse=True):
        whole = by_result[result_id]
        if names := {c.name for c in whole.cases if (whole.testbed, c.name) not in said}:
            said |= {(whole.testbed, name) for name in names}
            standing[result_id] = whole.only(names)
    return dict(reversed(standing.items()))


def between(
    db: Session,
    project: Project,
    base: str,
    head: str,
    testbed: str | None = None,
    base_testbed: str | None = None,
) -> Comparison:
    """Any two commits. Naming a testbed for the base asks to compare unlike ones."""
    bases, heads = _of_commit(db, project, base), _of_commit(db, project, head)
    testbed = testbed or _only_testbed(heads, heads if base_testbed else bases)
    shelf = Shelf(db)
    after = _side(shelf, _on(heads, testbed))
    before = _side(shelf, rows := _on(bases, base_testbed or testbed), like=after)
    history = baselines.history_of(db, shelf, project, rows[-1], before)
    db.commit()
    return compare(before, after, history, compare_unlike=base_testbed not in (None, testbed))


def _of_commit(db: Session, project: Project, commit: str) -> list[StoredResult]:
    own = select(StoredResult).filter_by(project_id=project.id).order_by(StoredResult.id)
    matches = [StoredResult.commit_sha == commit, StoredResult.head_sha == commit]
    if len(commit) >= _SHORTEST_PREFIX:
        matches += [StoredResult.commit_sha.startswith(commit, autoescape=True)]
    for match in matches:
        if rows := list(db.scalars(own.where(match))):
            if match is matches[-1] and len({row.commit_sha for row in rows}) > 1:
                raise PhasewatchError(f"Several commits start with {commit}. Give more of it.")
            return rows
    raise PhasewatchError(f"The commit {commit} has no result. Upload one, or choose another.")


def _only_testbed(heads: Sequence[StoredResult], bases: Sequence[StoredResult]) -> str:
    shared = {row.testbed_key for row in bases}
    names = {row.testbed_key: row.testbed_name for row in heads if row.testbed_key in shared}
    if len(names) == 1:
        return next(iter(names))
    choices = ", ".join(f"{key} ({name})" for key, name in names.items())
    raise PhasewatchError(
        f"Choose a testbed: {choices}."
        if names
        else "The commits were measured on different testbeds. Name one for each."
    )


def _on(rows: Sequence[StoredResult], testbed: str) -> list[StoredResult]:
    """The most trusted kind of upload that the commit has there."""
    if not (there := [row for row in rows if row.testbed_key == testbed]):
        raise PhasewatchError(
            f"The commit {words.commit(rows[0].commit_sha)} has no result on that testbed."
        )

    def kind(row: StoredResult) -> tuple[bool, bool, bool]:
        return row.excluded is not None, row.trial, row.pr is not None

    best = min(reversed(there), key=kind)
    return [r for r in there if (kind(r), r.commit_sha) == (kind(best), best.commit_sha)]


def _side(shelf: Shelf, rows: Sequence[StoredResult], like: Result | None = None) -> Result:
    rows, others = rows[-MOST_POOLED:], {case.name: case for case in like.cases} if like else {}
    clean = [row.id for row in rows if not is_dirty(shelf.open(row.id), row.commit_sha)]
    ids = clean or [rows[-1].id]
    names = dict.fromkeys(case.name for each in ids for case in shelf.open(each).cases)
    cases = [pooled(shelf.cases(ids, name), others.get(name)) for name in names]
    commit = commit_of(rows[-1], dirty=not clean)
    return shelf.open(ids[-1]).model_copy(update={"cases": cases, "commit": commit})
