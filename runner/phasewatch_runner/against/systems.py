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

    def texts(pattern: re.Pattern[str]) -> Iterator[tuple[Path, str, str]]:
        found = ((p, text_of(base / p), text_of(head / p)) for p in trees.matching(pattern))
        return ((place, old, new) for place, old, new in found if old and new and old != new)

    for system in _SYSTEMS:
        if any(map(_is_seen, system.signs)):
            for place, old, new in texts(system.recipe):
                if _NO_INSTRUCTION.sub("", old).split() != _NO_INSTRUCTION.sub("", new).split():
                    yield system.name, place
    for place, old, new in texts(jobs.JOB):
        before, after = (jobs.preparation(t, place.suffix in (".yml", ".yaml")) for t in (old, new))
        if before is not None and after is not None and before != after:
            yield "job environment", place


def _is_seen(sign: str) -> bool:
    return Path(sign).exists() if sign.startswith("/") else sign in os.environ
