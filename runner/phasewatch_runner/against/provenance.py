"""Proof that each side ran its own code. One that ran the other's would hide every change."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

from phasewatch.errors import PhasewatchError
from phasewatch.model.warnings import CodedWarning
from phasewatch.readers.nsys.tool import Nsys, cache_folder
from phasewatch_runner.against import copies, installs, julia
from phasewatch_runner.against.elsewhere import Elsewhere
from phasewatch_runner.against.installs import Install
from phasewatch_runner.against.loaded import Loaded, shared_and_written
from phasewatch_runner.against.trees import Trees, identity
from phasewatch_runner.against.unmeasured import Unmeasured, as_message
from phasewatch_runner.capture import witness
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.witness import Note, NoteKind

_IN_THE_OTHER_FOLDER = (
    "Use relative paths in scripts and in the launcher, and give each side a `build`. If the sides "
    "may share that file, link to it in `setup`."
)
_INSTALLED = (
    "Both sides share what is installed. Have `build` put it into each side's own folder, or for "
    "Python use `pip install --editable`."
)
_ONE_PLACE = (
    "Have `build` write into the project's folder, and use relative paths. Start a Python that it "
    "installs with `sh -c`."
)
_DEVELOPED = (
    "Start Julia with `--project`, in an environment inside the project that names the package by "
    "a relative path."
)
_BARE = (
    "Start Python without -I or -E, and have scripts add to PYTHONPATH, not replace or clear it."
)


class ForeignCode(Exception):
    """A side has loaded code that is not its own. The text is for the case's failure."""


class Provenance:
    """Judges the runs of one case. It remembers what it has seen, so use it after the builds.

    `warning` is what `unmeasured` makes of the files that the runs so far have loaded.
    """

    def __init__(self, checkouts: Sequence[Checkout]) -> None:
        sides = [checkout for checkout in checkouts if isinstance(checkout, Elsewhere)]
        self._last_set_up = max((s.set_up for s in sides), key=lambda r: r.start, default=range(0))
        self._judges: dict[Checkout, _Judge] = {}
        self._unmeasured: Unmeasured | None = None
        self.warning: CodedWarning | None = None
        if sides:
            trees = Trees(sides[0].head, [side.root for side in sides])
            self._judges = {side: _Judge(trees, side, self._last_set_up.start) for side in sides}
        if len(sides) > 1:
            base, *_, head = (judge.loaded for judge in self._judges.values())
            self._unmeasured = Unmeasured(trees, base, head, self._last_set_up)

    def require_own_code(
        self, checkout: Checkout, traces: Path, builds: Mapping[Checkout, range]
    ) -> None:
        """Raises `ForeignCode` if the run that left `traces` loaded another side's code.

        `builds` has when each side was last built, as by `time.time_ns`.
        """
        if not (judge := self._judges.get(checkout)):
            return
        for side, each in self._judges.items():
            each.loaded.build = builds.get(side, range(0))
        notes = witness.notes_in(traces / witness.FOLDER)
        is_news = not notes <= judge.judged
        own = (f"the {checkout.label} {fault}" for fault in judge.faults(notes))
        if fault := next(chain(own, self._overwritten()), None):
            raise ForeignCode(as_message(f"There is no verdict, since {fault}"))
        if is_news and self._unmeasured and not self.warning:
            self.warning = self._unmeasured.warning()

    def _overwritten(self) -> Iterator[str]:
        writers, sides = {}, [judge.loaded for judge in self._judges.values()]
        if all(builds := [side.build for side in sides]):
            writers["the later build"] = max(builds, key=lambda when: when.start)
        # What `setup` wrote may be a mere dependency, unless it is all the code that they run.
        if not any(side.has_own_code for side in sides):
            writers["`setup`"] = self._last_set_up
        for writer, when in writers.items():
            for file in shared_and_written(sides, when):
                yield f'both sides loaded "{file}", which {writer} wrote. {_ONE_PLACE}'


class _Judge:
    """For one side. A fault is the end of a sentence, and a remedy."""

    def __init__(self, trees: Trees, side: Elsewhere, began_ns: int) -> None:
        self._trees, self._own, self._began_ns = trees, (own := side.root), began_ns
        self._others = [root for root in trees.roots if root != own]
        self.judged, self._bare_paths = set[Note](), set[Path]()
        self.loaded = Loaded(own, setup_command=side.setup_command, set_up=side.set_up)
        self._identity = cache(identity)
        self._installs = cache(lambda site: list(installs.local_installs(site)))
        self._differs = cache(lambda other, folder: trees.differ(own, other, folder))
        self._tools = [witness.PYTHON_HOOK.resolve(), cache_folder().resolve()]
        with suppress(PhasewatchError):
            self._tools.append(Nsys.find().program.resolve().parent)

    def faults(self, notes: set[Note]) -> Iterator[str]:
        self._bare_paths = {
            Path(os.path.realpath(p)) for kind, p in notes if kind == NoteKind.BARE_PATH
        }
        for kind, path in sorted(notes - self.judged):
            # An argument may be any text, and a file may be gone.
            with suppress(OSError, RuntimeError):
                if fault := self._fault(kind, Path(path)):
                    yield fault
            self.judged.add((kind, path))

    def _fault(self, kind: NoteKind, path: Path) -> str | None:
        if kind == NoteKind.ABSENT:
            self.loaded.absent.add(str(path))
            return None
        if kind == NoteKind.BARE_PYTHON:
            return self._bare_python(path)
        path = path.resolve()
        if kind == NoteKind.BARE_PATH:
            return self._bare_path(path)
        if kind == NoteKind.FOLDER:
            self.loaded.copies += copies.foreign_copies(
                self._trees, self._own, path, self._began_ns
            )
            return None
        root = self._trees.holding(path)
        self.loaded.has_own_code |= root == self._own and path.is_file()
        if root and kind == NoteKind.BINARY:
            self.loaded.binaries.add(path)
        if root == self._own or any(map(path.is_relative_to, self._tools)):
            return None
        if root:
            return self._from_another_folder(kind, root, path.relative_to(root))
        self.loaded.outside.add(path)
        if kind == NoteKind.BINARY and not installs.site_of(path):
            self.loaded.libraries.add(path)
        return self._installed_copy(kind, path) or self._julia_package(kind, path)

    def _julia_package(self, kind: NoteKind, image: Path) -> str | None:
        for source in julia.sources_of(image) if kind == NoteKind.BINARY else ():
            if root := self._trees.holding(source := source.resolve()):
                self.loaded.has_own_code |= root == self._own
                if self._trees.is_edited(self._own, root, place := source.relative_to(root)):
                    return f'loaded "{place}" from {self._whose(root)} folder. {_DEVELOPED}'
        return None

    def _from_another_folder(self, kind: NoteKind, root: Path, place: Path) -> str | None:
        loaded, own = self._identity(root / place), self._identity(self._own / place)
        # An argument that this side has no version of is likely data, which they may share.
        if not loaded or loaded == own or (kind == NoteKind.SCRIPT and not own):
            return None
        return f'loaded "{place}" from {self._whose(root)} folder. {_IN_THE_OTHER_FOLDER}'

    def _installed_copy(self, kind: NoteKind, file: Path) -> str | None:
        origin = self._origin_of(file)
        for place in self._trees.namesakes(file):
            own = self._identity(self._own / place)
            versions = {self._identity(root / place): root for root in self._others}
            if not own or versions.keys() <= {own, None} or self._identity(file) in (own, None):
                continue
            if root := versions.get(self._identity(file)):
                return f'loaded an installed copy of {self._whose(root)} "{place}". {_INSTALLED}'
            if origin and file.suffix == ".py" and _could_install(place, file):
                return f'loaded an installed copy of "{place}" that is not its own. {_INSTALLED}'
        # pip compiles elsewhere, so that neither folder holds such a file to compare with.
        if origin and file.suffix == ".so" and (root := self._foreign(origin)):
            built = f"was built from {self._whose(root)} folder"
            return f'loaded "{file.name}", which {built} and installed. {_INSTALLED}'
        return None

    def _origin_of(self, file: Path) -> Path | None:
        """The folder of the project from which `file` was installed, if it was."""
        site = installs.site_of(file)
        found = (each for each in self._installs(site) if file in each.files) if site else ()
        return next(filter(None, map(self._sources, found)), None)

    def _sources(self, install: Install) -> Path | None:
        if not (root := self._trees.holding(install.source)):
            return None
        if install.source.is_dir():
            return install.source
        # A wheel in the project's folder may be a stranger's, unless its packages are there too.
        packages = (file for file in install.files if file.name == "__init__.py")
        own = (_could_install(p, file) for file in packages for p in self._trees.namesakes(file))
        return root if any(own) else None

    def _foreign(self, folder: Path) -> Path | None:
        """The other root that holds `folder`, if this side's version of it is not the same."""
        root = self._trees.holding(folder)
        if root and root != self._own and self._differs(root, folder.relative_to(root)):
            return root
        return None

    def _bare_python(self, python: Path) -> str | None:
        for site in installs.sites_of(python):
            sources = filter(None, map(self._sources, self._installs(site)))
            for folder in (*installs.linked_folders(site), *sources):
                if not self._is_shadowed(folder) and (fault := self._bare_path(folder)):
                    return fault
        return None

    def _is_shadowed(self, folder: Path) -> bool:
        """Whether a script has put this side's version of the folder's packages on PYTHONPATH."""
        if not (root := self._trees.holding(folder)):
            return False
        own = self._own / folder.relative_to(root)
        return (own / "src" if (own / "src").is_dir() else own) in self._bare_paths

    def _bare_path(self, folder: Path) -> str | None:
        if root := self._foreign(folder):
            imports = f"which then imports {self._whose(root)} code"
            return f"started a Python without phasewatch's PYTHONPATH, {imports}. {_BARE}"
        return None

    def _whose(self, root: Path) -> str:
        return "the head's" if root == self._trees.head else "the other side's"


def _could_install(place: Path, file: Path) -> bool:
    """Whether `place` ends in the path that `file` has below site-packages."""
    parts = file.relative_to(installs.site_of(file) or file.parent).parts
    return place.parts[-len(parts) :] == parts
