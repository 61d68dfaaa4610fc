"""Edits of the system that phasewatch was started in. Both sides run in it, so none can show."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from phasewatch_runner.against import jobs
from phasewatch_runner.against.manifests import OF_DOCS, text_of
from phasewatch_runner.against.trees import Trees


class _System(NamedTuple):
    name: str
    signs: tuple[str, ...]  # files or variables, one of which a process inside it sees
    recipe: re.Pattern[str]  # the paths of the files that define it


_SYSTEMS = (
    _System(
        "container",
        (
            "/.dockerenv",
            "/run/.containerenv",
            "/.singularity.d",
            "KUBERNETES_SERVICE_HOST",
            "NVIDIA_REQUIRE_CUDA",  # of NVIDIA's images, for engines that leave no other sign
        ),
        re.compile(
            rf"^(?!{OF_DOCS}|\.devcontainer/|.*(\blint|\bformat|\.(md|py|dockerignore)$))(.*/)?"
            r"((Docker|Container)file.*|.*\.[Dd]ockerfile|Singularity.*|[Aa]pptainer.*\.def)$"
        ),
    ),
    _System("Spack environment", ("SPACK_ENV",), re.compile(r"(^|/)spack\.(yaml|lock)$")),
    _System("Nix shell", ("IN_NIX_SHELL",), re.compile(r"(^|/)(flake\.(nix|lock)|shell\.nix)$")),
)
_NO_INSTRUCTION = re.compile(r"^[ \t]*(#|LABEL |CMD |EXPOSE ).*|\\\r?$", re.MULTILINE)


def system_edits(trees: Trees, base: Path, head: Path) -> Iterator[tuple[str, Path]]:
    """Each kind of system that the sides share and the change edits, with the edited place.

    A file that only one side has is no edit, as the other side did not run without it.
    """
    for system in _SYSTEMS:
        if any(map(_is_seen, system.signs)):
            for place in trees.matching(system.recipe):
                old, new = (_NO_INSTRUCTION.sub("", text_of(root / place)) for root in (base, head))
                if old and new and old.split() != new.split():
                    yield system.name, place
    places = [place for place in trees.matching(jobs.JOB) if not _is_another_workflow(head, place)]
    texts = [{place: text_of(root / place) for place in places} for root in (base, head)]
    if texts[0] != texts[1]:
        before, after = (jobs.Jobs(of_side).preparations() for of_side in texts)
        for place in sorted(before.keys() & after.keys()):
            if before[place] != after[place]:
                yield "job environment", place


def _is_another_workflow(root: Path, place: Path) -> bool:
    """GitHub says which one runs. That may call a reusable one."""
    running = os.environ.get("GITHUB_WORKFLOW_REF", "")
    is_other = running and place.parent == Path(".github/workflows") and f"/{place}@" not in running
    return bool(is_other) and "workflow_call" not in text_of(root / place)


def _is_seen(sign: str) -> bool:
    return Path(sign).exists() if sign.startswith("/") else sign in os.environ
