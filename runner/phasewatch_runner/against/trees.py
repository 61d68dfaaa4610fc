"""The folders that hold each side's code, and how their files differ."""

import filecmp
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_BUILD_ID = re.compile(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0(.{20})", re.DOTALL)


def in_an_environment(path: Path, root: Path) -> bool:
    """Whether `path` lies in a virtual or conda environment in `root`, which both sides share."""
    path = Path(os.path.normpath(path))
    with suppress(OSError):  # any text may look like a path
        return any(_is_an_environment(p) for p in (path, *path.parents) if p.is_relative_to(root))
    return False


def _is_an_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def identity(file: Path) -> bytes | None:
    """A digest that is equal for a file and its copies. None for an empty file, or no file.

    A binary goes by its build id, which `strip` and an install's new RPATH leave as it is.
    """
    with suppress(OSError):
        if file.is_file() and file.stat().st_size:
            with file.open("rb") as stream:
                start = stream.read(4096)
                if start.startswith(b"\x7fELF") and (found := _BUILD_ID.search(start)):
                    return found[1]
                stream.seek(0)
                return hashlib.file_digest(stream, "sha256").digest()
    return None


def modified_ns(file: Path) -> int:
    """Its mtime, as by `time.time_ns`. 0 if there is no such file."""
    with suppress(OSError):
        return file.stat().st_mtime_ns
    return 0


class Trees:
    """The root folders of the sides: the user's own, `head`, and those of the other commits."""

    def __init__(self, head: Path, roots: Collection[Path]) -> None:
        # The innermost first: with `traces`, a worktree lies inside the head's folder.
        self.head, self.roots = head, sorted({head, *roots}, key=lambda root: -len(root.parts))

    def holding(self, path: Path) -> Path | None:
        """The root whose code `path` is. What is installed in an environment is nobody's."""
        root = next((root for root in self.roots if path.is_relative_to(root)), None)
        if not root or in_an_environment(path, root):
            return None
        return root

    def namesakes(self, file: Path) -> list[Path]:
        """The places, relative to a root, that `file` could have been copied from."""
        return self._places.get(_name(file), [])

    def matching(self, pattern: re.Pattern[str]) -> list[Path]:
        """The places, relative to a root, whose path has a match of `pattern`.

        Those that only the head has are looked for beside the others, and in its root.
        """
        known = {place for place in self.places if pattern.search(str(place))}
        folders = {Path(), *(place.parent for place in known)}
        beside = (folder / f.name for folder in folders for f in (self.head / folder).glob("*"))
        return sorted(known | {place for place in beside if pattern.search(str(place))})

    def differ(self, one: Path, other: Path, folder: Path) -> bool:
        """Whether some file that both roots have in `folder` is not the same."""
        return any(self.is_edited(one, other, p) for p in self.places if p.is_relative_to(folder))

    @staticmethod
    def is_edited(one: Path, other: Path, place: Path) -> bool:
        """Whether both roots have a file at `place`, and they are not the same."""
        with suppress(OSError):
            files = one / place, other / place
            return not files[0].samefile(files[1]) and not filecmp.cmp(*files, shallow=False)
        return False

    @cached_property
    def places(self) -> list[Path]:
        """Those of all files of the other commits, built ones too, relative to a root."""
        return sorted(place for named in self._places.values() for place in named)

    @cached_property
    def _places(self) -> dict[str, list[Path]]:
        """The head's folder is not listed, as it may hold any amount of data and old builds."""
        places = defaultdict(list)
        for place in {p for root in self.roots if root != self.head for p in self._files(root)}:
            places[_name(place)].append(place)
        return places

    def _files(self, root: Path) -> Iterator[Path]:
        for parent, folders, files in os.walk(root):
            folders[:] = [name for name in folders if self._holds_code(Path(parent, name))]
            inside = Path(parent).relative_to(root)
            yield from (inside / name for name in files if name != ".git")

    def _holds_code(self, folder: Path) -> bool:
        with suppress(OSError):
            is_apart = folder in self.roots or _is_an_environment(folder)
            return not is_apart and folder.name not in (".git", "__pycache__")
        return False


def _name(file: Path) -> str:
    return f"{file.parent.name}/{file.name}" if file.name == "__init__.py" else file.name
