"""Simulated programs on a steady machine, changed in several ways at once.

A program is a list of pieces of work, each under a path of ranges. A refactoring changes only
the paths, so the right answer is known by construction. Run as a module, it scores 1,000
programs that the tests do not use.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import phasewatch
from tests.support.cuda import MS, US, Trace

STEPS = 12


@dataclass(frozen=True)
class Piece:
    path: tuple  # () is unmarked
    ns: float
    kernel: str = ""  # or else it is host work
    waits: bool = False  # for the GPU, afterwards
    once: bool = False  # before the loop
    slowed: bool = False
    last: bool = False  # after the loop


def drawn(rng):
    """Four to eight phases, on the host, on a GPU that is waited for at once, or at the end."""
    style = rng.choice(["host", "waiting", "queued"])
    top = ("step",) * (rng.random() < 0.6)
    pieces = [Piece((), rng.uniform(1, 80) * MS, once=True), Piece((), rng.uniform(50, 900) * US)]
    for n in range(rng.randint(4, 8)):
        path = (*top, *[f"group {n // 2}"] * (n // 2 % 2), f"phase {n}")
        ns = rng.uniform(0.5, 4) * MS
        if style == "host" or (style == "waiting" and rng.random() < 0.3):
            pieces.append(Piece(path, ns))
        else:
            pieces += [Piece(path, ns / 20), Piece(path, ns, f"kernel_{n}", style == "waiting")]
    finish = Piece((*top, "finish"), 50 * US, waits=style != "host")
    return [*pieces, finish, Piece((), rng.uniform(1, 40) * MS, last=True)]


class Edit:
    """Each method makes one change of `pieces`, mostly to a phase that no other has touched."""

    def __init__(self, pieces, rng):
        self.pieces, self._rng, self._numbers = list(pieces), rng, count()
        self._free = list(dict.fromkeys(p.path for p in pieces[2:-2]))
        rng.shuffle(self._free)
        self.gained = self.slowed = 0
        self.is_new = self.replaced = False

    def _take(self):
        """A phase's path, and the place of its heaviest piece."""
        path = self._free.pop() if self._free else self._rng.choice(self.pieces[2:-2]).path
        own = [k for k in range(1, len(self.pieces) - 1) if self.pieces[k].path == path]
        return path, max(own, key=lambda k: self.pieces[k].ns)

    def _name(self):
        return f"new {next(self._numbers)}"

    def _scale(self, k, factor, **marks):
        self.pieces[k] = replace(self.pieces[k], ns=self.pieces[k].ns * factor, **marks)

    def _repath(self, old, new):
        self.pieces = [
            replace(p, path=new + p.path[len(old) :]) if old and p.path[: len(old)] == old else p
            for p in self.pieces
        ]
        self._free = [path for path in self._free if path[: len(old)] != old]

    def slower(self):
        path, k = self._take()
        more = self._rng.uniform(0.16, 0.8)
        self.slowed = self.pieces[k].ns * more
        self._scale(k, 1 + more, slowed=True)
        if self._rng.random() < 0.3:  # a refactoring may touch the same phase
            self._free.append(path)

    def gap(self):
        self.slowed = self._rng.uniform(0.05, 0.4) * sum(p.ns for p in self.pieces[1:-1])
        self._scale(1, 1 + self.slowed / self.pieces[1].ns, slowed=True)

    def added(self):
        path, k = self._take()
        self.slowed = self._rng.uniform(0.05, 0.3) * sum(p.ns for p in self.pieces[1:-1])
        new = replace(self.pieces[k], path=(*path[:-1], self._name()), ns=self.slowed, slowed=True)
        self.is_new = True
        self.pieces.insert(k + 1, replace(new, kernel=new.kernel and "another_kernel"))

    def gain(self):
        _, k = self._take()
        if not self.pieces[k].slowed:
            less = self._rng.uniform(0.15, 0.7)
            self.gained += self.pieces[k].ns * less
            self._scale(k, 1 - less)

    def remove(self):
        path, _ = self._take()
        gone = [piece for piece in self.pieces if piece.path == path]
        if not any(piece.slowed for piece in gone):
            self.gained += max(piece.ns for piece in gone)
            self.replaced = self.is_new
            self.pieces = [piece for piece in self.pieces if piece.path != path]

    def start_sooner(self):
        """Start-up that no range covers gets shorter, by as much as the loop lost if it can."""
        self._scale(0, max(1 - self.slowed * STEPS / self.pieces[0].ns, 0.1))

    def merge(self):
        path, k = self._take()
        into = self.pieces[k + 1].path
        if into[:-1] == path[:-1]:
            self._free = [free for free in self._free if free != into]
            self._repath(path, into)

    def rename(self):
        path, _ = self._take()
        self._repath(path, (*path[:-1], self._name()))

    def wrap(self):
        path, _ = self._take()
        self._repath(path, (*path[:-1], self._name(), *path[-1:]))

    def unmark(self):
        path, _ = self._take()
        self._repath(path, path[:-1])

    def _cut(self, k, first, second):
        piece, share = self.pieces[k], self._rng.uniform(0.25, 0.75)
        self.pieces[k : k + 1] = [
            replace(piece, path=first, ns=piece.ns * share, waits=False),
            replace(piece, path=second, ns=piece.ns * (1 - share)),
        ]

    def child(self):
        path, k = self._take()
        self._cut(k, path, (*path, self._name()))

    def split(self):
        path, k = self._take()
        self._repath(path, first := (*path[:-1], self._name()))
        self._cut(k, first, (*path[:-1], self._name()))

    def move(self):
        """A range's border moves, so that a part of its work falls to the next."""
        path, k = self._take()
        self._free = [free for free in self._free if free != self.pieces[k + 1].path]
        self._cut(k, path, self.pieces[k + 1].path)

    def mark_gap(self):
        if not self.pieces[1].slowed:
            self.pieces[1] = replace(self.pieces[1], path=(self._name(),))

    def mark_set_up(self):
        self.pieces[0] = replace(self.pieces[0], path=("set-up",))

    def mark_tear_down(self):
        self.pieces[-1] = replace(self.pieces[-1], path=("tear-down",))


SLOWDOWNS = (Edit.slower, Edit.slower, Edit.slower, Edit.gap, Edit.added)
REFACTORINGS = (
    *(Edit.rename, Edit.wrap, Edit.unmark, Edit.child, Edit.split, Edit.move),
    *(Edit.merge, Edit.mark_gap, Edit.mark_set_up, Edit.mark_tear_down),
)
GAINS = (Edit.gain, Edit.gain, Edit.remove, Edit.start_sooner)


def _traced(pieces, rng):
    trace = Trace()
    thread, opened = trace.thread(), []
    host, gpu = rng.lognormvariate(0, 0.01), rng.lognormvariate(0, 0.004)

    def enter(path):
        while [name for name, _ in opened] != list(path[: len(opened)]):
            thread.work(100)
            thread.mark(*opened.pop(), thread.now)
        for name in path[len(opened) :]:
            thread.work(100)
            opened.append((name, thread.now))

    for step in range(STEPS):
        for piece in pieces:
            if (piece.once and step) or (piece.last and step < STEPS - 1):
                continue
            enter(piece.path)
            if piece.kernel:
                thread.kernel(piece.kernel, piece.ns * gpu * rng.lognormvariate(0, 0.01))
            else:
                thread.work(piece.ns * host * rng.lognormvariate(0, 0.03))
            if piece.waits:
                thread.sync()
        enter(())
    trace.add("ANALYSIS_DETAILS", thread.now + MS, 0, thread.now + MS)
    return trace, thread.now


def measured(pieces, rng, runs=5):
    """A result, and the mean lifetime of its runs."""
    traces = [_traced(pieces, rng) for _ in range(runs)]
    with TemporaryDirectory() as folder:
        results = [phasewatch.read(t.save(Path(folder, "run.sqlite")), "mixed") for t, _ in traces]
    return phasewatch.merge(results), sum(ns for _, ns in traces) / runs


def trials(seed):
    """For one program: a refactoring alone, and a slowdown among refactorings and perhaps a gain.

    Every fourth program has history. Yields each edit's methods, the edit, its comparison, and the
    share by which the program became slower.
    """
    rng = random.Random(seed)
    program = drawn(rng)
    history = [measured(program, rng, 3)[0] for _ in range(4 * (seed % 4 == 0))]
    base, before = measured(program, rng)
    for real in ([], [rng.choice(SLOWDOWNS), *[rng.choice(GAINS)] * (rng.random() < 0.5)]):
        edit, methods = Edit(program, rng), real + rng.sample(REFACTORINGS, rng.randint(1, 3))
        for method in methods:
            method(edit)
        head, after = measured(edit.pieces, rng)
        yield methods, edit, phasewatch.compare(base, head, history), after / before - 1


def faults(edit, comparison, net):
    """For each claim that this trial can test, whether it was wrong."""
    [case], clear = comparison.cases, comparison.verdict in ("unchanged", "improvement")
    named = {finding.path for finding in comparison.findings if finding.kind == "regression"}
    noise = (case.total.ci[1] - case.total.ci[0]) * case.total.base_ns
    found = {"a remainder beyond the noise": abs(case.unexplained_ns) > noise}
    if not edit.slowed:
        return found | {"refactoring not cleared": not clear, "false alarms": bool(named)}
    # New code where more was removed is a faster replacement, for all that anyone can tell.
    unmatched = not 0.5 < edit.gained / edit.slowed < (math.inf if edit.replaced else 2)
    main = unmatched and edit.slowed * STEPS >= 0.0075 * case.total.base_ns
    if main or net >= 0.03:
        found["wrong all-clears"] = clear
    if main:
        right = {piece.path for piece in edit.pieces if piece.slowed}
        found["not named alone"] = not named or not named <= right
    return found


def score(seeds):
    """For each claim: in how many trials it was wrong, and in how many it was tested."""
    wrong, tested = Counter(), Counter()
    for seed in seeds:
        for _, *trial in trials(seed):
            found = faults(*trial)
            wrong.update(claim for claim in found if found[claim])
            tested.update(list(found))
    return {claim: (wrong[claim], tested[claim]) for claim in tested}


if __name__ == "__main__":
    for claim, (wrong, tested) in score(range(2000, 3000)).items():
        print(f"{claim:32} {wrong:4} of {tested}")
