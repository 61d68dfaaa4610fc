"""Proof that each side ran its own code. One that ran the other's would hide every change."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.nsys.tool import Nsys, cache_folder
from phasewatch_runner.against import installs
from phasewatch_runner.against.elsewhere import Elsewhere
from phasewatch_runner.against.installs import Install
from phasewatch_runner.against.requirements import (
    MANIFEST,
    Imports,
    RequirementEdits,
    differing_packages,
)
from phasewatch_runner.against.trees import Trees, identity
from phasewatch_runner.capture import witness
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.witness import Note, NoteKind

_IN_THE_OTHER_FOLDER = (
    "Use relative paths in scripts and in the launcher, and give each side a `build`. If the sides "
    "may share that file, link to it in `setup`."
)
_INSTALLED = (
    "Both sides share what is installed. Use `pip install --editable`, or have `build` put it into "
    "each side's own folder."
)
_ONE_PLACE = (
    "Have `build` write into the project's folder, and use relative paths. Start a Python that it "
    "installs with `sh -c`."
)
_AFRESH = "This change edits no requirement, so have `build` make each side's environment afresh."
_BARE = (
    "Start Python without -I or -E, and have scripts add to PYTHONPATH, not replace or clear it."
)


class ForeignCode(Exception):
    """A side has loaded code that is not its own. The text is for the case's failure."""


class Provenance:
    """Judges the runs of one case. It remembers what it has seen, so use it after the builds."""

    def __init__(self, checkouts: Sequence[Checkout]) -> None:
        sides = [checkout for checkout in checkouts if isinstance(checkout, Elsewhere)]
        self._last_set_up = max((s.set_up for s in sides), key=lambda r: r.start, default=range(0))
        self._judges: dict[Checkout, _Judge] = {}
        self.warning: CodedWarning | None = None  # of installs, from the runs so far
        if sides:
            trees = Trees(sides[0].head, [side.root for side in sides])
            self._judges = {side: _Judge(trees, side.root) for side in sides}
            base, head = sides[0].root, sides[-1].root
            self._requirements = RequirementEdits(base, head, trees.matching(MANIFEST))

    def require_own_code(self, checkout: Checkout, traces: Path, later_build: range) -> None:
        """Raises `ForeignCode` if the run that left `traces` loaded another side's code.

        `later_build` is when the side that was built second was built, as by `time.time_ns`.
        """
        if not (judge := self._judges.get(checkout)):
            return
        notes, seen = witness.notes_in(traces / witness.FOLDER), len(judge.judged)
        own = (f"the {checkout.label} {fault}" for fault in judge.faults(notes))
        if fault := next(chain(own, self._overwritten(later_build)), None):
            said = f"There is no verdict, since {fault}"
            raise ForeignCode(_printable(said))
        is_news = len(judge.judged) > seen and len(self._judges) > 1
        if is_news and not self.warning and (doubt := next(self._doubts(), None)):
            self.warning = CodedWarning(code=doubt[0], message=_printable(doubt[1]))

    def _overwritten(self, later_build: range) -> Iterator[str]:
        writers = {"the later build": later_build}
        # What `setup` wrote may be a mere dependency, unless it is all the code that they run.
        if not any(judge.ran_own_code for judge in self._judges.values()):
            writers["`setup`"] = self._last_set_up
        for writer, when in writers.items():
            for file in self._written(when):
                yield f'both sides loaded "{file}", which {writer} wrote. {_ONE_PLACE}'

    def _doubts(self) -> Iterator[tuple[WarningCode, str]]:
        """Warnings of installs that are shared and should differ, or differ and should not."""
        base, *_, head = (judge.imports for judge in self._judges.values())
        if not self._requirements.files:
            if packages := list(differing_packages(base, head)):
                said = f"The sides ran with different packages: {words.some(packages)}. {_AFRESH}"
                yield WarningCode.UNLIKE_INSTALLS, said
        elif how := next(self._requirements.unmeasured(base, head), None):
            files = words.some(map(str, self._requirements.files))
            said = (
                f"Both sides ran {how}, although this change edits that requirement (in {files})."
            )
            yield WarningCode.SHARED_INSTALL, f"{said} So the effect of that edit was not measured."
        for file in self._written(self._last_set_up):
            said = (
                f'Both sides loaded "{file}", which `setup` wrote. A change to it would not show.'
            )
            yield WarningCode.SHARED_INSTALL, said

    def _written(self, when: range) -> Iterator[Path]:
        """The binaries outside the project that all sides have loaded, and that date from then."""
        for file in sorted(set.intersection(*(judge.outside for judge in self._judges.values()))):
            with suppress(OSError):
                # A copy can keep an old mtime, and a new hard link, as conda makes, sets the ctime.
                status = file.stat()
                if (status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns) in when:
                    yield file


def _printable(text: str) -> str:
    return words.printable(text).encode(errors="replace").decode()[:2000]


class _Judge:
    """For the side whose code is in `own`. A fault is the end of a sentence, and a remedy."""

    def __init__(self, trees: Trees, own: Path) -> None:
        self._trees, self._own = trees, own
        self._others = [root for root in trees.roots if root != own]
        self.judged, self._bare_paths = set[Note](), set[Path]()
        self.outside = set[Path]()  # the binaries that it loaded from no side's folder or install
        self.imports = Imports(set(), set())
        self.ran_own_code = False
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
            self.imports.absent.add(str(path))
            return None
        if kind == NoteKind.BARE_PYTHON:
            return self._bare_python(path)
        path = path.resolve()
        if kind == NoteKind.BARE_PATH:
            return self._bare_path(path)
        root = self._trees.holding(path)
        self.ran_own_code |= root == self._own and path.is_file()
        if root == self._own or any(map(path.is_relative_to, self._tools)):
            return None
        if root:
            return self._from_another_folder(kind, root, path.relative_to(root))
        self.imports.files.add(path)
        if kind == NoteKind.BINARY and not installs.site_of(path):
            self.outside.add(path)
        return self._installed_copy(kind, path)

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
