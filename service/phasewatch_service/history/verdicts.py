"""What the comparison of a branch's commit said of each case, kept so that none need be opened."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.comparison.outcome import CaseComparison, Change, Comparison, Finding, Kind, Verdict
from phasewatch.history.model import Origin
from phasewatch.model.base import Model, PhasePath
from phasewatch.model.result import Result
from phasewatch.reports import functions
from phasewatch_service.history import ci_jobs
from phasewatch_service.history.tables import CaseVerdict
from phasewatch_service.storage.tables import StoredResult

_LONGEST_TEXT = 500


class Moves(Model):
    """The findings that bear on steps."""

    baseline: str | None
    slowdowns: list[Origin]
    shifts: list[PhasePath]  # phases whose cost went elsewhere, or came from elsewhere
    total_before_ns: float | None
    total_after_ns: float | None


def store(db: Session, row: StoredResult, result: Result, comparison: Comparison) -> None:
    """Replace the result's stored verdicts with one for each case compared. Does not commit."""
    findings = defaultdict(list)
    for finding in comparison.findings:
        findings[finding.case].append(finding)
    ranks = {case.name: case.ranks for case in result.cases}
    of_result = {
        "result_id": row.id,
        "project_id": row.project_id,
        "testbed_key": row.testbed_key,
        "commit_sha": row.commit_sha,
        "excluded": row.excluded is not None,
    }
    verdicts = [
        of_result
        | {
            "name": case.name,
            "suite": case.suite,
            "ranks": ranks.get(case.name, case.ranks),
            "verdict": case.verdict.value,
            "reason": words.clip(case.reason, _LONGEST_TEXT),
            "change": _change(case.total),
            "moves": _moves(case, findings[case.name]),
        }
        for case in comparison.cases
    ]
    db.execute(delete(CaseVerdict).filter_by(result_id=row.id))
    db.execute(insert(CaseVerdict), verdicts)


def moves_of(db: Session, name: str, commits: Sequence[Sequence[int]]) -> list[Moves | None]:
    """For each commit, given as its results' ids, the `Moves` of the case `name`, if it has any.

    They are those of its last verdict, but one that could not tell overrules none, and no job
    overrules its sibling's slowdown.
    """
    rows = select(CaseVerdict.result_id, CaseVerdict.verdict, CaseVerdict.moves).where(
        CaseVerdict.result_id.in_([each for ids in commits for each in ids]),
        CaseVerdict.name == name,
    )
    said = {row.result_id: row for row in db.execute(rows)}
    contested = (ids for ids in commits if ids[1:] and any(said[i].moves for i in ids if i in said))
    jobs = ci_jobs.of_results(db, [each for ids in contested for each in ids])

    def last_word(ids: Iterable[int]) -> Moves | None:
        own = (said[each] for each in sorted(ids, reverse=True) if each in said)
        last = min(own, key=lambda row: row.verdict == Verdict.INCONCLUSIVE, default=None)
        return Moves.model_validate_json(last.moves) if last and last.moves else None

    def standing(ids: Sequence[int]) -> Moves | None:
        own = {each: jobs[each] for each in ids if each in jobs}
        names = sorted(set[str]().union(*ci_jobs.siblings(own.values())))
        apart = (last_word(each for each in own if own[each].name == name) for name in names)
        return next((moves for moves in apart if moves and moves.slowdowns), last_word(ids))

    return list(map(standing, commits))


def _change(total: Change) -> float | None:
    """Sides that were not compared still have their medians."""
    if total.change is None and total.base_ns and total.head_ns:
        return total.head_ns / total.base_ns - 1
    return total.change


def _moves(case: CaseComparison, findings: Sequence[Finding]) -> str | None:
    slower = [f for f in findings if f.kind == Kind.REGRESSION and case.verdict.fails]
    moved = [f for f in findings if f.kind in (Kind.SHIFT, Kind.REMOVED)]
    if not slower and not moved:
        return None
    others = [path for finding in moved for fact in finding.facts for path in fact.paths]
    return Moves(
        baseline=case.baseline and case.baseline.commit,
        slowdowns=list(map(_origin, slower)),
        shifts=[finding.path for finding in moved] + others,
        total_before_ns=case.total.base_ns,
        total_after_ns=case.total.head_ns,
    ).model_dump_json()


def _origin(finding: Finding) -> Origin:
    said = [finding.detail.rstrip("."), *list(functions.sentences(finding))[:1]]
    return Origin(
        path=finding.path,
        part=finding.part,
        before_ns=0 if finding.metric else finding.base_ns or 0,
        after_ns=0 if finding.metric else finding.head_ns or 0,
        change=abs(finding.change or 0) or 1,
        relative_to=finding.relative_to,
        cause=None if finding.cause_is_unknown else finding.cause,
        detail=words.clip(". ".join(filter(None, said)).rstrip("."), _LONGEST_TEXT),
        metric=finding.metric,
    )
