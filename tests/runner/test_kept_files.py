"""What the head keeps from earlier, or the sides share outside, hides no change.

The files of CMake, Meson and Julia are written here, in the form that those programs give them.
"""

import json
import os
import shutil
import sys
import time

import pytest

from phasewatch import Policy
from phasewatch_runner.against import julia
from phasewatch_runner.against.elsewhere import Elsewhere
from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.stale_options import stale_options
from phasewatch_runner.against.stale_products import stale_products
from phasewatch_runner.against.trees import Trees
from phasewatch_runner.cli import run_to_status
from tests.conftest import need
from tests.support.programs import table

HOUR = 3600 * 10**9
EARLIER, EDITED, LATER = HOUR, 2 * HOUR, 3 * HOUR  # all long before the job
CASE = "[cases.c]\ntable = true\nruns = 3\n"


def write(file, text, when=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    if when:
        os.utime(file, ns=(when, when))


@pytest.fixture
def sides(tmp_path):
    """Both have a file `recipe`, with 1 and 2 in its form. Then the base's job begins."""

    def sides(recipe, form, setup=""):
        base, head = tmp_path / "base/solver", tmp_path / "head/solver"
        write(base / recipe, form.format(1))
        write(head / recipe, form.format(2), EDITED)
        set_up = range((base / recipe).stat().st_ctime_ns + 1, time.time_ns() + HOUR)
        time.sleep(0.012)  # the clock of files ticks coarsely
        return Trees(head, [base]), Loaded(base, setup_command=setup, set_up=set_up), Loaded(head)

    return sides


KEEPS, HAS = "is older than the new default of", "keeps N=3, where the base has N=1"
CHECKED = "is older than the new check for N"
CHECK = 'check_c_source_compiles("${{CODE}}" N FAIL_REGEX "no")'


@pytest.mark.parametrize(
    ("form", "entry", "value", "made", "expected"),
    [
        ('option(N "Checks (slow)" {})', "N:BOOL", 1, EARLIER, KEEPS),
        ('SET(N {}\r\n  CACHE STRING "Size")', "N:STRING", 1, EARLIER, KEEPS),
        ("set(CMAKE_C_FLAGS_INIT -O{})", "CMAKE_C_FLAGS:STRING", 1, EARLIER, KEEPS),
        ('option(N "Checks" {})', "N:BOOL", 2, EARLIER, None),
        ('option(N "Checks" {})', "N:BOOL", 1, LATER, None),
        ('our_enable_option(SHORT {} "Some checks")', "N:BOOL", 1, EARLIER, KEEPS),
        ('set(N_DEFAULT {})\noption(N "" ${{N_DEFAULT}})', "N:BOOL", 1, EARLIER, KEEPS),
        ('string(APPEND CMAKE_C_FLAGS_INIT " -O{}")', "N:BOOL", 1, EARLIER, KEEPS),
        ('our_set(N {} CACHE BOOL "")', "N:BOOL", 1, EARLIER, KEEPS),
        ("set(DEFAULT_SOURCES a.c b{}.c)", "N:BOOL", 1, EARLIER, None),
        ('option(N{} "" ON)', "N1:BOOL", 1, EARLIER, None),
        ('option(BUILD_TESTS "" {})', "BUILD_TESTS:BOOL", 1, EARLIER, None),
        ('option(N "Checks {}" ON)', "N:BOOL", 1, EARLIER, None),
        ('set(CMAKE_C_FLAGS "-O{}")', "CMAKE_C_FLAGS:STRING", 1, EARLIER, None),
        ("project(p)", "N:STRING", 3, LATER, HAS),
        ("add_library(a{}.c)", "N:STRING", 3, EARLIER, HAS),
        ("our_switch(SHORT_NAME {})", "N:STRING", 3, LATER, None),
        ("project(p)", "CMAKE_BUILD_TYPE:STRING", 3, EARLIER, "keeps CMAKE_BUILD_TYPE=3"),
        ("project(p)", "CMAKE_EXPORT_COMPILE_COMMANDS:BOOL", 3, EARLIER, None),
        ("project(p)", "P_GIT_SHA:STRING", 3, EARLIER, None),
        ("project(p)", "N:INTERNAL", 3, EARLIER, None),
        ("find_library(N NAMES blas{})", "N:FILEPATH", 1, EARLIER, CHECKED),
        ("find_library(N NAMES blas{})", "N:FILEPATH", 2, EARLIER, None),
        ("find_library(N NAMES blas{})", "N:FILEPATH", 1, LATER, None),
        ("find_library(N blas # (since {})\n)", "N:FILEPATH", 1, EARLIER, None),
        ("CHECK_CXX_COMPILER_FLAG(-mavx{} N)", "N:INTERNAL", 1, EARLIER, CHECKED),
        ("check_cxx_compiler_flag(-mavx N{})", "N1:INTERNAL", 1, EARLIER, None),
        ('set(CODE "\n#define A {}\nf(\\")\\");")\n' + CHECK, "N:INTERNAL", 1, EARLIER, CHECKED),
        ("set(CODE [=[f({});]=])\n" + CHECK, "N:INTERNAL", 1, EARLIER, CHECKED),
        ("list(APPEND CMAKE_REQUIRED_FLAGS -O{})\n" + CHECK, "N:INTERNAL", 1, EARLIER, CHECKED),
        (CHECK + "\nset(CMAKE_REQUIRED_FLAGS -O{})", "N:INTERNAL", 1, EARLIER, None),
        (
            "set(CMAKE_REQUIRED_FLAGS -O{})\ncmake_pop_check_state()\n" + CHECK,
            "N:INTERNAL",
            1,
            EARLIER,
            None,
        ),
    ],
)
def test_cmake_keeps_old_options(sides, form, entry, value, made, expected):
    trees, base, head = sides("CMakeLists.txt", form)
    for side, own, when in ((base, 1, None), (head, value, made)):
        write(side.root / "build/CMakeCache.txt", f"{entry}={own}\nDATA:STRING={side.root}/a\n")
        write(side.root / "build/CMakeFiles/3.25.1/CMakeSystem.cmake", str(side.root), when)
    found = [fault[: len(expected or "")] for _, fault in stale_options(trees, base, head)]
    assert found == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("file", "form"),
    [("build.sh", "cmake -DN{}=1"), ("CMakePresets.json", '{{"cacheVariables": {{"N{}": "1"}}}}')],
)
def test_so_does_a_folder_beside_the_project_whose_option_is_no_longer_given(sides, file, form):
    trees, base, head = sides(file, form)
    for side in (base, head):
        write(side.root / "../build/CMakeCache.txt", "N1:BOOL=1")
        write(side.root / "../build/CMakeFiles/3.25.1/CMakeSystem.cmake", "", EARLIER)
    [(folder, fault)] = stale_options(trees, base, head)
    assert (str(folder), fault) == ("../build", f'{KEEPS} N1 in "{file}"')


def test_one_file_under_two_names_is_no_other_option(sides):
    trees, base, head = sides("README", "{}")
    for side, compiler in ((base, shutil.which("sh")), (head, "sh")):
        entries = f"CMAKE_C_COMPILER:STRING={compiler}\nBLAS:FILEPATH={head.root}/.venv/blas.so"
        write(side.root / "build/CMakeCache.txt", f"{entries}\nFFT:FILEPATH={head.root}-fft/a")
        write(side.root / "build/CMakeFiles/3.25.1/CMakeSystem.cmake", "", EARLIER)
    assert list(stale_options(trees, base, head)) == []


@pytest.mark.parametrize(
    ("file", "form"),
    [
        ("meson_options.txt", "option('N', type: 'string',\n value: '{}')"),
        ("meson.build", "project('p', default_options: ['N={}'])"),
    ],
)
def test_meson_keeps_old_options(sides, file, form):
    trees, base, head = sides(file, form)
    for root in trees.roots:
        write(root / "out/meson-info/intro-buildoptions.json", '[{"name": "N", "value": 1}]')
        write(root / "out/.hgignore", "**/*", EARLIER)
    [(folder, fault)] = stale_options(trees, base, head)
    assert (str(folder), fault) == ("out", f'{KEEPS} N in "{file}"')


@pytest.mark.parametrize(
    ("recipe", "form", "product", "setup", "expected"),
    [
        ("Project.toml", "compat.CUDA = '{}'", "bench/Manifest.toml", "", "bench/Manifest.toml"),
        ("Project.toml", "version = '0.{}'", "Manifest.toml", "", None),
        ("docs/Project.toml", "compat.Documenter = '{}'", "Manifest.toml", "", None),
        ("subprojects/fft.wrap", "revision = v{}", "subprojects/fft/a.c", "", "subprojects/fft"),
        ("subprojects/fft.wrap", "directory = fft-{}", "subprojects/fft-1/a.c", "", None),
        ("tools/mesh.py", "CELLS = {}", "mesh.dat", "python ./tools/mesh.py", "mesh.dat"),
        ("mesh.c", "#define CELLS {}", "mesh.dat", "cc mesh.c && ./a.out", "mesh.dat"),
        ("Makefile", "CELLS = {}", "mesh.dat", "make mesh.dat", "mesh.dat"),
        ("mesh.sh", "# Version {}\ntar xf mesh.tar", "mesh.dat", "sh mesh.sh", None),
        ("requirements.txt", "ruff=={}", "mesh.dat", "pip install -r requirements.txt", None),
        ("tools/plot.py", "DPI = {}", "mesh.dat", "python ./tools/mesh.py", None),
    ],
)
def test_a_product_from_before_an_edit_is_stale(sides, recipe, form, product, setup, expected):
    trees, base, head = sides(recipe, form, setup)
    write(base.root / product, "1")
    write(head.root / product, "1", EARLIER)  # as tar leaves it, although it is new
    for edited_ns, stale in ((EDITED, None), (time.time_ns() + HOUR, expected)):
        os.utime(head.root / recipe, ns=(edited_ns, edited_ns))
        found = [(str(old), str(edited)) for old, edited in stale_products(trees, base, head)]
        assert found == ([(stale, recipe)] if stale else [])


def compared(capsys):
    run_to_status(["run", "--against=HEAD", "--budget=0.001", "--format=json"])
    [case] = json.loads(capsys.readouterr().out)["cases"]
    return case["verdict"], case["reason"]


def test_what_setup_generates_is_held_against_its_script(inside, capsys):
    inside.write("phasewatch.toml", f"setup = 'sh mesh.sh'\n{CASE}command = 'cat mesh'")
    inside.write(".gitignore", "mesh")
    inside.write("mesh.sh", f"printf '{table(100)}' > mesh")
    inside.commit()
    write(inside.folder / "mesh", table(100), EARLIER)
    assert compared(capsys)[0] == "unchanged"
    inside.write("mesh.sh", f"printf '{table(130)}' > mesh")
    verdict, reason = compared(capsys)
    assert verdict == "inconclusive"
    assert reason.startswith('The head has "mesh" from before the edit of "mesh.sh".')


@pytest.mark.parametrize(
    ("build", "run"),
    [
        ("cp input.nml README {0}", 'folder = "{0}"\ncommand = ["sh", "-c", "cat < input.nml"]'),
        (
            "cp input.nml README {0}; ls -d {0}/* > install_manifest.txt",
            'command = ["sh", "-c", "cat < {0}/input.nml"]',
        ),
    ],
)
def test_data_that_is_staged_outside_is_not_cleared(inside, tmp_path, capsys, build, run):
    (outside := tmp_path / "scratch").mkdir()
    inside.write("phasewatch.toml", f"{CASE}build = '{build}'\n{run}".format(outside))
    inside.write("input.nml", table(100))
    inside.write("README", "A solver.")
    inside.commit()
    inside.write("README", "A fast solver.")
    assert compared(capsys)[0] == "unchanged"
    inside.write("input.nml", table(130))
    verdict, reason = compared(capsys)
    assert verdict == "inconclusive"
    assert 'holds only one side\'s version of "input.nml"' in reason


def test_a_library_that_a_cache_keeps_by_name_is_not_cleared(inside, tmp_path, capsys):
    need("gcc")
    cached, source = tmp_path / "kernel.so", '#include <stdio.h>\nvoid go() {{ puts("{}"); }}'
    build = f"test -e {cached} || gcc -shared -fPIC kernel.c -o {cached}"
    script = f"import ctypes, time; ctypes.CDLL({str(cached)!r}).go(); time.sleep(0.15)"
    inside.write("bench.py", script)
    inside.write("run.sh", f"{build}; exec {sys.executable} bench.py")
    inside.write("phasewatch.toml", f"{CASE}command = 'sh run.sh'")
    inside.write("kernel.c", source.format(table(100).replace("\n", r"\n")))
    inside.commit()
    inside.write("kernel.c", source.format(table(130).replace("\n", r"\n")))
    verdict, reason = compared(capsys)
    assert verdict == "inconclusive"
    assert reason.startswith(f'Both sides share "{cached}"')


def test_each_side_has_a_new_cache_for_numba_and_the_local_preferences(inside, capsys):
    build = "build = 'mkdir $NUMBA_CACHE_DIR'"  # which fails if it is there, or not set
    inside.write("phasewatch.toml", f"{CASE}{build}\ncommand = 'cat a/LocalPreferences.toml'")
    inside.write("a/Project.toml", "")
    inside.write(".gitignore", "LocalPreferences.toml")
    inside.commit()
    inside.write("a/LocalPreferences.toml", table(100))
    assert compared(capsys)[0] == "unchanged"
    inside.write(".gitignore", "")  # now it is a part of the change
    assert compared(capsys)[0] == "no_baseline"


def test_julias_cache_names_the_sources_of_a_package(tmp_path):
    names = [b"/work/Ocean.jl/src/Ocean.jl", b"@depot/dev/Grids/src/halo.jl"]
    header = b"".join(len(n).to_bytes(4, "little") + n + b"\x91\x02\0\0" for n in names)
    (folder := tmp_path / "compiled/v1.12/Ocean").mkdir(parents=True)
    (folder / "a_b.ji").write_bytes(header)
    found = list(map(str, julia.sources_of(folder / "a_b.so")))
    assert found == ["/work/Ocean.jl/src/Ocean.jl", f"{tmp_path}/dev/Grids/src/halo.jl"]
    assert julia.sources_of(folder / "libm.so") == []


def test_a_path_through_a_link_leads_into_the_base_too(tmp_path):
    head, root = tmp_path / "gpfs/solver", tmp_path / "base"
    head.mkdir(parents=True)
    (tmp_path / "home").symlink_to("gpfs")
    base = Elsewhere(root, Policy(), head=head, root=root)
    words = [f"{tmp_path}/home/solver/app", f"--in={tmp_path}/home/solver/a.nml:{tmp_path}/home/b"]
    assert base.command(words, ".") == [f"{root}/app", f"--in={root}/a.nml:{tmp_path}/home/b"]
