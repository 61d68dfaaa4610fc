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
    """Whether the process recorded any of the marks of a benchmark harness (see `marks`)."""
    own = list(_marks(timeline))
    return bool(own) and bool(np.isin(timeline.ranges.name, own).any())


class Rounds:
    """The timed rounds of one process, and the case of each."""

    def __init__(self, timeline: Timeline) -> None:
        said, self._timeline = _marks(timeline), timeline
        self._is_mark = np.isin(timeline.ranges.name, list(said))
        marked = timeline.ranges.take(self._is_mark)
        marked = marked.take(np.argsort(marked.start, kind="stable"))
        in_order = [said[name] for name in dict.fromkeys(marked.name.tolist())]
        self.cases = list(dict.fromkeys(case for _, case in in_order if case))
        self.failed = {case for word, case in in_order if word == marks.FAILED}

        case_of, iterations_of = np.full((2, len(timeline.range_names)), -1)
        for name, (word, case) in said.items():
            if word.isdecimal() and case in self.cases:
                case_of[name], iterations_of[name] = self.cases.index(case), int(word)
        rounds = [name for name, (word, _) in said.items() if word == marks.ROUND]
        counted = np.flatnonzero(
            np.isin(marked.name, rounds)[:-1] & (case_of[marked.name[1:]] >= 0)
        )
        self._rounds, following = marked.take(counted), marked.name[counted + 1]
        self._owner = case_of[following]
        self.iterations = groups.sums(self._owner, iterations_of[following], len(self.cases))
        self.totals = groups.sums(self._owner, self._rounds.duration, len(self.cases))

    def case_at(self, events: Intervals) -> Ints:
        """For each event, the index in `cases` of the timed round that holds it whole, or -1.

        The GPU is idle at both ends of a round, so its work lies inside like all else.
        """
        at = np.searchsorted(self._rounds.start, events.start, side="right") - 1
        inside = (at >= 0) & (events.end <= np.append(self._rounds.end, 0)[at])
        return np.where(inside, np.append(self._owner, -1)[at], -1)

    def timelines(self) -> dict[int, Timeline]:
        """For each case that has rounds, the events inside them."""
        whole = self._timeline
        own = whole.ranges.take(~self._is_mark)
        ranges, calls = own.split(self.case_at(own)), whole.calls.split(self.case_at(whole.calls))
        work = whole.work.split(self.case_at(whole.work))
        return {
            number: replace(
                whole,
                ranges=ranges.get(number, Ranges.none()),
                calls=calls.get(number, ApiCalls.none()),
                work=work.get(number, GpuWork.none()),
            )
            for number in np.flatnonzero(self.iterations).tolist()
        }


def cases_of_rounds(timeline: Timeline, rules: NameRules) -> Iterator[Case]:
    """A case for each benchmark in order of first mark, with one run of figures per iteration.

    One that was marked as failed is a failure. Any other with no timed round is left out.
    """
    rounds = Rounds(timeline)
    timelines = rounds.timelines()
    for number, case in enumerate(rounds.cases):
        if case in rounds.failed:
            yield Case(name=case, failure=_FAILURE)
        elif number in timelines:
            measured = summarise(named(timelines[number], rules), case)
            yield per_iteration(
                measured, int(rounds.iterations[number]), int(rounds.totals[number])
            )
