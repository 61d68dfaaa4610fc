"""From settings to the cases to run: defaults, the matrix, and selection."""

import glob
import hashlib
import math
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from phasewatch import words
from phasewatch.errors import PhasewatchError, about
from phasewatch.model.base import MAX_CASES, MAX_LABEL, first_fault
from phasewatch.model.case import LAUNCHED_RANKS
from phasewatch.model.policy import matches_case
from phasewatch_runner.config.schema import CaseSettings, Config

_INTERPRETERS = re.compile(r"python[\d.]*|julia|bash|sh|env|uv|run|node|mpiexec|mpirun|srun")


@dataclass(frozen=True)
class Spec:
    """One case, ready to run."""

    name: str
    settings: CaseSettings
    parameters: dict[str, str] = field(default_factory=dict)

    def fingerprint(self, project: Path) -> dict[str, str]:
        """The facts that define the case's problem: parameters, version and digests of inputs.

        The command is free to change. Raises `PhasewatchError` if an input matches no file.
        """
        settings = self.settings
        facts = {f"parameter {name}": value for name, value in self.parameters.items()}
        facts |= {"version": settings.version} if settings.version else {}
        facts |= {LAUNCHED_RANKS: str(settings.ranks)} if settings.trace_ranks else {}
        return facts | {f"input {p}"[:MAX_LABEL]: _digest(project, p) for p in settings.inputs}


def _digest(project: Path, pattern: str) -> str:
    root = Path("/") if pattern.startswith("/") else project
    found = sorted(root.glob(pattern.lstrip("/")))
    files = [f for path in found for f in sorted(path.rglob("*")) or [path] if f.is_file()]
    if not files:
        raise PhasewatchError(f'the input "{pattern}" matches no file in {root}.')
    digest = hashlib.sha256()
    for file in files:
        with about(file), file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:12]


def of_command(config: Config, command: Sequence[str], name: str | None) -> Spec:
    """The case for a command from the command line, which runs as it is in the current folder.

    With no `name`, it is named after its program. It takes only some of the `defaults`.
    """
    stems = (Path(word).stem for word in command if re.fullmatch(r"[^-\d][\w./~+-]*", word))
    name = name or next((s for s in stems if s and not _INTERPRETERS.fullmatch(s)), "default")
    if len(name) > MAX_LABEL:
        raise PhasewatchError(f"a case's name is limited to {MAX_LABEL} characters.")
    kept = {
        key: getattr(config.defaults, key)
        for key in ("timeout", "runs", "warmup", "lockstep", "capture", "env")
    }
    # Not validated: a word of a command line may be longer, or less UTF-8, than a setting.
    update = kept | {"command": list(command), "folder": str(Path.cwd())}
    return Spec(name, CaseSettings().model_copy(update=update))


def of_config(config: Config) -> list[Spec]:
    """The cases in the file's order, with the defaults applied and each matrix expanded.

    Raises `PhasewatchError`, which names the faulty case.
    """
    defaults = config.defaults.model_dump(exclude_unset=True)
    specs: list[Spec] = []
    for name, case in config.cases.items():
        with about(f"cases.{name}"):
            specs += _expanded(name, _overlaid(defaults, case.model_dump(exclude_unset=True)))
    return specs


def _overlaid(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    tables = {k: defaults[k] | v for k, v in own.items() if isinstance(defaults.get(k), dict)}
    return defaults | own | tables


def _expanded(name: str, values: dict[str, Any]) -> Iterator[Spec]:
    matrix = values.pop("matrix", {})
    if math.prod(map(len, matrix.values())) > MAX_CASES:
        raise PhasewatchError(f"its matrix has more than the limit of {MAX_CASES:,} cases.")
    for row in dict.fromkeys(product(*(map(_written, choices) for choices in matrix.values()))):
        parameters = dict(zip(matrix, row, strict=True))
        filled = {k: v if k == "figures" else _filled(v, parameters) for k, v in values.items()}
        if isinstance(ranks := filled.get("ranks"), str):
            if not ranks.isdecimal():
                raise PhasewatchError(f'ranks is "{ranks}", which is no number.')
            filled["ranks"] = int(ranks)
        suffix = ",".join(f"{key}={value}" for key, value in parameters.items())
        try:
            spec = Spec(f"{name}[{suffix}]" if suffix else name, CaseSettings(**filled), parameters)
        except ValidationError as error:
            raise PhasewatchError(f"{first_fault(error)}.") from error
        if len(spec.name) > MAX_LABEL:
            raise PhasewatchError(f"with its parameters, its name is over {MAX_LABEL} characters.")
        yield spec


def _written(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _filled(value: Any, parameters: dict[str, str]) -> Any:
    """Only `{parameter}` is replaced; other braces belong to the command."""
    if isinstance(value, str):
        return re.sub(r"(?<!\$)\{([^{}]+)\}", lambda found: _parameter(found[1], parameters), value)
    if isinstance(value, list):
        return [_filled(item, parameters) for item in value]
    if isinstance(value, dict):
        return {key: _filled(item, parameters) for key, item in value.items()}
    return value


def _parameter(name: str, parameters: dict[str, str]) -> str:
    near = get_close_matches(name, parameters, n=1, cutoff=0.7)
    if near and name not in (*parameters, "ranks", "command"):
        raise PhasewatchError(f"{{{name}}} is not in its matrix. Did you mean {{{near[0]}}}?")
    return parameters.get(name, f"{{{name}}}")


def select(
    specs: Sequence[Spec],
    patterns: Sequence[str],
    tags: Sequence[str],
    changed: Collection[str] | None,
) -> list[Spec]:
    """The cases that match a pattern, have a tag, and depend on one of the `changed` paths.

    No patterns, no tags or None leaves that test out. A pattern or tag that fits no case raises
    `PhasewatchError`; a change that touches none gives an empty list.
    """
    for pattern in patterns:
        if not any(matches_case(pattern, spec.name) for spec in specs):
            known = words.some((spec.name for spec in specs), 10)
            raise PhasewatchError(f'no case matches "{pattern}". The cases are {known}.')
    for tag in tags:
        if not any(tag in spec.settings.tags for spec in specs):
            known = words.some((t for spec in specs for t in spec.settings.tags), 10) or "none"
            raise PhasewatchError(f'no case has the tag "{tag}". The tags are {known}.')
    return [
        spec
        for spec in specs
        if (not patterns or any(matches_case(pattern, spec.name) for pattern in patterns))
        and (not tags or not set(tags).isdisjoint(spec.settings.tags))
        and (changed is None or _touched(spec, changed))
    ]


def unmatched_paths(specs: Sequence[Spec], files: Collection[str]) -> list[str]:
    """Those of the cases' `paths` that cover none of the files, each once."""
    paths = dict.fromkeys(path for spec in specs for path in spec.settings.paths)
    return [p for p in paths if not any(_covers(_as_glob(p), file) for file in files)]


def _touched(spec: Spec, changed: Collection[str]) -> bool:
    """A case that names no paths may depend on any."""
    settings = spec.settings
    globs = [*map(_as_glob, settings.paths), *settings.inputs]
    return not settings.paths or any(_covers(each, path) for each in globs for path in changed)


@cache
def _as_glob(path: str) -> str:
    """Only `*` is special in `paths`, while `inputs` are globs."""
    return glob.escape(path).replace("[*]", "*")


def _covers(pattern: str, path: str) -> bool:
    """Whether the glob matches `path` or a folder above it. Its `*` also matches a slash.

    It also covers a path that it lies below, as git lists a submodule without its files.
    """
    pattern = posixpath.normpath(pattern).replace("**/", "*")
    is_matched = fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")
    return is_matched or pattern.startswith(f"{path}/") or pattern == "."
