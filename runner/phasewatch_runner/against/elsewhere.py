"""A checkout that runs, from another folder, what was written for the head's."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from phasewatch_runner.against.trees import in_an_environment
from phasewatch_runner.capture import witness
from phasewatch_runner.capture.checkout import Checkout

_ABSOLUTE = re.compile(r"(?<![\w./-])/[\w./+@-]{1,1000}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Elsewhere(Checkout):
    """Every path into the folder `head` leads into `root` instead."""

    head: Path
    root: Path
    setup_command: str = ""  # the project's `setup`, if it has run here
    set_up: range = range(0)  # when, as by `time.time_ns`
    scratch: Path | None = None  # a temporary folder that lasts as long as the checkout
    others: Sequence[Path] = ()  # more worktrees, to which an editable install may point

    def _moved(self, text: str) -> str:
        def own(found: re.Match[str]) -> str:
            path = Path(found[0])
            if in_an_environment(path, self.head) or path.is_relative_to(self.root):
                return found[0]
            return f"{self.root}{found[1] or ''}"

        return _paths_into(self.head).sub(own, _ABSOLUTE.sub(self._resolved, text))

    def _resolved(self, found: re.Match[str]) -> str:
        """A path may reach the head through a link, as /home leads to /gpfs/home."""
        path = Path(found[0])
        for start in (path, *path.parents):
            if start != self.head and os.path.realpath(start) == str(self.head):
                return found[0].replace(str(start), str(self.head), 1)
        return found[0]

    def folder(self, folder: str) -> Path:
        return self.project / self._moved(folder)

    def command(self, command: list[str], folder: str) -> list[str]:
        in_head = self.head / os.path.relpath(self.folder(folder), self.root) / command[0]
        shared = "/" in command[0] and in_an_environment(in_head, self.head)
        return [str(in_head) if shared else self._moved(command[0]), *map(self._moved, command[1:])]

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        env = {name: self._moved(value) for name, value in env.items()}
        paths = [str(witness.PYTHON_HOOK), env.get("PYTHONPATH")]
        if self.scratch:  # Numba's cache overlooks an edit of a function in another file
            env["NUMBA_CACHE_DIR"] = str(self.scratch / f".numba-{self.label}")
        return env | {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PHASEWATCH_HEAD": str(self.head),
            "PHASEWATCH_BASE": str(self.root),
            "PHASEWATCH_OTHERS": os.pathsep.join(map(str, self.others)),
        }

    def redirecting(self, env: dict[str, str]) -> dict[str, str]:
        def leads_here(value: str) -> bool:
            paths = (Path(found[0]) for found in _paths_into(self.root).finditer(value))
            return any(not in_an_environment(path, self.root) for path in paths)

        ours = self.environment({})
        return {name: value for name, value in env.items() if name in ours or leads_here(value)}


def _paths_into(folder: Path) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w./-]){re.escape(str(folder))}(/[^:\s]*)?(?![\w.-])")
