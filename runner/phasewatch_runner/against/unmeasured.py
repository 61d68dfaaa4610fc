"""Warnings that the sides ran with a build, install or system which could hide the change."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from phasewatch import words
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch_runner.against.includes import sources_named_in
from phasewatch_runner.against.loaded import Loaded, shared_and_written, since
from phasewatch_runner.against.manifests import MANIFEST
from phasewatch_runner.against.requirements import RequirementEdits, differing_packages
from phasewatch_runner.against.stale_builds import stale_builds
from phasewatch_runner.against.stale_options import stale_options
from phasewatch_runner.against.stale_products import stale_products
from phasewatch_runner.against.systems import system_edits
from phasewatch_runner.against.trees import Trees

_AFRESH = "This change edits no requirement, so have `build` make each side's environment afresh."
_OWN_ENVIRONMENT = "Have `build` make an environment for each side, and start it with `sh -c`."
_OWN_FOLDER = "Give each side its own, inside the project's folder."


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
        yield from self._kept_in_the_head

    @cached_property
    def _kept_in_the_head(self) -> list[str]:
        sides = self._trees, self._base, self._head
        options = (
            f'The head\'s build folder "{folder}" {fault}.'
            for folder, fault in stale_options(*sides)
        )
        products = (
            f'The head has "{product}" from before the edit of "{recipe}".'
            for product, recipe in stale_products(*sides)
        )
        return [*options, *products]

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
                    f"{words.some(map(str, files))}). {_OWN_ENVIRONMENT}"
                )
        for file in shared_and_written([self._base, self._head], self._set_up):
            yield f'Both sides loaded "{file}", which `setup` wrote. {_OWN_FOLDER}'
        for file, place in (*self._base.copies, *self._head.copies, *self._cached_libraries()):
            holds = f'which holds only one side\'s version of "{place}"'
            yield f'Both sides share "{file}", {holds}. {_OWN_FOLDER}'

    def _cached_libraries(self) -> Iterator[tuple[Path, Path]]:
        """A cache that goes by name, such as pyximport's, compiles an edited source only once."""
        # Where the base is a folder, the job's beginning is not known.
        in_this_job = since(self._set_up.start) if self._set_up.start else range(0)
        for file in shared_and_written([self._base, self._head], in_this_job):
            for name in sorted(sources_named_in(file)):
                for place in self._trees.namesakes(Path(name)):
                    if self._trees.is_edited(self._base.root, self._head.root, place):
                        yield file, place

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
