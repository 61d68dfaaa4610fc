"""Comparing the Python and conda packages that each side requires with those that it ran with."""

import json
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name

from phasewatch_runner.against import installs, manifests
from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.manifests import meets


class RequirementEdits:
    """How the manifests at these `places` differ between two roots."""

    def __init__(self, base: Path, head: Path, places: Sequence[Path]) -> None:
        texts = {p: (manifests.text_of(base / p), manifests.text_of(head / p)) for p in places}
        self.files = [place for place, (old, new) in texts.items() if old != new]
        self._of_all = _Edit([texts[place] for place in self.files])
        # conda has packages with names such as python and yaml, which are mere words elsewhere.
        self._of_conda = _Edit([texts[p] for p in self.files if manifests.OF_CONDA.search(str(p))])

    def unmeasured(self, base: Loaded, head: Loaded) -> Iterator[str]:
        """The edits that no run can show, as "with numpy 2.1.0" or "without numba"."""
        shared = base.outside & head.outside
        for package in _installed_with(shared):
            if self._edit_for(package).could_replace(package) and _is_loaded(package, shared):
                yield f"with {package.name} {package.version}"
        old, new = _own_packages(base, head), _own_packages(head, base)
        for name, package in new.items():
            is_same = _build_and_version(old.get(name)) == _build_and_version(package)
            if is_same and self._edit_for(package).replaces(package):
                yield f"with {package.name} {package.version}"
        is_one_python = any(file.match("encodings/__init__.py") for file in shared)
        if is_one_python and self._of_all.has_new_ceiling("python"):
            yield "with one Python"
        for module in sorted((base.absent & head.absent) - sys.stdlib_module_names):
            name = canonicalize_name(module)
            # A build for one CUDA release has an ending, as cupy-cuda12x has for cupy.
            if any(each == name or each.startswith(f"{name}-cu") for each in self._of_all.dropped):
                yield f"without {module}"

    def _edit_for(self, package: Distribution) -> "_Edit":
        return self._of_conda if isinstance(package, installs.CondaPackage) else self._of_all


class _Edit:
    """The edit of some manifests, taken together, so that moving a requirement is no edit."""

    def __init__(self, texts: Sequence[tuple[str, str]]) -> None:
        self._texts = ["\n".join(pair[side] for pair in texts) for side in (0, 1)]
        self._before, self._after = map(manifests.required, self._texts)
        self.dropped = self._before.keys() - self._after.keys()

    def could_replace(self, package: Distribution) -> bool:
        """Whether the sides, each installed afresh, might not both get this version."""
        name, source = canonicalize_name(package.name), _source(package)
        if source.get("dir_info", {}).get("editable"):  # each side runs its own code
            return False
        if git := source.get("vcs_info"):
            revisions = filter(None, [git.get("commit_id", "")[:7], git.get("requested_revision")])
            if any(len({each in text for text in self._texts}) > 1 for each in revisions):
                return True
        if name in self.dropped or self.replaces(package):
            return True
        return self.has_new_ceiling(name) and not self._keeps(package)

    def replaces(self, package: Distribution) -> bool:
        """Whether one of the sides cannot have this version."""
        before, after = self._clauses(canonicalize_name(package.name))
        return not all(meets(package, each) for each in before ^ after) and not self._keeps(package)

    def has_new_ceiling(self, name: str) -> bool:
        """Installers take the newest version that is allowed, so a floor alone changes nothing."""
        before, after = self._clauses(name)
        return any(not clause.startswith(">") for clause in before ^ after)

    def _keeps(self, package: Distribution) -> bool:
        """A lock file may hold a version for each platform. Whether ours has stayed."""
        before, after = self._clauses(canonicalize_name(package.name))
        pins = (each for each in before & after if each.startswith("==") and each[-1] != "*")
        return any(meets(package, each) for each in pins)

    def _clauses(self, name: str) -> tuple[set[str], set[str]]:
        return self._before.get(name, set()), self._after.get(name, set())


def differing_packages(base: Loaded, head: Loaded) -> Iterator[str]:
    """The packages in which two environments differ, as "numpy 2.1.0 → 2.2.0"."""

    def versions(own: Loaded, other: Loaded) -> dict[str, str]:
        found = {name: package.version for name, package in _own_packages(own, other).items()}
        return dict.fromkeys(map(canonicalize_name, own.absent), "none") | found

    old, new = versions(base, head), versions(head, base)
    for name in sorted(old.keys() & new.keys()):
        if old[name] != new[name]:
            yield f"{name} {old[name]} → {new[name]}"


def _own_packages(own: Loaded, other: Loaded) -> dict[str, Distribution]:
    """By name, those that a side loaded from an environment which the other does not use.

    Left out are those that were built from a folder, as the project itself may be.
    """
    shared = set(map(installs.home_of, other.outside))
    files = {file for file in own.outside if installs.home_of(file) not in shared}
    from_index = (p for p in _installed_with(files) if "dir_info" not in _source(p))
    return {canonicalize_name(p.name): p for p in from_index if _is_loaded(p, files)}


def _build_and_version(package: Distribution | None) -> list[str]:
    return [*(package.metadata.get_all("Build") or ()), package.version] if package else []


def _installed_with(files: Collection[Path]) -> Iterator[Distribution]:
    """All packages of the environments that these files lie in."""
    homes = sorted(filter(None, set(map(installs.home_of, files))))
    return (package for home in homes for package in installs.packages_in(home) if package.name)


def _source(package: Distribution) -> dict[str, dict[str, str]]:
    """Where it was installed from, if not from an index (PEP 610)."""
    with suppress(ValueError):
        return dict(json.loads(package.read_text("direct_url.json") or "{}"))
    return {}


def _is_loaded(package: Distribution, loaded: Collection[Path]) -> bool:
    files = package.files
    return not files or any(Path(str(file.locate())) in loaded for file in files)
