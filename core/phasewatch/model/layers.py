"""Repeated layers: phases whose paths differ only in their numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence

from phasewatch import words
from phasewatch.model.base import PhasePath

FEWEST_LAYERS = 3
_INDEX = re.compile(r"(\d+)")


def family_of(path: PhasePath) -> PhasePath:
    """The path with `*` for each run of digits, which is the same for all its layers."""
    return tuple(_INDEX.sub("*", name) for name in path)


def families(paths: Sequence[PhasePath]) -> list[list[int]]:
    """The places of the paths of each family that is large enough."""
    found = defaultdict(list)
    for place, path in enumerate(paths):
        found[family_of(path)].append(place)
    return [places for places in found.values() if len(places) >= FEWEST_LAYERS]


def pattern_of(paths: Sequence[PhasePath]) -> PhasePath:
    """The path of some of one family, with `*` for each number in which they differ."""

    def name(names: Sequence[str]) -> str:
        pieces = zip(*map(_INDEX.split, names), strict=False)
        return "".join(own[0] if len(set(own)) == 1 else "*" for own in pieces)

    return tuple(map(name, zip(*paths, strict=True)))


def label_of(paths: Sequence[PhasePath]) -> str:
    """Their pattern, from the last name in which they differ: `h.*.mlp.gelu`."""
    pattern = pattern_of(paths)
    last = max(depth for depth, name in enumerate(pattern) if name != paths[0][depth])
    return words.path(pattern[last:])
