"""What Julia needs for two checkouts to run alike, and for each to be known by its own code."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from phasewatch_runner import git

_SOURCE = re.compile(rb"\0((?:@depot)?/[^\0]*\.jl)")
_PREFERENCES = ("LocalPreferences.toml", "JuliaLocalPreferences.toml")


def sources_of(image: Path) -> list[Path]:
    """The files of the package that was precompiled into this library. Empty for any other.

    They are listed in the cache file beside it, in DEPOT/compiled/VERSION/PACKAGE.
    """
    with suppress(OSError, IndexError):
        listed = _SOURCE.findall(image.with_suffix(".ji").read_bytes())
        return [Path(os.fsdecode(each).replace("@depot", str(image.parents[3]))) for each in listed]
    return []


def share_preferences(head: Path, root: Path) -> None:
    """Copies those that git ignores into the checkout `root`. They choose MPI, CUDA and so on."""
    projects = git.ask(root, "ls-files", "-z", "*Project.toml") or ""
    for folder in {Path(project).parent for project in projects.split("\0") if project}:
        for place in (folder / name for name in _PREFERENCES):
            is_new = (head / place).is_file() and not (root / place).exists()
            if is_new and git.ask(head, "check-ignore", "--", place):
                shutil.copyfile(head / place, root / place)
