"""Finding and reading the project's settings."""

import json
import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from phasewatch.errors import PhasewatchError, about
from phasewatch_runner.config.schema import Config

FILE = "phasewatch.toml"
_PYPROJECT = "pyproject.toml"
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class LocalProject:
    """A project as the runner sees it: a folder and its settings."""

    folder: Path  # what relative paths start from
    config: Config
    file: Path | None = None


def load(file: Path | None = None) -> LocalProject:
    """The settings in `file`, or else the nearest from here up to the top of the repository.

    If there are none, it gives the defaults. Raises `PhasewatchError` for a faulty file.
    """
    if file:
        config = _read(file)
        if config is None:
            raise PhasewatchError(f"{file} has no [tool.phasewatch] table.")
        return LocalProject(file.absolute().parent, config, file)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if project := load_from(folder):
            return project
        if (folder / ".git").exists():
            break
    return LocalProject(Path.cwd(), Config())


def load_from(folder: Path) -> LocalProject | None:
    """The settings in this folder's phasewatch.toml, or else its pyproject.toml; None if neither.

    No parent folder is searched. Raises `PhasewatchError` for a faulty file.
    """
    for file in (folder / FILE, folder / _PYPROJECT):
        if file.is_file() and (config := _read(file)) is not None:
            return LocalProject(folder, config, file)
    return None


def counterpart(project: LocalProject, folder: Path) -> LocalProject | None:
    """Another commit's version of these settings, from its `folder`; None if it has none.

    Raises `PhasewatchError` for a faulty file.
    """
    if project.file and project.file.name not in (FILE, _PYPROJECT):
        file = folder / project.file.name
        return load(file) if file.is_file() else None
    return load_from(folder)


def _read(file: Path) -> Config | None:
    with about(file):
        if file.stat().st_size > _MAX_BYTES:
            raise PhasewatchError("it is larger than the limit of 1 MB. Is this the right file?")
        content = file.read_bytes()
        if file.name == _PYPROJECT and b"phasewatch" not in content.replace(b"\0", b""):
            return None
        try:
            data = tomllib.loads(content.decode(json.detect_encoding(content)))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise PhasewatchError(f"line {line} is not UTF-8. Save the file as UTF-8.") from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise PhasewatchError(f"this is not valid TOML: {error}.") from error
        if file.name == _PYPROJECT or "tool" in data:
            tools = data.get("tool")
            if not isinstance(tools, dict) or "phasewatch" not in tools:
                return None
            data = tools["phasewatch"]
        try:
            return Config.model_validate(data)
        except ValidationError as error:
            raise PhasewatchError(_explained(error)) from error


def _explained(error: ValidationError) -> str:
    # A mistyped key also makes the right one missing; the typo is the cause.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    place = [str(part) for part in fault["loc"] if "-" not in str(part) or "[" not in str(part)]
    place = [part for part in place if not part.startswith("constrained-")]
    if fault["type"] != "extra_forbidden":
        return f"{'.'.join(place)}: {fault['msg'].removeprefix('Value error, ')}.".removeprefix(
            ": "
        )
    valid = _keys_at(Config, fault["loc"][:-1])
    nearest = get_close_matches(place[-1].lower(), valid, n=1, cutoff=0.5)
    hint = (
        f'Did you mean "{nearest[0]}"?' if nearest else f"The keys there are: {', '.join(valid)}."
    )
    return f"{'.'.join(place)} is no key. {hint}"


def _keys_at(model: type[BaseModel], place: tuple[int | str, ...]) -> list[str]:
    if not place:
        return list(model.model_fields)
    kind: Any = model.model_fields[str(place[0])].annotation
    if inner := get_args(kind):  # a list or table of tables: the next step is its index or name
        return _keys_at(inner[-1], place[2:])
    return _keys_at(kind, place[1:])
