"""Edits of the settings. Both sides run by the head's, so no run shows their effect."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch_runner.config import cases
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.loading import LocalProject, counterpart

_AFFECTING_SPEED = ("build", "build_env", "command", "env", "folder", "launcher")


def warnings(
    project: LocalProject, base: Path, specs: Sequence[Spec]
) -> dict[str, list[CodedWarning]]:
    """By the name of each of `specs`, a warning if the folder `base` defines that case otherwise.

    The first also gets one for the cases that only the base has. Faulty settings give none.
    """
    try:
        own = counterpart(project, base)
        before = {spec.name: spec.settings for spec in cases.of_config(own.config)} if own else {}
        now = {spec.name: spec.settings for spec in cases.of_config(project.config)}
    except PhasewatchError:
        return {}
    # A command from the command line may have the name of a case, and is not that case.
    names = [s.name for s in specs if s.name in now and s.settings.folder == now[s.name].folder]
    found = defaultdict(list)
    for name in filter(before.__contains__, names):
        old, new = before[name], now[name]
        if keys := [
            f"`{key}`" for key in _AFFECTING_SPEED if getattr(old, key) != getattr(new, key)
        ]:
            message = (
                f"This change edits the case's {' and '.join(keys)}. Both sides ran with the new "
                "settings, so the effect of that edit was not measured."
            )
            found[name].append(CodedWarning(code=WarningCode.SETTINGS_CHANGED, message=message))
    renamed = {alias.old for alias in project.config.policy.case_aliases or ()}
    if names and (gone := [name for name in before if name not in now and name not in renamed]):
        message = f"This change removes {words.some(gone)} from the cases, so that did not run."
        found[names[0]].append(CodedWarning(code=WarningCode.CASES_GONE, message=message))
    return found
