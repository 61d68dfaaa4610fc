"""A folder of old logs as a line of commits, oldest first, each with the logs that measured it."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from phasewatch import words
from phasewatch.errors import PhasewatchError, about
from phasewatch.model.result import Commit
from phasewatch_runner import git

LIST = "commits.csv"

_HASH = re.compile(r"(?<![0-9A-Za-z])[0-9a-f]{7,40}(?![0-9A-Za-z])")
_REMEDY = (
    "Put the commit's hash in each file's name or folder and run this in the repository, or list "
    f"the files in {LIST}, with the columns file and commit, oldest first."
)


@dataclass(frozen=True)
class Measured:
    """A commit, and the log files that hold its runs."""

    commit: Commit
    files: list[Path]


def measured_commits(folder: Path, say: Callable[[str], None]) -> list[Measured]:
    """The logs in `folder` by commit: in the order of its commits.csv, or else oldest first.

    With no such list, a file's path must name one commit that git knows, or it is left out.
    Raises `PhasewatchError` if no file is left, or the list is faulty.
    """
    if not folder.is_dir():
        raise PhasewatchError(f"{folder} is no folder. Name the one that holds the logs.")
    describe = cache(lambda ref: git.describe(Path.cwd(), ref))
    if (folder / LIST).is_file():
        with about(folder / LIST):
            return _listed(folder, describe)
    files: dict[Commit, list[Path]] = defaultdict(list)
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        if file.is_file() and not any(part.startswith(".") for part in name.parts):
            named = set(filter(None, map(describe, _HASH.findall(str(name)))))
            if len(named) == 1:
                files[named.pop()].append(file)
            else:
                say(
                    f"left out {name}: it names {words.plural(len(named), 'commit')} that git knows"
                )
    if not files:
        raise PhasewatchError(f"no file in {folder} names its commit. {_REMEDY}")
    return [Measured(commit, files[commit]) for commit in sorted(files, key=_depth)]


def _depth(commit: Commit) -> int:
    """Unlike a date, it grows from parent to child."""
    return int(git.run(Path.cwd(), "rev-list", "--count", commit.sha, "--"))


def _listed(folder: Path, describe: Callable[[str], Commit | None]) -> list[Measured]:
    """A commit that git does not know is taken to follow the one before it in the list."""
    content = (folder / LIST).read_bytes()
    text = content.decode(json.detect_encoding(content), "replace")
    lines = [line for line in text.splitlines() if line.strip(" \t,;")] or [""]
    delimiter = next((each for each in "\t;" if each in lines[0]), ",")
    try:
        header, *rows = ([c.strip() for c in row] for row in csv.reader(lines, delimiter=delimiter))
    except csv.Error as error:
        raise PhasewatchError(f"this is no CSV ({error}).") from error
    titles = [title.lower() for title in header]
    if not {"file", "commit"} <= set(titles) or not rows:
        raise PhasewatchError("it needs a header with the columns file and commit, and a row.")
    found: dict[str, Measured] = {}
    for row in rows:
        cells = dict(zip(titles, row, strict=False))
        file, ref = folder / cells.get("file", ""), cells.get("commit", "")
        if not file.is_file() or not (describe(ref) or _HASH.fullmatch(ref.lower())):
            raise PhasewatchError(
                f"the row {words.some([delimiter.join(row)])} needs a file that is in {folder}, "
                "and a commit's hash or a name that git knows here."
            )
        commit = describe(ref) or Commit(sha=ref.lower(), parent=next(reversed(found), None))
        found.setdefault(commit.sha, Measured(commit, [])).files.append(file)
    return list(found.values())
