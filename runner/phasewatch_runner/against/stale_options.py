"""Options that CMake or Meson keeps from an earlier build in the head's folder.

A default counts only when a build folder is first configured, and the base's folder is new.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.manifests import text_of
from phasewatch_runner.against.trees import Trees, modified_ns

_STORE = re.compile(r"(^|/)(CMakeCache\.txt|meson-info/intro-buildoptions\.json)$")
_DEFINITION = re.compile(
    r"(^|/)(CMakeLists\.txt|[^/]*\.cmake|CMakePresets\.json|meson\.build|meson[._]options(\.txt)?)$"
)
_ENTRY = re.compile(r"^([\w.+-]+):(?:BOOL|STRING|UNINITIALIZED|FILEPATH)=(.*)", re.MULTILINE)
# Each gives a name and its default.
_DEFAULTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r'option *\(\s*(\w+)\s+(?:"[^"]*"|[^\s)]+)([^)]*)',
        r"\bset *\(\s*(\w+)\s([^)]*)\sCACHE\b",
        r"\bset *\(\s*(CMAKE_\w+?(?=_INIT\s)|CMAKE_BUILD_TYPE|CMAKE_\w+_ARCHITECTURES)([^)]*)",
        r"\boption *\(\s*'([\w-]+)'[^)]*?\bvalue *:\s*([^,)]+)",
        r"'([\w-]+) *= *([^']*)'",
    )
]
_HARMLESS = re.compile(
    r"CMAKE_(?!BUILD_TYPE|INTERPROCEDURAL|\w+_(FLAGS\w*|COMPILER|ARCHITECTURES|STANDARD)$)"
    r"|CPACK_|FETCHCONTENT_|(.*_)?(VERSION|GIT|SHA|HASH|DATE|TIME(STAMP)?|TEST(S|ING)?|DOCS?"
    r"|EXAMPLES|WERROR|EXECUTABLE|COMMAND|SITE|PREFIX|\w*DIR)(_|$)",
    re.IGNORECASE,
)


def stale_options(trees: Trees, base: Loaded, head: Loaded) -> Iterator[tuple[Path, str]]:
    """Each build folder of the head's, with what is wrong, as "keeps X=1, although…"."""
    if not (stores := trees.matching(_STORE)):
        return
    folders = {store: store.parents[store.suffix == ".json"] for store in stores}
    apart = set(folders.values()) - {Path()}  # a build may lie among the sources
    sources = (place for place in trees.matching(_DEFINITION) if apart.isdisjoint(place.parents))
    texts = {place: (text_of(base.root / place), text_of(head.root / place)) for place in sources}
    edits = {place: pair for place, pair in texts.items() if pair[0] != pair[1]}
    edited_ns = {place: modified_ns(head.root / place) or math.inf for place in edits}
    began = head.set_up.start or base.set_up.start or head.build.start or math.inf
    for store, folder in folders.items():
        old, new = (_options(side.root, store) for side in (base, head))
        if (made := _made_ns(head.root / folder)) >= began:
            continue
        for place, (before, after) in edits.items():
            for name in sorted(dict(_defaults(before) ^ _defaults(after))):
                if name in new and new[name] == old.get(name) and made < edited_ns[place]:
                    yield folder, f'keeps {name}={new[name]}, although "{place}" has a new default'
        # Otherwise the edits may explain any difference.
        if made < min(edited_ns.values(), default=math.inf):
            named = set(re.findall(r"[\w-]+", " ".join(map(_changed_lines, edits.values()))))
            for name in sorted(old.keys() & new.keys() - named):
                if old[name] != new[name] and not _HARMLESS.match(name):
                    yield folder, f"has {name}={new[name]}, where the base has {name}={old[name]}"


def _made_ns(folder: Path) -> float:
    """When it was first configured, by files that are never written again."""
    files = [*folder.glob("CMakeFiles/*/CMakeSystem.cmake"), folder / ".hgignore"]
    return min(filter(None, map(modified_ns, files)), default=math.inf)


def _options(root: Path, store: Path) -> dict[str, str]:
    text = text_of(root / store).replace(str(root), ".")
    if store.suffix != ".json":
        return dict(_ENTRY.findall(text))
    with suppress(ValueError, LookupError, TypeError):
        return {option["name"]: str(option["value"]) for option in json.loads(text)}
    return {}


def _defaults(text: str) -> set[tuple[str, str]]:
    text = re.sub(r"(?m)^\s*#.*", "", text)
    found = (pair for pattern in _DEFAULTS for pair in pattern.findall(text))
    return {(name, " ".join(value.split())) for name, value in found}


def _changed_lines(texts: tuple[str, str]) -> str:
    before, after = (set(text.splitlines()) for text in texts)
    return " ".join(before ^ after)
