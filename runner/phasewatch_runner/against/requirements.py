"""Versions of Python packages that the sides ask for, and that one environment cannot give both."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from phasewatch_runner.against import installs
from phasewatch_runner.against.trees import Trees

_MANIFEST = re.compile(
    r"(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)$|(^|/)"
    r"(pyproject\.toml|setup\.(py|cfg)|env[^/]*\.ya?ml|[^/]*(\.lock|lock\.ya?ml|lock[^/]*\.toml))$"
)
_NAME = r"(?<![\w.-])([A-Za-z][\w.-]*?)"
_CLAUSE = r"[<>=!~]=? *\d[\w.*+!]*"
_REQUIREMENT = re.compile(rf"{_NAME}(?:\[[\w, -]*\])? *({_CLAUSE}(?: *, *{_CLAUSE})*)")
_ARCHIVE = re.compile(rf"{_NAME}-(\d+\.[\w.+!]*?)(?:[-%]|\.tar|\.zip)")  # as lock files name them


class Unmet(NamedTuple):
    """A package that a side ran with, in a version that its own `manifest` does not ask for."""

    package: str
    version: str
    manifest: Path


def unmet(trees: Trees, own: Path, other: Path, loaded: Collection[Path]) -> Iterator[Unmet]:
    """The packages of the `loaded` files whose version fails what only the root `own` requires."""
    sites = sorted({str(site) for site in map(installs.site_of, loaded) if site})
    for manifest in trees.matching(_MANIFEST) if sites else ():
        ours, theirs = (_text(root / manifest) for root in (own, other))
        if ours == theirs:
            continue
        alike = required(theirs)
        for name, specifiers in sorted(required(ours).items()):
            if not (edited := specifiers - alike.get(name, set())):
                continue
            for found in distributions(name=name, path=sites):
                if not _allows(edited, found.version) and _is_loaded(found, loaded):
                    yield Unmet(name, found.version, manifest)


def required(text: str) -> Mapping[str, set[str]]:
    """By package, each version specifier in a requirements, project, environment or lock file."""
    found, text = defaultdict(set), re.sub(r"(?<!\S)#[^\r\n]*", "", text)
    for name, clauses in _REQUIREMENT.findall(text):
        # For conda, =1.26 is any release of that series.
        specifier = re.sub(r"^=([\d.]*\d).*", r"==\1.*", clauses.replace(" ", ""))
        found[str(canonicalize_name(name))].add(specifier)
    for name, version in _ARCHIVE.findall(text):
        found[str(canonicalize_name(name))].add(f"=={version}")
    return found


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return (content := file.read_bytes()).decode(json.detect_encoding(content), "replace")
    return ""


def _allows(specifiers: Collection[str], version: str) -> bool:
    """Any one will do, since markers give a package one for each platform."""
    with suppress(ValueError):
        return any(SpecifierSet(each).contains(version, prereleases=True) for each in specifiers)
    return False


def _is_loaded(package: Distribution, loaded: Collection[Path]) -> bool:
    """An editable install runs each side's own code, whatever version it gives itself."""
    if '"editable": true' in (package.read_text("direct_url.json") or ""):
        return False
    files = package.files
    return not files or any(Path(str(file.locate())) in loaded for file in files)
