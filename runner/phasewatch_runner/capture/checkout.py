"""The code that a case runs."""

from dataclasses import dataclass
from pathlib import Path

from phasewatch.model.policy import Policy
from phasewatch.model.result import Commit


@dataclass(frozen=True, eq=False)
class Checkout:
    """One side's code, and the folders, commands and environment in which its cases run.

    This is the user's own, which changes none of them. `Elsewhere` points them at another folder.
    """

    project: Path
    policy: Policy
    commit: Commit | None = None
    label: str = ""  # "base" or "head", where there are two

    def folder(self, folder: str) -> Path:
        return self.project / folder

    def command(self, command: list[str], folder: str) -> list[str]:
        return command

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        return env

    def redirecting(self, env: dict[str, str]) -> dict[str, str]:
        """The variables, of those from `environment`, without which another side's code runs."""
        return {}
