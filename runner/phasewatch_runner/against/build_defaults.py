"""Which defaults of a build's options an edit changes, by the text of CMake's and Meson's files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from pathlib import Path

DEFINITION = re.compile(
    r"(^|/)(CMakeLists\.txt|[^/]*\.cmake|CMakePresets\.json|meson\.build|meson[._]options(\.txt)?"
    r"|(build|conf)[^/]*\.sh)$"
)

# Each gives a name and its default. A project's own macro usually ends in "option" or "set".
_DEFAULTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"option *\(\s*(\w+)\s([^)]*)",
        r"set *\(\s*(\w+)\s([^)]*)\sCACHE\b",
        r"\bset *\(\s*(\w*DEFAULT\w*)\s+([^\s)]+)\s*\)",
        r"\bset *\(\s*(CMAKE_BUILD_TYPE|CMAKE_\w+_ARCHITECTURES)\s([^)]*)",
        r"\boption *\(\s*'([\w-]+)'[^)]*?\bvalue *:\s*([^,)]+)",
        r"'([\w-]+) *= *([^']*)'",
    )
]
_INITIAL = re.compile(r"\b(CMAKE_\w+)_INIT\s([^)]*)")  # as in a toolchain file
_OF_ARGUMENTS = (".json", ".sh")  # presets and scripts give options, and define none
_GIVEN = re.compile(r'(?:-D|")([A-Z]\w*)(?:[:=]|" *:)')
# A description has spaces, and is no list of flags.
_NO_VALUE = re.compile(r'^\s*#.*|(?<=\s)"[A-Za-z][^"\s]*\s[^"]*"', re.MULTILINE)

_Found = dict[str, dict[str, Path]]  # by name: each value, and where it stands


def changed_defaults(
    edits: Mapping[Path, tuple[str, str]], cached: Set[str]
) -> Iterator[tuple[str, Path]]:
    """Each option's name, and the file that changes it. `edits` has each file's old and new text.

    An option that is new, removed or only moved has not changed. `cached` are the names that a
    build folder holds.
    """
    old, new = (_found(_DEFAULTS, edits, side) for side in (0, 1))
    yield from _differing(old, new, old.keys() & new.keys())
    old, new = (_found([_INITIAL], edits, side) for side in (0, 1))
    yield from _differing(old, new, old.keys() | new.keys())
    # What is no longer given falls back to its default, but only in a new folder.
    for place, texts in edits.items():
        if place.suffix in _OF_ARGUMENTS:
            before, after = (set(_GIVEN.findall(text)) for text in texts)
            yield from ((name, place) for name in sorted((before - after) & cached))


def _found(
    patterns: list[re.Pattern[str]], edits: Mapping[Path, tuple[str, str]], side: int
) -> _Found:
    found: _Found = defaultdict(dict)
    for place, texts in edits.items():
        if place.suffix in _OF_ARGUMENTS:
            continue
        text = _NO_VALUE.sub("", texts[side])
        for name, value in (pair for pattern in patterns for pair in pattern.findall(text)):
            found[name][" ".join(value.split())] = place
    return found


def _differing(old: _Found, new: _Found, names: set[str]) -> Iterator[tuple[str, Path]]:
    for name in sorted(names):
        if values := old[name].keys() ^ new[name].keys():
            yield name, (old[name] | new[name])[min(values)]
