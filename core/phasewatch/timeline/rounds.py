"""A trace of a benchmark harness: a case for each benchmark, from its timed rounds alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from phasewatch import marks
from phasewatch.arrays import Ints
from phasewatch.model.case import Case, Failure
from phasewatch.model.iterations import per_iteration
from phasewatch.model.policy import NameRules
from phasewatch.timeline import groups
from phasewatch.timeline.events import ApiCalls, GpuWork, Intervals, Ranges, Timeline
from phasewatch.timeline.names import named
from phasewatch.timeline.process import summarise

_FAILURE = Failure(kind="exit", message="The test failed. Run it without phasewatch to see why.")


def _marks(timeline: Timeline) -> dict[int, tuple[str, str]]:
    """By name: the mark's first word, and its case."""
    split = {
        number: name.name.partition(" ")[::2]
        for number, name in enumerate(timeline.range_names)
        if name.domain == marks.DOMAIN
    }
    return {
        number: (word, case)
        for number, (word, case) in split.items()
        if word == marks.ROUND or (case and (word == marks.FAILED or word.isdecimal()))
    }


def has_rounds(timeline: Timeline) -> bool:
    own = list(_marks(timeline))
    return bool(own) and bool(np.isin(timeline.ranges.name, own).any())


def cases_of_rounds(timeline: Timeline, rules: NameRules) -> Iterator[Case]:
    said, is_mark = _marks(timeline), np.isin(timeline.ranges.name, list(_marks(timeline)))
    marked = timeline.ranges.take(is_mark)
    marked = marked.take(np.argsort(marked.start, kind="stable"))
    in_order = [said[name] for name in dict.fromkeys(marked.name.tolist())]
    names = list(dict.fromkeys(case for _, case in in_order if case))
    failed = {case for word, case in in_order if word == marks.FAILED}

    case_of, iterations_of = np.full((2, len(timeline.range_names)), -1)
    for name, (word, case) in said.items():
        if word.isdecimal() and case in names:
            case_of[name], iterations_of[name] = names.index(case), int(word)
    is_round = np.isin(
        marked.name, [name for name, (word, _) in said.items() if word == marks.ROUND]
    )
    counted = np.flatnonzero(is_round[:-1] & (case_of[marked.name[1:]] >= 0))
    rounds, following = marked.take(counted), marked.name[counted + 1]
    owner = case_of[following]
    iterations = groups.sums(owner, iterations_of[following], len(names))
    totals = groups.sums(owner, rounds.duration, len(names))

    def case_at(events: Intervals) -> Ints:
        """The GPU is idle at both ends of a round, so its work lies inside like all else."""
        at = np.searchsorted(rounds.start, events.start, side="right") - 1
        inside = (at >= 0) & (events.end <= np.append(rounds.end, 0)[at])
        return np.where(inside, np.append(owner, -1)[at], -1)

    own_ranges = timeline.ranges.take(~is_mark)
    ranges = own_ranges.split(case_at(own_ranges))
    calls = timeline.calls.split(case_at(timeline.calls))
    work = timeline.work.split(case_at(timeline.work))
    for number, case in enumerate(names):
        if case in failed:
            yield Case(name=case, failure=_FAILURE)
        elif iterations[number]:
            own = replace(
                timeline,
                ranges=ranges.get(number, Ranges.none()),
                calls=calls.get(number, ApiCalls.none()),
                work=work.get(number, GpuWork.none()),
            )
            measured = summarise(named(own, rules), case)
            yield per_iteration(measured, int(iterations[number]), int(totals[number]))
