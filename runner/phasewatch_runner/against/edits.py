"""Edits of the settings. Both sides run by the head's, so no run shows their effect."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch_runner import git
from phasewatch_runner.config import cases
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject, counterpart
from phasewatch_runner.config.schema import CaseSettings

_AFFECTING_SPEED = ("build", "build_env", "command", "env", "folder", "launcher")


class Edits:
    """How the settings in `project` differ from those that the folder `base` has.

    Faulty settings count as having no cases.
    """

    def __init__(self, project: LocalProject, base: Path) -> None:
        self._policy = self._old_policy = project.config.policy
        self._before: dict[str, CaseSettings] = {}
        self._now: dict[str, CaseSettings] = {}
        with suppress(PhasewatchError):
            self._now = {spec.name: spec.settings for spec in cases.of_config(project.config)}
            if own := counterpart(project, base):
                self._before = {spec.name: spec.settings for spec in cases.of_config(own.config)}
                self._old_policy = own.config.policy

    @classmethod
    def since(cls, project: LocalProject, ref: str) -> "Edits":
        """Those since the branch left `ref`, with no checkout of it. None show if git lacks it."""
        with TemporaryDirectory() as base:
            if project.file and (fork := git.fork_point(project.folder, ref)):
                name = project.file.name
                Path(base, name).write_bytes(git.content(project.folder, fork, name))
            return cls(project, Path(base))

    def affecting_speed(self, name: str) -> list[str]:
        """The edited keys of a case that could hide a slowdown. Empty unless both have the case."""
        old, new = self._before.get(name), self._now.get(name)
        if not old or not new:
            return []
        keys = [key for key in _AFFECTING_SPEED if getattr(old, key) != getattr(new, key)]
        keys += ["ranks"] if new.launcher and old.ranks != new.ranks else []
        # A trace gives the time of an excluded range to its parent, and a table may just lose it.
        filters = [(p.names.include, p.names.exclude) for p in (self._old_policy, self._policy)]
        return [*keys, "policy.names"] if not new.is_traced and filters[0] != filters[1] else keys

    def versions(self, specs: Sequence[Spec]) -> dict[str, str | None]:
        """The base's own `version` of each of `specs` that it has."""
        return {n: self._before[n].version for n in self._names(specs) if n in self._before}

    def warnings(self, specs: Sequence[Spec]) -> dict[str, list[CodedWarning]]:
        """By name, for those of `specs` that the base defines otherwise.

        That includes the one of `lost_cases`.
        """
        found, names = defaultdict(list), self._names(specs)

        def warn(name: str, code: WarningCode, message: str) -> None:
            found[name].append(_warning(code, message))

        for name in filter(self._before.__contains__, names):
            if keys := " and ".join(f"`{key}`" for key in self.affecting_speed(name)):
                warn(
                    name,
                    WarningCode.SETTINGS_CHANGED,
                    f"edits the case's {keys}. Both sides ran with the new settings, so the "
                    "effect of that edit was not measured.",
                )
            if lost := sorted(self._before[name].figures.keys() - self._now[name].figures.keys()):
                said = f"removes the figure {words.some(lost)}, so that was not compared."
                warn(name, WarningCode.FIGURE_LEFT_OUT, said)
        for name, warnings in self.lost_cases(specs).items():
            found[name] += warnings
        return found

    def lost_cases(self, specs: Sequence[Spec]) -> dict[str, list[CodedWarning]]:
        """A warning for the first of `specs`, if a case of the base was removed or lost its tag."""
        names = self._names(specs)
        kept = {*self._now, *(alias.old for alias in self._policy.case_aliases or ())}
        if names and (gone := [name for name in self._before if name not in kept]):
            said = f"removes {words.some(gone)} from the cases"
        elif dropped := self._untagged(names):
            said = f"takes a tag from {words.some(dropped)}"
        else:
            return {}
        return {names[0]: [_warning(WarningCode.CASES_GONE, f"{said}, so that did not run.")]}

    def _untagged(self, running: Sequence[str]) -> list[str]:
        """The other cases that have lost a tag of the running ones, by which they were chosen."""
        tags = {tag for name in running for tag in self._now[name].tags}
        others = (name for name in self._before if name in self._now and name not in running)
        return [n for n in others if tags & {*self._before[n].tags} - {*self._now[n].tags}]

    def _names(self, specs: Sequence[Spec]) -> list[str]:
        """A command from the command line may have the name of a case, and is not that case."""
        now = self._now
        return [s.name for s in specs if s.name in now and s.settings.folder == now[s.name].folder]


def _warning(code: WarningCode, message: str) -> CodedWarning:
    return CodedWarning(code=code, message=f"This change {message}")
