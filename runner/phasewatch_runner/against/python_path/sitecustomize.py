"""Makes the base's Python import the base's code, although an editable install points to the head.

At exit it lists the modules that were loaded or not found, as `capture.witness` reads them.

This folder is put on PYTHONPATH, so the case's own interpreter runs this, whatever its version.
"""

from __future__ import annotations

import atexit
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

_HEAD = os.environ.get("PHASEWATCH_HEAD", "")
_BASE = os.environ.get("PHASEWATCH_BASE", "")
_OTHERS = list(filter(None, os.environ.get("PHASEWATCH_OTHERS", "").split(os.pathsep)))
_WITNESS = os.environ.get("PHASEWATCH_WITNESS", "")
_ABSENT: set[str] = set()
# A longer comment or path moves all arrays on the heap within their cache lines, which can make a
# phase 30% slower in every run. Moving them at random turns that bias into noise.
_PADDING = bytearray(100_000 + 16 * (os.urandom(1)[0] % 4))


def _in_base(path: str) -> str | None:
    """An environment that lies in the project's folder is not the project."""
    real = os.path.realpath(path) + os.sep
    shared = (_BASE, os.path.realpath(sys.prefix))
    root = next((each for each in (*_OTHERS, _HEAD) if real.startswith(each + os.sep)), None)
    if not root or any(real.startswith(p + os.sep) for p in shared):
        return None
    return None if "-packages" + os.sep in real else (_BASE + real[len(root) :]).rstrip(os.sep)


class _Redirect:
    """For editable installs that use an import hook, and code that extends sys.path itself."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (f for f in sys.meta_path if f is not cls and hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not spec and path is None:
            _ABSENT.add(name)
        if not spec or not spec.has_location or not (own := _in_base(str(spec.origin))):
            return spec
        if not os.path.exists(own):
            raise ModuleNotFoundError(
                f"the base has no {own}; if it is built, give phasewatch.toml a `setup`", name=name
            )
        return spec_from_file_location(name, own)


def _list_modules() -> None:
    notes = [os.fsencode(f"absent {name}\0") for name in list(_ABSENT)]
    for module in list(sys.modules.values()):
        if issubclass(type(module), type(sys)):
            # Asked in the usual way, a lazy module would load itself.
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str):
                notes.append(os.fsencode(f"module {os.path.abspath(file)}\0"))
    try:
        with open(os.path.join(_WITNESS, f"python-{os.urandom(8).hex()}"), "wb") as stream:
            stream.writelines(notes)
    except OSError:
        pass  # this node or container does not see the run's folder


def _run_the_real_one() -> None:
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
if _HEAD and _BASE:
    sys.path[:] = [_in_base(entry) or entry if entry else entry for entry in sys.path]
    sys.meta_path.insert(0, _Redirect)
if _WITNESS:
    atexit.register(_list_modules)
_run_the_real_one()
