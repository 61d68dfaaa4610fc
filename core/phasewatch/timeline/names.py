"""Names that stay the same from run to run and commit to commit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.base import MAX_NAME
from phasewatch.model.policy import NameRules, matches
from phasewatch.timeline.events import RangeName, Timeline

_COUNTERS = (
    "step|timestep|profilerstep|epoch|batch|minibatch|microbatch|iter|iteration|it|frame|"
    "round|trial|repeat|rep|request|sample|token|episode"
)
_BUILTIN = [
    # PyTorch's emit_nvtx
    (re.compile(r", (?:stashed seq|seq|op_id|sizes|input_op_ids) ?= ?.*", re.DOTALL), ""),
    # XLA
    (re.compile(r",?\b(?:program_id|run_id|step_id|step_num|correlation_id|_p|_c)=-?\d+"), ""),
    (re.compile(r"#,"), "#"),
    # A source position at the end, as from NVTX.jl's @annotate. Its folder may hold spaces.
    (re.compile(r"(?<=\)) [^()]*\.jl:\d+$"), ""),
    (re.compile(r"(?<=\S) (?:at |@ )?(?:[/~].*|\S*)\.(?:jl|py|cu|cpp|cc|c|[fF]90):\d+$"), ""),
    (
        re.compile(
            rf"(?<![a-z])({_COUNTERS})[ _#:=-]{{0,3}}(?:\d+(?:(?: ?/ ?| of )\d+)?|\[\d+\]|\(\d+\))"
            r"(?![a-z0-9]|\.\d)",
            re.IGNORECASE,
        ),
        r"\1",
    ),
]
# A name that is only a source position keeps its line, which is all that tells it apart.
_FOLDER_OF_POSITION = re.compile(r"^[/~].*/(?=[^/]+\.\w+:\d+$)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_MANY_VALUES = 200
_UNNAMED = "(unnamed)"


def named(timeline: Timeline, rules: NameRules) -> Timeline:
    """Fold the names of ranges, and drop the ranges that the rules leave out."""
    ranges, raw = timeline.ranges, timeline.range_names
    uses = np.bincount(ranges.name, minlength=len(raw))
    used = np.flatnonzero(uses).tolist()
    names = folded([raw[i] for i in used], uses[used].tolist(), rules)
    rows = {name: row for row, name in enumerate(filter(None, dict.fromkeys(names)))}
    renumbered = np.full(len(raw), -1, np.int32)
    renumbered[used] = [rows[name] if name else -1 for name in names]
    ranges = replace(ranges, name=renumbered[ranges.name])
    return replace(timeline, ranges=ranges.take(ranges.name >= 0), range_names=list(rows))


def folded(raw: Sequence[RangeName], uses: list[int], rules: NameRules) -> list[RangeName | None]:
    """None for a name that the rules leave out. `uses` counts the ranges of each."""
    texts = _folded([each.name for each in raw], rules)
    if rules.builtin:
        texts = _without_unknown_counters(texts, uses, rules)
    pairs = [(text, each.domain) for text, each in zip(texts, raw, strict=True)]
    kept = {
        (text, domain): RangeName(words.clip_uniquely(text, MAX_NAME), domain)
        for text, domain in set(pairs)
        if _wanted(text, domain, rules)
    }
    return list(map(kept.get, pairs))


def _folded(names: Sequence[str], rules: NameRules) -> list[str]:
    steps = [(re.compile(fold.pattern), fold.into) for fold in rules.fold]
    if rules.builtin:
        steps += [*_BUILTIN, (_FOLDER_OF_POSITION, "")]
    current = [name.strip() for name in names]
    for pattern, into in steps:
        # The first step turns a million names into a hundred; later ones see each only once.
        try:
            changed = {name: pattern.sub(into, name) for name in set(current)}
        except (re.error, IndexError) as error:
            raise PhasewatchError(
                f'the name rule for "{pattern.pattern}" cannot fold into "{into}": {error}.'
            ) from error
        current = [changed[name] for name in current]
    return [
        raw.strip() if _kept(raw, rules) else name.strip() or _UNNAMED
        for raw, name in zip(names, current, strict=True)
    ]


def _without_unknown_counters(names: list[str], uses: list[int], rules: NameRules) -> list[str]:
    """A number with hundreds of values, each used about once, counts something in any language."""
    uses_by_name: dict[str, int] = defaultdict(int)
    for name, count in zip(names, uses, strict=True):
        uses_by_name[name] += count
    variants = defaultdict(list)
    for name in uses_by_name:
        if not _kept(name, rules):
            variants[_NUMBER.sub("#", name)].append(name)
    folds = {
        name: template
        for template, alike in variants.items()
        if len(alike) >= _MANY_VALUES and sum(map(uses_by_name.__getitem__, alike)) < 2 * len(alike)
        for name in alike
    }
    return [folds.get(name, name) for name in names]


def _kept(name: str, rules: NameRules) -> bool:
    return bool(rules.keep) and _any(rules.keep, name.strip())


def _wanted(name: str, domain: str | None, rules: NameRules) -> bool:
    return (
        (not rules.include or _any(rules.include, name))
        and (not rules.include_domains or _any(rules.include_domains, domain or ""))
        and not _any(rules.exclude, name)
        and not _any(rules.exclude_domains, domain or "")
    )


def _any(patterns: Sequence[str], text: str) -> bool:
    return any(matches(pattern, text) for pattern in patterns)
