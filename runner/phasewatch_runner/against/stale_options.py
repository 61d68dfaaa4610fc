"""Options that CMake or Meson keeps from an earlier build in the head's folder.

A default or a check counts only when a build folder is first configured, and the base's is new.
"""

import json
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from phasewatch_runner.against.build_checks import changed_checks
from phasewatch_runner.against.build_defaults import DEFINITION, changed_defaults
from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.manifests import text_of
from phasewatch_runner.against.trees import Trees, modified_ns

_STORE = re.compile(r"(^|/)(CMakeCache\.txt|meson-info/intro-buildoptions\.json)$")
_ENTRY = re.compile(r"^([\w.+-]+):(?:BOOL|STRING|UNINITIALIZED|FILEPATH)=(.*)", re.MULTILINE)
_HARMLESS = re.compile(
    r"CMAKE_(?!BUILD_TYPE|INTERPROCEDURAL|\w+_(FLAGS\w*|COMPILER|ARCHITECTURES|STANDARD)$)"
    r"|CPACK_|FETCHCONTENT_|(.*_)?(VERSION|GIT|SHA|HASH|DATE|TIME(STAMP)?|TEST(S|ING)?|DOCS?"
    r"|EXAMPLES|WERROR|EXECUTABLE|COMMAND|SITE|PREFIX|\w*DIR)(_|$)",
    re.IGNORECASE,
)


def stale_options(trees: Trees, base: Loaded, head: Loaded) -> Iterator[tuple[Path, str]]:
    """Each build folder of the head's, with what is wrong, as "keeps X=1, where…"."""
    stores = trees.matching(_STORE)
    if base.set_up.start:  # nothing else lies beside a worktree
        stores += [Path("..", p.parent.name, p.name) for p in base.root.glob("../*/CMakeCache.txt")]
    if not (folders := {store: store.parents[store.suffix == ".json"] for store in stores}):
        return
    apart = set(folders.values()) - {Path()}  # a build may lie among the sources
    sources = (place for place in trees.matching(DEFINITION) if apart.isdisjoint(place.parents))
    texts = {place: (text_of(base.root / place), text_of(head.root / place)) for place in sources}
    edits = {place: pair for place, pair in texts.items() if pair[0] != pair[1]}
    edited_ns = {place: modified_ns(head.root / place) or math.inf for place in edits}
    began = head.set_up.start or base.set_up.start or head.build.start or math.inf
    for store, folder in folders.items():
        if (made := _made_ns(head.root / folder)) >= began:
            continue
        old, new = (_options(side.root / store, trees) for side in (base, head))
        unlike = {name for name in old.keys() & new.keys() if old[name] != new[name]}
        changes = [("default of", *each) for each in changed_defaults(edits, new.keys())]
        changes += [("check for", *each) for each in changed_checks(edits)]
        for what, name, place in changes:
            if name not in unlike and not _HARMLESS.match(name) and made < edited_ns[place]:
                yield folder, f'is older than the new {what} {name} in "{place}"'
        # Otherwise the edits may explain any difference.
        if made < min(edited_ns.values(), default=math.inf):
            named = set(re.findall(r"[\w-]+", " ".join(map(_changed_lines, edits.values()))))
            for name in sorted(name for name in unlike - named if not _HARMLESS.match(name)):
                yield folder, f"keeps {name}={new[name]}, where the base has {name}={old[name]}"


def _made_ns(folder: Path) -> float:
    """When it was first configured, by files that are never written again."""
    files = [*folder.glob("CMakeFiles/*/CMakeSystem.cmake"), folder / ".hgignore"]
    return min(filter(None, map(modified_ns, files)), default=math.inf)


def _options(store: Path, trees: Trees) -> dict[str, str]:
    """Their values, in a form that is the same for each side."""
    text, options = text_of(store), {}
    if store.suffix != ".json":
        options = dict(_ENTRY.findall(text))
    with suppress(ValueError, LookupError, TypeError):
        options = {option["name"]: str(option["value"]) for option in json.loads(text)}
    for name, value in options.items():
        # CMake stores a compiler's whole path at first, and later the name that it was given.
        if name.endswith("_COMPILER") and (program := shutil.which(value)):
            options[name] = os.path.realpath(program)
    folders = [*trees.roots, *(root.parent for root in trees.roots if root.parent.name)]
    roots = re.compile(rf"({'|'.join(re.escape(str(each)) for each in folders)})(?![\w.-])")
    return {name: roots.sub("…", value) for name, value in options.items()}


def _changed_lines(texts: tuple[str, str]) -> str:
    before, after = (set(text.splitlines()) for text in texts)
    return " ".join(before ^ after)
