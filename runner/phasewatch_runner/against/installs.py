"""What a Python environment has had installed from local folders and wheels."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class Install:
    """A package installed from a local folder or wheel: that source, and the files installed."""

    source: Path
    files: frozenset[Path]


def site_of(file: Path) -> Path | None:
    """The site-packages that `file` lies in."""
    return next((folder for folder in file.parents if folder.name.endswith("-packages")), None)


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
