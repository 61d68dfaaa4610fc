"""An old object file in a newly linked program gets no all-clear. The builds are real."""

import time

import pytest

from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.stale_builds import stale_builds
from phasewatch_runner.against.trees import Trees
from tests.conftest import need

C = {
    "Makefile": "CFLAGS = -O2\ninclude flags.cfg\nsolver: main.o flux.o\n\tcc $^ -o $@\n",
    "main.c": "int flux(void); int main(void) { return flux(); }\n",
    "flux.c": '#include "inc/grid.h"\n#if 0\n#include "gpu.h"\n#endif\nint flux() { return N; }',
    "flags.cfg": "CPPFLAGS = -O2\n",
    "inc/grid.h": '#  include "sizes.h"\n#include "table.def"\n',
    "inc/table.def": "#define M 1\n",
    "inc/sizes.h": "#define N 1\n",
    "gpu.h": "#define N 1\n",
    "unused.h": "#define N 1\n",
    "plots/Makefile": "FORMAT = html\n",
}
C_WITH_LISTS = C | {"Makefile": C["Makefile"].replace("-O2", "-O2 -MMD") + "-include *.d\n"}
C_READING = C | {
    "Makefile": "CFLAGS = $(shell cat flags.cfg)\nsolver: main.o flux.o\n\tcc $^ -o $@\n",
    "flags.cfg": "-O2",
}
C_RENAMED = C | {
    "Makefile": "solver: main.o flux_cpu.o\n\tcc $^ -o $@\n%_cpu.o: %.c\n\tcc -c $< -o $@\n"
}
FORTRAN = {
    "Makefile": "solver: sizes.o main.o\n\tgfortran $^ -o $@\n%.o: %.f90\n\tgfortran -c $<\n",
    "sizes.f90": "module sizes\ninteger, parameter :: n = 1\ncontains\n"
    "subroutine say\nprint *, 'old'\nend subroutine\nend module\n",
    "main.f90": "USE, non_intrinsic :: Sizes, only: n\nprint *, n\nend\n",
}
RELINK = ("main.c", "flux()", "-flux()")


def edit(root, file, old, new):
    time.sleep(0.02)  # the clock of files ticks coarsely
    text = (root / file).read_text()
    assert old in text
    (root / file).write_text(text.replace(old, new))


@pytest.fixture
def built(sh):
    """Two folders in which `make` has built these files."""
    need("make", "gcc")

    def built(files):
        for side in ("base", "head"):
            for name, text in files.items():
                sh.write(f"{side}/{name}", text)
            sh("make", "-C", side)
        return sh.folder / "base", sh.folder / "head"

    return built


@pytest.fixture
def stale(sh):
    """The names of the stale files and their edits, after the head's `build`."""

    def stale(base, head, build="make"):
        time.sleep(0.02)
        began = time.time_ns()
        time.sleep(0.02)
        sh("sh", "-c", f"cd {head.name}; {build}")
        side = Loaded(head, range(began, time.time_ns()), binaries={head / "solver"})
        found = stale_builds(Trees(head, [base]), side, Loaded(base))
        return [(file.name, str(place)) for file, place in found]

    return stale


@pytest.mark.parametrize(
    ("files", "change", "expected"),
    [
        (C, ("inc/sizes.h", "1", "2"), [("flux.o", "inc/sizes.h")]),
        (C, ("Makefile", "-O2", "-O0"), [("flux.o", "Makefile")]),
        (C, ("Makefile", "flux.o", "\\\n ./flux.o  # all"), []),
        (C, ("plots/Makefile", "html", "pdf"), []),
        (C, ("unused.h", "1", "2"), []),
        (C, ("flags.cfg", "-O2", "-O0"), [("flux.o", "flags.cfg")]),
        (C, ("inc/table.def", "1", "2"), [("flux.o", "inc/table.def")]),
        (C_READING, ("flags.cfg", "-O2", "-O0"), [("flux.o", "flags.cfg")]),
        (C_RENAMED, ("inc/sizes.h", "1", "2"), [("flux_cpu.o", "inc/sizes.h")]),
        (C_WITH_LISTS, ("inc/sizes.h", "1", "2"), []),
        (C_WITH_LISTS, ("gpu.h", "1", "2"), []),
        (C_WITH_LISTS, ("Makefile", "-O2", "-O0"), [("flux.o", "Makefile")]),
        (C | {"Makefile.am": "-O2"}, ("Makefile.am", "-O2", "-O0"), [("flux.o", "Makefile.am")]),
    ],
)
def test_an_object_is_stale_if_it_depends_on_the_edit(built, stale, files, change, expected):
    base, head = built(files)
    edit(head, *change)
    edit(head, *RELINK)
    assert stale(base, head) == expected
    assert stale(base, head, "make -B") == []


@pytest.mark.parametrize(
    ("old", "new", "expected"), [("= 1", "= 2", [("main.o", "sizes.mod")]), ("old", "new", [])]
)
def test_so_is_one_that_uses_a_module_whose_interface_changed(built, stale, old, new, expected):
    need("gfortran")
    base, head = built(FORTRAN)
    edit(head, "sizes.f90", old, new)
    assert stale(base, head) == expected


def test_an_object_that_the_base_does_not_build_is_no_part_of_the_program(built, stale, sh):
    base, head = built(C | {"check.c": '#include "unused.h"'})
    sh("make", "-C", "head", "check.o")
    edit(head, "unused.h", "1", "2")
    edit(head, *RELINK)
    assert stale(base, head) == []


@pytest.mark.parametrize(("value", "expected"), [("2", [("flux.o", "inc/sizes.h")]), ("1", [])])
def test_a_header_that_both_sides_have_pulled_counts_too(built, stale, sh, value, expected):
    base, head = built(C | {"flags.cfg": "CPPFLAGS = -g"})
    for root in (base, head):
        edit(root, "inc/sizes.h", "1", value)
    sh("make", "-B", "-C", "base")
    edit(head, *RELINK)
    assert stale(base, head) == expected


@pytest.mark.parametrize(
    ("change", "is_stale"),
    [
        (("inc/sizes.h", "1", "2"), True),
        (("Makefile", "-O2", "-O0"), True),
        (("Makefile", "flux.c", "fast.c"), True),
        (("Makefile", "-O2", "-O2  # enough"), False),
        (("unused.h", "1", "2"), False),
        (("plots/Makefile", "html", "pdf"), False),
    ],
)
def test_a_program_without_object_files_is_held_against_the_same(built, stale, change, is_stale):
    base, head = built(C | {"Makefile": "solver:\n\tcc main.c flux.c -o $@ -O2\n"})
    edit(head, *change)
    assert stale(base, head) == ([("solver", change[0])] if is_stale else [])


def test_nothing_that_a_fresh_build_writes_midway_is_an_edit(built, stale, sh):
    need("gfortran")
    rules = "solver: main.o late.mk sizes.o\n\tgfortran *.o -o $@\nlate.mk:\n\tsleep .02; pwd > $@"
    files = {
        "Makefile": f"{rules}\n%.o: %.f90\n\tgfortran -cpp -c $<\n",
        "main.f90": "#ifdef MPI\nuse sizes\n#endif\nprint *, 1\nend\n",
    }
    base, head = built(FORTRAN | files)
    edit(head, "main.f90", "1", "2")
    sh("make", "-B", "-C", "head")
    assert stale(base, head) == stale(head, base) == []


def test_a_new_hard_link_does_not_make_a_program_new(built, stale):
    base, head = built(C)
    edit(head, *RELINK)
    assert stale(base, head, "ln solver installed") == [("solver", "main.c")]


def test_nor_does_a_copy_of_the_whole_folder(built, stale, sh):
    base, head = built(C)
    edit(head, *RELINK)
    time.sleep(0.02)
    sh("cp", "-a", head, copy := sh.folder / "copy")
    assert stale(base, copy, "true") == [("solver", "main.c")]
    assert stale(base, copy, "make; touch -d 2020-01-01 solver") == []
