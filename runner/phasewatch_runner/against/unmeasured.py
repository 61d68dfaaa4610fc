"""Warnings that the sides ran with a build, install or system which could hide the change."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from phasewatch import words
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch_runner.against.loaded import Loaded, shared_and_written
from phasewatch_runner.against.manifests import MANIFEST
from phasewatch_runner.against.requirements import RequirementEdits, differing_packages
from phasewatch_runner.against.stale_builds import stale_builds
from phasewatch_runner.against.systems import system_edits
from phasewatch_runner.against.trees import Trees

_AFRESH = "This change edits no requirement, so have `build` make each side's environment afresh."


class Unmeasured:
    """Holds what a base and a head have loaded against the edits between their folders.

    `set_up` is when the project's `setup` ran, as by `time.time_ns`.
    """

    def __init__(self, trees: Trees, base: Loaded, head: Loaded, set_up: range) -> None:
        self._trees, self._base, self._head, self._set_up = trees, base, head, set_up
        self._requirements = RequirementEdits(base.root, head.root, trees.matching(MANIFEST))

    def warning(self) -> CodedWarning | None:
        """The first that applies, by the runs so far."""
        for code, messages in (
            (WarningCode.STALE_BUILD, self._stale_builds()),
            (WarningCode.UNLIKE_INSTALLS, self._unlike_installs()),
            (WarningCode.SHARED_INSTALL, self._shared_installs()),
            (WarningCode.SHARED_SYSTEM, self._shared_systems),
        ):
            for message in messages:
                return CodedWarning(code=code, message=as_message(message))
        return None

    def _stale_builds(self) -> Iterator[str]:
        for label, side, other in (
            ("head", self._head, self._base),
            ("base", self._base, self._head),
        ):
            for built, source in stale_builds(self._trees, side, other):
                shown = built.relative_to(self._trees.holding(built) or Path(built.anchor))
                used = "ran" if built in side.binaries else "was linked from"
                yield f'The {label} {used} "{shown}", which is older than the edit of "{source}".'

    def _unlike_installs(self) -> Iterator[str]:
        if self._requirements.files:
            return
        if packages := list(differing_packages(self._base, self._head)):
            yield f"The sides ran with different packages: {words.some(packages)}. {_AFRESH}"

    def _shared_installs(self) -> Iterator[str]:
        if files := self._requirements.files:
            for how in self._requirements.unmeasured(self._base, self._head):
                yield (
                    f"Both sides ran {how}, although this change edits that requirement (in "
                    f"{words.some(map(str, files))}). So the effect of that edit was not measured."
                )
        for file in shared_and_written([self._base, self._head], self._set_up):
            yield f'Both sides loaded "{file}", which `setup` wrote. A change to it would not show.'

    @cached_property
    def _shared_systems(self) -> list[str]:
        return [
            f'Both sides ran in one {system}, although this change edits "{place}". So the '
            "effect of that edit was not measured."
            for system, place in system_edits(self._trees, self._base.root, self._head.root)
        ]


def as_message(text: str) -> str:
    """A text with paths in it, as a result can store it."""
    return words.printable(text).encode(errors="replace").decode()[:2000]
