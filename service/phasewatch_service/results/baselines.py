"""What a result is compared with: for each case, the nearest ancestor measured on its testbed."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from phasewatch.comparison.compare import HISTORY_RESULTS
from phasewatch.comparison.outcome import Baseline
from phasewatch.model.case import Case
from phasewatch.model.policy import case_renames
from phasewatch.model.result import Result
from phasewatch.model.upload import UploadContext
from phasewatch_service.history import ancestry
from phasewatch_service.history.tables import Summary, TrackedCase
from phasewatch_service.results import spikes, stacking
from phasewatch_service.results.loading import ResultLoader, commit_of, context_of, testbed_key
from phasewatch_service.results.pooling import MOST_POOLED, pooled
from phasewatch_service.results.siblings import Siblings
from phasewatch_service.storage.tables import Project, StoredResult

_RUNS_OF_HISTORY = 5
_FIRST_LOOK = 2 * HISTORY_RESULTS  # ancestors; most cases need no more
_AWAITED_WITHOUT_BASELINE = 50


@dataclass(frozen=True)
class _Measured:
    """A case at one ancestor."""

    distance: int
    result_ids: list[int]  # oldest first
    dirty: bool = False
    stacked: stacking.Below | None = None


@dataclass(frozen=True)
class Baselines:
    """What an upload is compared with. `base` is None if no case has a measured ancestor.

    `history` holds the results before the baseline, oldest first.
    """

    base: Result | None  # each case from its own nearest commit
    history: list[Result]
    chosen: dict[str, Baseline]  # by case
    awaited: list[str]  # news of these commits could change the choice


def find(
    db: Session,
    loader: ResultLoader,
    project: Project,
    context: UploadContext,
    head: Result,
    own_id: int = 0,
    with_history: bool = True,
    others: Container[str] = (),
) -> Baselines:
    """For each case of `head`, the nearest ancestor measured on its testbed, and those before it.

    The result `own_id` is never chosen. `others` are the upload's cases that are compared apart
    from those of `head`, and so do not count as removed.
    """
    testbed = testbed_key(head.testbed)
    line, below = stacking.lineage(db, project, context, testbed)
    siblings = Siblings(db, context)
    measured = _measured(db, loader, siblings, project, testbed, head.cases, line, own_id)
    for case in head.cases:
        if below and (ids := siblings.without(below.holding(loader, case))):
            measured[case.name].insert(0, _Measured(below.distance, ids, stacked=below))
    nearest = {name: found[0] for name, found in measured.items() if found}
    orphaned = any(case.runs and case.name not in nearest for case in head.cases)
    reach = _AWAITED_WITHOUT_BASELINE if orphaned else 1
    awaited = line[: max([reach, *(found.distance + 1 for found in nearest.values())])]
    if not nearest:
        return Baselines(None, [], {}, awaited)

    cases = [
        pooled(jobs, like=case)
        for case in head.cases
        if case.name in nearest
        and (jobs := loader.cases(nearest[case.name].result_ids, case.name, needed=True))
    ]
    first = min(nearest.values(), key=lambda found: found.distance)
    commit = commit_of(db.get_one(StoredResult, first.result_ids[-1]), first.dirty)
    latest = loader.open(first.result_ids[-1])
    cases += [c for c in latest.cases if c.name not in measured and c.name not in others]  # gone
    base = latest.model_copy(update={"cases": cases, "commit": commit})
    # On a branch, the search for steps sees through a spike.
    single = {name: each.result_ids[0] for name, each in nearest.items() if not each.result_ids[1:]}
    slow = set() if context.is_history else spikes.among(db, single)
    chosen = {name: _described(found, line, name in slow) for name, found in nearest.items()}
    return Baselines(
        base, _history(loader, base, measured) if with_history else [], chosen, awaited
    )


def history_of(
    db: Session, loader: ResultLoader, project: Project, row: StoredResult, base: Result
) -> list[Result]:
    """The results before a baseline that someone has chosen, `row`, oldest first."""
    line = [row.commit_sha, *ancestry.ancestors(db, project.id, row.commit_sha)]
    earlier = list(dict.fromkeys(line))[1:]
    siblings = Siblings(db, context_of(row))
    found = _measured(db, loader, siblings, project, row.testbed_key, base.cases, earlier)
    itself = _Measured(0, [])
    return _history(loader, base, {name: [itself, *before] for name, before in found.items()})


def _measured(
    db: Session,
    loader: ResultLoader,
    siblings: Siblings,
    project: Project,
    testbed: str,
    cases: Sequence[Case],
    line: Sequence[str],
    own_id: int = 0,
) -> dict[str, list[_Measured]]:
    """For each case, nearest first. Another rank count serves only to say why none compares."""
    renames = case_renames(loader.aliases(project.id))
    tracked, renamed = defaultdict(list), defaultdict(list)
    for row in db.scalars(
        select(TrackedCase).filter_by(project_id=project.id, testbed_key=testbed)
    ):
        tracked[row.name].append(row)
        renamed[renames.get(row.name)].append(row)
    ids = {
        case.name: min(rows, key=lambda row: row.ranks != case.ranks).id
        for case in cases
        if (rows := tracked[case.name] + renamed[case.name])
    }
    distance = {sha: number for number, sha in enumerate(line)}
    jobs: dict[int, dict[int, list[tuple[int, bool]]]] = {
        i: defaultdict(list) for i in ids.values()
    }
    for stretch in (line[:_FIRST_LOOK], line[_FIRST_LOOK:]):
        lacking = [case_id for case_id, found in jobs.items() if len(found) <= HISTORY_RESULTS]
        if lacking and stretch:
            held = select(Summary.case_id, Summary.commit_sha, Summary.result_id, Summary.dirty)
            held = held.where(Summary.case_id.in_(lacking), Summary.commit_sha.in_(stretch))
            held = held.where(~Summary.excluded, Summary.result_id != own_id)
            for case_id, sha, result_id, dirty in db.execute(held.order_by(Summary.result_id)):
                jobs[case_id][distance[sha]].append((result_id, dirty))
    found = {name: _of_own_job(siblings, jobs[case_id]) for name, case_id in ids.items()}
    return {
        case.name: [_at(*each) for each in found.get(case.name, [])[: HISTORY_RESULTS + 1]]
        for case in cases
    }


def _of_own_job(
    siblings: Siblings, by_distance: Mapping[int, list[tuple[int, bool]]]
) -> list[tuple[int, list[tuple[int, bool]]]]:
    """Nearest first, without the results of sibling jobs, or the commits that have no others."""
    ids = [result_id for jobs in by_distance.values() for result_id, _ in jobs]
    own = set(siblings.without(ids) if len(ids) > len(by_distance) else ids)
    return [
        (distance, kept)
        for distance, jobs in sorted(by_distance.items())
        if (kept := [job for job in jobs if job[0] in own])
    ]


def _at(distance: int, jobs: list[tuple[int, bool]]) -> _Measured:
    """Uncommitted changes are other code, and serve only where the commit has nothing better."""
    if clean := [result_id for result_id, dirty in jobs if not dirty]:
        return _Measured(distance, clean[-MOST_POOLED:])
    return _Measured(distance, [jobs[-1][0]], dirty=True)


def _history(
    loader: ResultLoader, base: Result, measured: dict[str, list[_Measured]]
) -> list[Result]:
    """Oldest first: the latest job of each earlier commit, as far as the loader allows."""
    history = list[Result]()
    for age in range(1, HISTORY_RESULTS + 1):
        cases = [
            case.model_copy(update={"runs": case.runs[:_RUNS_OF_HISTORY]})
            for name, found in measured.items()
            if age < len(found)
            for case in loader.cases(found[age].result_ids[-1:], name)
        ]
        history += [base.model_copy(update={"cases": cases})] if cases else []
    return history[::-1]


def _described(found: _Measured, line: list[str], is_spike: bool) -> Baseline:
    pull = found.stacked
    return Baseline(
        commit=(pull and pull.merged_as) or line[found.distance],
        wanted=line[0],
        between=line[: found.distance],
        pr=pull.pr if pull else None,
        is_spike=is_spike,
    )
