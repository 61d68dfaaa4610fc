"""Copies of a project's data that lie outside every side's folder, so that the sides share them."""

import filecmp
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from phasewatch_runner.against.loaded import is_written, since
from phasewatch_runner.against.manifests import text_of
from phasewatch_runner.against.trees import Trees
from phasewatch_runner.capture.witness import is_compiled

_INSTALL_MANIFEST = re.compile(r"(^|/)install_manifest\.txt$")  # CMake's list of what it installed
_NO_DATA = re.compile(
    r"/(bin|include|cmake|pkgconfig|docs?|man|licenses)/|/(README|LICEN[CS]E|CHANGE)[^/]*$"
    r"|\.(a|md|mod|rst)$"
)
_MOST_FILES = 5000  # a working folder may hold any amount of output


def foreign_copies(
    trees: Trees, own: Path, folder: Path, began_ns: int
) -> Iterator[tuple[Path, Path]]:
    """Each copy of another side's version of an edited file, with that file's place.

    They are looked for in `folder`, where the side in `own` has run, and among what it installed.
    In the folders inside `folder`, only files that were written since `began_ns` count.
    """
    near = [] if trees.holding(folder) else islice(_near(folder), _MOST_FILES)
    staged = (f for f in near if f.parent == folder or is_written(f, since(began_ns)))
    lists = (text_of(own / place) for place in trees.matching(_INSTALL_MANIFEST))
    installed = (Path(line) for text in lists for line in text.splitlines())
    for file in (file for file in chain(staged, installed) if not trees.holding(file)):
        for place in () if _NO_DATA.search(str(file)) else trees.namesakes(file):
            others = (root for root in trees.roots if trees.is_edited(own, root, place))
            with suppress(OSError):
                is_copy = any(filecmp.cmp(file, root / place, shallow=False) for root in others)
                if is_copy and not is_compiled(file):  # a binary counts once it is loaded
                    yield file, place


def _near(folder: Path) -> Iterator[Path]:
    """Its files, and those of the folders in it."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in files)
        if Path(parent) != folder:
            folders.clear()
