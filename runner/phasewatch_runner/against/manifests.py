"""Reading which packages a manifest asks for, such as requirements.txt, uv.lock or conda.yaml."""

import json
import re
import tomllib
from collections import defaultdict
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib.metadata import Distribution
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

OF_CONDA = re.compile(
    r"(^|/)((env|conda)[^/]*(/[^/]+)?\.ya?ml|(conda|pixi)[^/]*\.lock|pixi\.toml"
    r"|spec-file[^/]*\.txt)$"
)
OF_DOCS = r"(.*/)?docs?(/|[-_][^/]*$)|.*[-_/]docs?\.\w+$"  # no part of a benchmark
MANIFEST = re.compile(
    rf"^(?!{OF_DOCS}).*"
    r"((requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)$|(^|/)(pyproject\.toml|setup\.(py|cfg)"
    rf"|\.python-version|[^/]*(\.lock|lock\.ya?ml|lock[^/]*\.toml))$|{OF_CONDA.pattern})"
)
_NAME = r"(?<![\w.-])([A-Za-z][\w.-]*?)"
_CLAUSE = r"[<>=!~]=? *\d[\w.*+!]*"
_MENTION = re.compile(rf"{_NAME}(?![\w.-])(?:\[[\w, -]*\])? *({_CLAUSE}(?: *, *{_CLAUSE})*)?")
# As lock files name them. Those of conda end in a build.
_ARCHIVE = re.compile(
    rf"{_NAME}-(\d+\.[\w.+!]*?)"
    r"(?:-([\w.]+)\.(?:conda|tar\.bz2)|(?:[-%][\w.%+-]*)?\.(?:whl|tar|zip))"
)
# An item such as `- fftw=3.3=mpi_*`, or the same with spaces: a series of releases, and a build.
_CONDA_ITEM = re.compile(
    rf"^ *- +[\"']?(?:\S+::)?{_NAME}(?: *= *| +)(?=[\d*])([\w.]*)\*?(?:[= ]([\w.*]+))?",
    re.MULTILINE,
)
# Such as `fftw = "3.3.*"`, or `fftw = { version = ">=3.3", build = "mpi_*" }`.
_PIXI_ITEM = re.compile(r"""^ *["']?([\w.-]+)["']? *= *(["'][\d*<>=!~].*|\{.*)""", re.MULTILINE)


def text_of(file: Path) -> str:
    """A manifest's text, in a form that `required` reads. Empty if there is no such file."""
    with suppress(OSError):
        if file.is_file():
            text = (content := file.read_bytes()).decode(json.detect_encoding(content), "replace")
            if file.name == "pixi.toml":
                return _PIXI_ITEM.sub(_as_conda_item, text)
            return f"python=={text}" if file.name == ".python-version" else text
    return ""


def _as_conda_item(item: re.Match[str]) -> str:
    with suppress(tomllib.TOMLDecodeError):
        spec = tomllib.loads(f"spec = {item[2].strip()}")["spec"]
        if isinstance(spec, str):
            return f"- {item[1]} {spec}"
        if spec.keys() & {"version", "build"}:
            return f"- {item[1]} {spec.get('version', '*')} {spec.get('build', '')}"
    return item[0]


def required(text: str) -> dict[str, set[str]]:
    """Each word of a manifest that could name a package, with the clauses on its version.

    A clause is as in PEP 440, and may be followed by a space and a pattern of conda builds.
    """
    found: dict[str, set[str]] = defaultdict(set)
    text = re.sub(r"(?<!\S)#[^\r\n]*", "", text)
    for name, series, build in _CONDA_ITEM.findall(text):
        clause = f"=={series.rstrip('.')}.*" if series else ""
        found[str(canonicalize_name(name))].update(filter(None, [f"{clause} {build}".rstrip()]))
    for name, clauses in _MENTION.findall(_CONDA_ITEM.sub("", text)):
        # For conda, =1.26 is any release of that series.
        specifier = re.sub(r"^=([\d.]*\d).*", r"==\1.*", clauses.replace(" ", ""))
        found[str(canonicalize_name(name))].update(filter(None, specifier.split(",")))
    for name, version, build in _ARCHIVE.findall(text):
        found[str(canonicalize_name(name))].add(f"=={version} {build}".rstrip())
    return dict(found)


def meets(package: Distribution, clause: str) -> bool:
    """Whether `package` is as a clause of `required` asks. False for one that cannot be read."""
    specifier, _, builds = clause.partition(" ")
    if (
        builds
        and "Build" in package.metadata
        and not fnmatchcase(package.metadata["Build"], builds)
    ):
        return False
    with suppress(ValueError):
        return SpecifierSet(specifier).contains(package.version, prereleases=True)
    return False
