"""What is installed in Python and conda environments, and where it came from."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote, urlsplit

_CONDA = "conda-meta"


@dataclass(frozen=True)
class Install:
    """A package installed from a local folder or wheel: that source, and the files installed."""

    source: Path
    files: frozenset[Path]


def site_of(file: Path) -> Path | None:
    """The site-packages that `file` lies in."""
    return next((folder for folder in file.parents if folder.name.endswith("-packages")), None)


def home_of(file: Path) -> Path | None:
    """The folder that has the record of `file`'s package: a site-packages, or conda-meta."""
    records = (folder / _CONDA for folder in file.parents)
    return site_of(file) or next(filter(os.path.isdir, records), None)


def packages_in(home: Path) -> Iterable[Distribution]:
    """All that is installed in a folder that `home_of` gave."""
    if home.name == _CONDA:
        return map(CondaPackage, sorted(home.glob("*-*-*.json")))
    return distributions(path=[str(home)])


class CondaPackage(Distribution):
    """A record NAME-VERSION-BUILD.json, in the terms of a Python package.

    Its files include those of the parts that it is split into, as zlib's are in libzlib. A part is
    a dependency with the same version.
    """

    def __init__(self, record: Path) -> None:
        self._record = record

    def read_text(self, filename: str) -> str | None:
        name, version, build = self._record.stem.rsplit("-", 2)
        if filename == "METADATA":
            return f"Name: {name}\nVersion: {version}\nBuild: {build}\n"
        if filename == "SOURCES.txt":  # a plain list of files
            with suppress(OSError, ValueError, LookupError, TypeError):
                own = json.loads(self._record.read_bytes())
                patterns = (f"{each.split()[0]}-{version}-*.json" for each in own["depends"])
                parts = (file for each in patterns for file in self._record.parent.glob(each))
                records = own, *(json.loads(part.read_bytes()) for part in parts)
                return "\n".join(file for record in records for file in record["files"])
        return None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return self._record.parents[1] / path


def sites_of(python: Path) -> list[Path]:
    """The site-packages folders of an interpreter, found from its path without running it.

    `python` must not be resolved: in a virtual environment it is a link that leads out.
    """
    prefix = python.parent.parent
    prefixes = [prefix]
    if not os.path.lexists(prefix / "pyvenv.cfg"):
        prefixes += [prefix / "local", Path("~/.local").expanduser()]
    return [site for each in prefixes for site in each.glob("lib/python*/*-packages")]


def local_installs(site: Path) -> Iterator[Install]:
    """The packages in `site` whose direct_url.json (PEP 610) names a local folder or wheel.

    A record that cannot be read is skipped.
    """
    for record in site.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            if (url := urlsplit(json.loads(record.read_bytes())["url"])).scheme == "file":
                files = Distribution.at(record.parent).files or []
                yield Install(Path(unquote(url.path)).resolve(), frozenset(site / f for f in files))


def linked_folders(site: Path) -> Iterator[Path]:
    """The absolute folders that the .pth files of `site` put on sys.path.

    Editable installs work that way.
    """
    for file in site.glob("*.pth"):
        with suppress(OSError):
            for line in re.findall(rb"(?m)^/[^\r\n\0]*", file.read_bytes()):
                yield Path(os.fsdecode(line)).resolve()
