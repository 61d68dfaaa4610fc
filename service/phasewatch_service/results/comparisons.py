"""Stored comparisons and the links that open them, and comparisons on request."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import zip_longest

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Comparison, Verdict
from phasewatch.errors import PhasewatchError
from phasewatch.model.result import Result, Testbed
from phasewatch.reports.markdown import Section
from phasewatch.verdicts import compare
from phasewatch_service.errors import ChooseTestbed
from phasewatch_service.results import admission, baselines, batches, catalogue
from phasewatch_service.results.batches import Batch
from phasewatch_service.results.loading import ResultLoader, commit_of
from phasewatch_service.results.pooling import MOST_POOLED, fitted, pooled
from phasewatch_service.storage.packing import unpack
from phasewatch_service.storage.tables import Project, StoredComparison, StoredResult


def section(db: Session, project: Project, result_id: int, public_url: str) -> Section:
    """A result's stored comparison, with the link to its page.

    The link has the key even in a public project, so that it outlasts going private.
    """
    stored = db.get_one(StoredComparison, result_id)
    link = f"{public_url}/p/{project.name}/comparisons/{result_id}?key={stored.link_key}"
    return Section(unpack(Comparison, stored.content), link)


def latest_sections(
    db: Session, project: Project, result_ids: Sequence[int], public_url: str
) -> list[Section]:
    """The comparisons of one commit's uploads, oldest first, cut down as by `last_words`."""
    whole = {each: section(db, project, each, public_url) for each in result_ids}
    reasons = select(StoredResult.id, StoredResult.excluded).where(StoredResult.id.in_(result_ids))
    excluded = {result_id: reason for result_id, reason in db.execute(reasons) if reason}
    standing = last_words({each: found.comparison for each, found in whole.items()}, excluded)
    return [Section(comparison, whole[each].link) for each, comparison in standing.items()]


def last_words(
    by_result: Mapping[int, Comparison], excluded: Mapping[int, str]
) -> dict[int, Comparison]:
    """Uploads of one commit, oldest first, each without the cases that a later one overrules.

    Those that are `excluded`, with a reason, overrule none. They neither blame nor clear.
    """
    standing: dict[int, Comparison] = {}
    said = defaultdict[tuple[Testbed, str], list[CaseComparison]](list)
    for result_id in sorted(by_result, key=lambda each: (each in excluded, -each)):
        whole = by_result[result_id]
        names = set()
        for case in whole.cases:
            later = said[whole.testbed, case.name]
            if not any(_repeats(each, case) for each in later):
                names.add(case.name)
                later.append(case)
        if names:
            rest, reason = whole.only(names), excluded.get(result_id)
            standing[result_id] = _set_aside(rest, reason) if reason else rest
    return dict(sorted(standing.items()))


def _repeats(later: CaseComparison, earlier: CaseComparison) -> bool:
    """Whether it is the same measurement, and not one with another compiler or input."""
    # A failure that gives one rank may not have known their number.
    is_unknown = earlier.verdict == Verdict.FAILED and earlier.ranks == 1
    differs = any(later.setting.get(key, value) != value for key, value in earlier.setting.items())
    return (is_unknown or later.ranks == earlier.ranks) and not differs


def _set_aside(comparison: Comparison, reason: str) -> Comparison:
    said = f"This result was excluded ({reason}). Run its job again."
    cases = [
        CaseComparison(name=c.name, ranks=c.ranks, verdict=Verdict.NOT_COMPARABLE, reason=said)
        for c in comparison.cases
    ]
    update = {"verdict": Verdict.NOT_COMPARABLE, "cases": cases, "findings": []}
    return comparison.model_copy(update=update)


def between(
    db: Session,
    project: Project,
    base: str,
    head: str,
    testbed: str | None = None,
    base_testbed: str | None = None,
) -> Comparison:
    """Compare the stored results of any two commits. Nothing is stored, but `db` is committed.

    `base_testbed` asks to compare across testbeds. Raises `ChooseTestbed` if several fit, and
    `PhasewatchError` if a commit has no result there or too many to compare.
    """
    bases, heads = _of_commit(db, project, base), _of_commit(db, project, head)
    testbed = testbed or _only_testbed(heads, heads if base_testbed else bases)
    heads, bases = _on(heads, testbed), _on(bases, base_testbed or testbed)
    unlike, listing = base_testbed not in (None, testbed), ResultLoader(db)
    weights = {
        name: w for each in _ids(listing, heads) for name, w in listing.weights(each).items()
    }
    if sum(weights.values()) > admission.MOST_BYTES and len(heads) > 1:
        raise PhasewatchError(
            f"The commit {words.commit(head)} has too many cases to compare at once. Open the "
            "comparison of each of its results."
        )

    def of_batch(batch: Batch) -> list[Comparison]:
        loader, parts = ResultLoader(db, wanted=batch.names), []
        loader.allow(batch.allowance)
        for after in _sides(loader, heads, batch.names):
            [before] = _sides(loader, bases, batch.names, like=after)
            history = baselines.history_of(db, loader, project, bases[-1], before)
            db.commit()
            shares = dict.fromkeys(batch.names, batch.share)
            sides = fitted(before, after, batch.share)
            parts.append(compare(*sides, history, compare_unlike=unlike, budget_shares=shares))
        return _named_apart(parts)

    whole = batches.joined([part for batch in batches.of(weights) for part in of_batch(batch)])
    # Machines often run different suites. A case that only one runs says nothing about the two.
    shared = [case.verdict for case in whole.cases if case.verdict != Verdict.NO_BASELINE]
    if unlike and shared:
        return whole.model_copy(update={"verdict": Verdict.worst(shared)})
    return whole


def _named_apart(parts: list[Comparison]) -> list[Comparison]:
    """A case that ran at several rank counts is named with each."""
    repeated = {case.name for part in parts[1:] for case in part.cases}

    def renamed(part: Comparison) -> Comparison:
        names = {c.name: words.at_ranks(c.name, c.ranks) for c in part.cases if c.name in repeated}
        cases = [c.model_copy(update={"name": names.get(c.name, c.name)}) for c in part.cases]
        findings = [f.model_copy(update={"case": names.get(f.case, f.case)}) for f in part.findings]
        return part.model_copy(update={"cases": cases, "findings": findings})

    return list(map(renamed, parts)) if repeated else parts


def _of_commit(db: Session, project: Project, commit: str) -> list[StoredResult]:
    own = select(StoredResult).filter_by(project_id=project.id).order_by(StoredResult.id)
    found = (
        db.scalars(own.filter_by(commit_sha=commit)).all()
        or db.scalars(own.filter_by(head_sha=commit)).all()
        or db.scalars(own.filter_by(commit_sha=catalogue.full_sha(db, project, commit))).all()
    )
    if not found:
        raise PhasewatchError(f"The commit {commit} has no result. Upload one, or choose another.")
    return list(found)


def _only_testbed(heads: Sequence[StoredResult], bases: Sequence[StoredResult]) -> str:
    shared = {row.testbed_key for row in bases}
    names = {row.testbed_key: row.testbed_name for row in heads if row.testbed_key in shared}
    if len(names) == 1:
        return next(iter(names))
    if names:
        raise ChooseTestbed(names)
    raise PhasewatchError("The commits were measured on different testbeds. Name one for each.")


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


def _ids(loader: ResultLoader, rows: Sequence[StoredResult]) -> list[int]:
    """Uncommitted changes are other code, and serve only where there is nothing better."""
    return [row.id for row in rows[-MOST_POOLED:] if not loader.is_dirty(row.id)] or [rows[-1].id]


def _sides(
    loader: ResultLoader,
    rows: Sequence[StoredResult],
    names: Container[str],
    like: Result | None = None,
) -> list[Result]:
    """These cases of a commit. The first result has each; the others, further rank counts.

    With `like`, there is one result, whose cases were measured as like those of `like` as can be.
    """
    ids, others = _ids(loader, rows), {case.name: case for case in like.cases} if like else {}
    columns = []
    for name in dict.fromkeys(
        name for each in ids for name in loader.weights(each) if name in names
    ):
        attempts = loader.cases(ids, name, needed=True)
        counts = sorted({case.ranks for case in attempts if case.runs})
        if len(counts) > 1 and not like:
            columns.append([pooled([c for c in attempts if c.ranks == n]) for n in counts])
        elif attempts:
            columns.append([pooled(attempts, others.get(name))])
        elif not like:
            raise PhasewatchError("The commit has too many large results to compare at once.")
    newest, commit = loader.open(ids[-1]), commit_of(rows[-1], loader.is_dirty(ids[-1]))
    return [
        newest.model_copy(update={"cases": list(filter(None, cases)), "commit": commit})
        for cases in list(zip_longest(*columns)) or [()]
    ]
