"""Comparing the Python and conda packages that each side requires with those that it ran with."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from phasewatch_runner.against import installs
from phasewatch_runner.against.loaded import Loaded

MANIFEST = re.compile(
    r"(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)$|(^|/)(pyproject\.toml|setup\.(py|cfg)"
    r"|\.python-version|env[^/]*\.ya?ml|[^/]*(\.lock|lock\.ya?ml|lock[^/]*\.toml))$"
)
_NAME = r"(?<![\w.-])([A-Za-z][\w.-]*?)"
_CLAUSE = r"[<>=!~]=? *\d[\w.*+!]*"
_MENTION = re.compile(rf"{_NAME}(?![\w.-])(?:\[[\w, -]*\])? *({_CLAUSE}(?: *, *{_CLAUSE})*)?")
_ARCHIVE = re.compile(rf"{_NAME}-(\d+\.[\w.+!]*?)(?:[-%]|\.tar|\.zip)")  # as lock files name them


class RequirementEdits:
    """How the manifests, such as requirements.txt or uv.lock, differ between two roots.

    `known` are places of manifests. New ones are looked for beside those, and in the root.
    """

    def __init__(self, base: Path, head: Path, known: Sequence[Path]) -> None:
        folders = {Path(), *(place.parent for place in known)}
        beside = {
            file.relative_to(root)
            for root in (base, head)
            for folder in folders
            for file in (root / folder).glob("*")
        }
        texts = {
            place: (_text(base / place), _text(head / place))
            for place in sorted(beside)
            if MANIFEST.search(str(place))
        }
        self.files = [place for place, (old, new) in texts.items() if old != new]
        # Taken together, so that moving a requirement to another file is no edit.
        self._texts = ["\n".join(texts[place][side] for place in self.files) for side in (0, 1)]
        self._before, self._after = map(required, self._texts)

    def unmeasured(self, base: Loaded, head: Loaded) -> Iterator[str]:
        """The edits that no run can show, as "with numpy 2.1.0" or "without numba"."""
        loaded, absent = base.outside & head.outside, base.absent & head.absent
        for package in _installed_with(loaded):
            if self._is_edited(package) and _is_loaded(package, loaded):
                yield f"with {package.name} {package.version}"
        is_one_python = any(file.match("encodings/__init__.py") for file in loaded)
        if is_one_python and self._has_new_ceiling("python"):
            yield "with one Python"
        dropped = self._before.keys() - self._after.keys()
        for module in sorted(absent - sys.stdlib_module_names):
            name = canonicalize_name(module)
            # A build for one CUDA release has an ending, as cupy-cuda12x has for cupy.
            if any(each == name or each.startswith(f"{name}-cu") for each in dropped):
                yield f"without {module}"

    def _is_edited(self, package: Distribution) -> bool:
        """Whether the sides, each installed afresh, might not both get this version."""
        name, source = canonicalize_name(package.name), _source(package)
        if source.get("dir_info", {}).get("editable"):  # each side runs its own code
            return False
        if git := source.get("vcs_info"):
            revisions = filter(None, [git.get("commit_id", "")[:7], git.get("requested_revision")])
            if any(len({each in text for text in self._texts}) > 1 for each in revisions):
                return True
        if name in self._before and name not in self._after:
            return True
        before, after = self._before.get(name, set()), self._after.get(name, set())
        # A lock file may hold a version for each platform, and ours has stayed.
        if any(each.startswith("==") and _meets(package, each) for each in before & after):
            return False
        return self._has_new_ceiling(name) or not all(_meets(package, c) for c in before ^ after)

    def _has_new_ceiling(self, name: str) -> bool:
        """Installers take the newest version that is allowed, so a floor alone changes nothing."""
        clauses = self._before.get(name, set()) ^ self._after.get(name, set())
        return any(not clause.startswith(">") for clause in clauses)


def differing_packages(base: Loaded, head: Loaded) -> Iterator[str]:
    """The packages in which two environments differ, as "numpy 2.1.0 → 2.2.0".

    Left out are those that were built from a folder, as the project itself may be.
    """

    def versions(own: Loaded, other: Loaded) -> dict[str, str]:
        shared = set(map(installs.home_of, other.outside))
        files = {file for file in own.outside if installs.home_of(file) not in shared}
        loaded = (p for p in _installed_with(files) if "dir_info" not in _source(p))
        found = {str(canonicalize_name(p.name)): p.version for p in loaded if _is_loaded(p, files)}
        return dict.fromkeys(map(canonicalize_name, own.absent), "none") | found

    old, new = versions(base, head), versions(head, base)
    for name in sorted(old.keys() & new.keys()):
        if old[name] != new[name]:
            yield f"{name} {old[name]} → {new[name]}"


def required(text: str) -> dict[str, set[str]]:
    """Each word of a manifest that could name a package, with the clauses on its version."""
    found: dict[str, set[str]] = defaultdict(set)
    text = re.sub(r"(?<!\S)#[^\r\n]*", "", text)
    for name, clauses in _MENTION.findall(text):
        # For conda, =1.26 is any release of that series.
        specifier = re.sub(r"^=([\d.]*\d).*", r"==\1.*", clauses.replace(" ", ""))
        found[str(canonicalize_name(name))].update(filter(None, specifier.split(",")))
    for name, version in _ARCHIVE.findall(text):
        found[str(canonicalize_name(name))].add(f"=={version}")
    return dict(found)


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            text = (content := file.read_bytes()).decode(json.detect_encoding(content), "replace")
            return f"python=={text}" if file.name == ".python-version" else text
    return ""


def _installed_with(files: Collection[Path]) -> Iterator[Distribution]:
    """All that is installed in the homes of these files."""
    homes = sorted(filter(None, set(map(installs.home_of, files))))
    return (package for home in homes for package in installs.packages_in(home) if package.name)


def _source(package: Distribution) -> dict[str, dict[str, str]]:
    """Where it was installed from, if not from an index (PEP 610)."""
    with suppress(ValueError):
        return dict(json.loads(package.read_text("direct_url.json") or "{}"))
    return {}


def _meets(package: Distribution, clause: str) -> bool:
    with suppress(ValueError):
        return SpecifierSet(clause).contains(package.version, prereleases=True)
    return False


def _is_loaded(package: Distribution, loaded: Collection[Path]) -> bool:
    files = package.files
    return not files or any(Path(str(file.locate())) in loaded for file in files)
