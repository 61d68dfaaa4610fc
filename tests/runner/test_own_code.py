"""Under --against, each side runs its own code, or there is no verdict."""

import json
import shutil
import sys
import time

import pytest

import phasewatch
from phasewatch_runner.cli import run_to_status
from tests.conftest import need
from tests.support.programs import SLEEPER, script, table

BENCH = """
import os, time, solver
time.sleep(float(os.environ.get("LINGER", 0)))
print(solver.TABLE, end="")
"""
LIBRARY = "const char *table(void) {{ return {}; }}"
PROGRAM = """
#include <stdio.h>
#include <unistd.h>
const char *table(void);
int main(void) { usleep(300000); return fputs(table(), stdout) < 0; }
"""


@pytest.fixture
def packages(inside, monkeypatch):
    """Those of an environment in a project whose uncommitted change is 30% slower."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    inside.write(".gitignore", ".venv\n")
    inside.write("bench.py", BENCH)
    inside.write("src/solver/__init__.py", f"TABLE = {table(100)!r}")
    inside.commit()
    inside.write("src/solver/__init__.py", f"TABLE = {table(130)!r}")
    inside(sys.executable, "-m", "venv", "--without-pip", ".venv")
    [packages] = inside.folder.glob(".venv/lib/*/site-packages")
    return packages


@pytest.fixture
def editable(inside, packages):
    (packages / "solver.pth").write_text(f"{inside.folder / 'src'}\n")


@pytest.fixture
def against(inside, capsys):
    """The verdict, and what was said."""

    def against(command, *lines, top=""):
        case = [f"command = {json.dumps(command)}", "table = true", "runs = 3", *lines]
        inside.write("phasewatch.toml", "\n".join([top, "[cases.c]", *case]))
        status = run_to_status(["run", "--against", "main", "--format", "json", "--budget", "1s"])
        said = capsys.readouterr()
        verdict = json.loads(said.out)["verdict"]
        assert status == (verdict in ("failed", "regression"))
        return verdict, said.err

    return against


def install(sh, packages, *more):
    """What `pip install .` leaves. `more` are files that it has compiled."""
    shutil.copytree(sh.folder / "src/solver", packages / "solver")
    (about := packages / "solver-1.dist-info").mkdir()
    (about / "direct_url.json").write_text(json.dumps({"url": sh.folder.as_uri(), "dir_info": {}}))
    (about / "RECORD").write_text("".join(f"solver/{name},,\n" for name in ("__init__.py", *more)))


def test_untraced_ranks_with_no_environment_run_their_own_code(inside, editable, against):
    code = "import os, bench; assert os.environ['MESH'] == 'a b'"
    lines = "launcher = 'env -i'", "env.MESH = 'a b'"
    assert against([".venv/bin/python", "-c", code], *lines)[0] == "regression"


def test_traced_ranks_with_no_environment_run_their_own_code(traced, tmp_path):
    code = "import nvtx, os, solver; nvtx.annotate('work')(int)();"
    code += f"print(solver.SIDE, os.environ['MESH'], file=open('{tmp_path}/ran', 'a'))"
    traced.write("bench.py", code)
    traced.write("src/solver.py", "SIDE = 'base'")
    settings = "launcher = 'env -i OMPI_COMM_WORLD_RANK=0'\nranks = 1\nruns = 1\nenv.MESH = 'a b'"
    traced.write("phasewatch.toml", f"[cases.c]\ncommand = 'python bench.py'\n{settings}")
    traced.commit()
    traced.write("src/solver.py", "SIDE = 'changed'")
    paths = {"PYTHONPATH": str(traced.folder / "src")}
    done = traced("phasewatch", "run", "--against", "main", "--budget", "0.001", **paths)
    assert set((tmp_path / "ran").read_text().splitlines()) == {"base a b", "changed a b"}
    assert "failed" not in done.stderr


def test_an_installed_copy_of_the_head_is_refused(inside, packages, against):
    shutil.copytree(inside.folder / "src/solver", packages / "solver")
    verdict, said = against(".venv/bin/python bench.py")
    assert verdict == "failed"
    assert 'the base loaded an installed copy of the head\'s "src/solver/__init__.py"' in said


def test_an_installed_copy_of_neither_side_is_refused(inside, packages, against):
    install(inside, packages)
    inside.write("src/solver/__init__.py", f"TABLE = {table(200)!r}")
    verdict, said = against(".venv/bin/python bench.py")
    assert (verdict, "that is not its own" in said) == ("failed", True)


def test_an_installed_copy_of_code_that_has_not_changed_is_no_fault(inside, packages, against):
    inside("git", "checkout", "src")
    install(inside, packages)
    inside.write("bench.py", BENCH.replace("TABLE", "TABLE.replace('100', '130')"))
    assert against(".venv/bin/python bench.py")[0] == "regression"


def test_an_extension_that_pip_built_from_the_head_is_refused(inside, packages, against):
    need("gcc")
    code = "import ctypes; ctypes.CDLL(__path__[0] + '/core.so')"
    inside.write("src/solver/__init__.py", f"TABLE = {table(100)!r}; {code}")
    inside.write("src/core.c", "int flux = 100;")
    inside.commit()
    inside.write("src/core.c", "int flux = 130;")
    install(inside, packages, "core.so")
    inside("gcc", "-shared", "-fPIC", "src/core.c", "-o", packages / "solver/core.so")
    verdict, said = against(".venv/bin/python bench.py", "env.LINGER = '0.3'")
    assert verdict == "failed"
    assert '"core.so", which was built from the head\'s folder' in said


def test_a_setup_that_points_the_shared_environment_to_the_base_is_refused(packages, against):
    setup = f"""setup = 'echo "$PWD/src" > "{packages}/solver.pth"'"""
    verdict, said = against(".venv/bin/python bench.py", top=setup)
    assert verdict == "failed"
    assert 'the head loaded "src/solver/__init__.py" from the other side\'s folder' in said


@pytest.mark.parametrize(
    "command",
    [".venv/bin/python -E bench.py", "sh -c 'LINGER=0.3 PYTHONPATH=. \"$PYTHON\" bench.py'"],
)
def test_a_python_that_misses_the_redirection_is_refused(inside, editable, against, command):
    verdict, said = against(command, f"env.PYTHON = '{inside.folder}/.venv/bin/python'")
    assert (verdict, "without phasewatch's PYTHONPATH" in said) == ("failed", True)


def test_such_a_python_is_no_fault_if_its_own_path_comes_first(inside, editable, against):
    command = "sh -c 'LINGER=0.1 PYTHONPATH=src \"$PYTHON\" bench.py'"
    assert against(command, f"env.PYTHON = '{inside.folder}/.venv/bin/python'")[0] == "regression"


@pytest.mark.parametrize("place", ["its own", "the head's", "installed"])
def test_a_compiled_library_must_be_the_sides_own(inside, against, tmp_path, place):
    need("gcc", "strip")
    folder = {"its own": ".", "the head's": inside.folder, "installed": tmp_path}[place]
    script(inside.folder / "start", f'LD_LIBRARY_PATH="{folder}" exec ./solver')
    inside.write("main.c", PROGRAM)
    inside.write("flux.c", LIBRARY.format(json.dumps(table(100))))
    inside.commit()
    inside.write("flux.c", LIBRARY.format(json.dumps(table(130))))
    build = "gcc -shared -fPIC -Wl,--build-id flux.c -o libflux.so; gcc main.c -L. -lflux -o solver"
    build += f"; strip libflux.so -o {tmp_path}/libflux.so"
    verdict, said = against("./start", f"build = '{build}'")
    assert (verdict, '"libflux.so"' in said) == (
        ("regression", False) if place == "its own" else ("failed", True)
    )


def test_a_program_that_both_builds_write_to_one_place_is_refused(inside, against, tmp_path):
    need("gcc")
    inside.write("main.c", PROGRAM)
    inside.write("flux.c", LIBRARY.format(json.dumps(table(100))))
    inside.commit()
    inside.write("flux.c", LIBRARY.format(json.dumps(table(130))))
    verdict, said = against(f"{tmp_path}/out", f"build = 'gcc main.c flux.c -o {tmp_path}/out'")
    assert (verdict, f'both sides loaded "{tmp_path}/out"' in said) == ("failed", True)


@pytest.mark.parametrize("shared", ["program", "library"])
def test_what_setup_writes_for_both_sides_gets_no_all_clear(inside, against, tmp_path, shared):
    need("gcc")
    inside.write("main.c", PROGRAM)
    inside.write("flux.c", LIBRARY.format(json.dumps(table(100))))
    inside.commit()
    out = tmp_path / "out.so"
    if shared == "program":
        verdict, said = against(f"{out} 100", top=f"setup = 'gcc main.c flux.c -o {out}'")
        assert (verdict, "which `setup` wrote" in said) == ("failed", True)
    else:
        setup = f"setup = 'gcc -shared -fPIC flux.c -o {out}'"
        inside.write("flux.c", LIBRARY.format(json.dumps(table(130))))
        assert against("./a.out", f"build = 'gcc main.c {out}'", top=setup)[0] == "inconclusive"


@pytest.mark.parametrize(
    ("edited", "build", "verdict"),
    [
        ("flux.c", "", "inconclusive"),
        ("new.c", "", "inconclusive"),
        ("notes.txt", "", "unchanged"),
        ("table.h", "{}", "regression"),
        ("table.h", "true", "inconclusive"),  # a build that has forgotten a dependency
        ("unused.h", "touch CMakeCache.txt", "unchanged"),  # CMake knows what includes it
        ("table.h", "touch CMakeLists.txt", "inconclusive"),  # but this build has not used it
        ("flux.c", "true", "inconclusive"),
        ("Makefile", "true", "inconclusive"),
        ("other.c", "true", "unchanged"),
        ("tools/main.c", "true", "unchanged"),
        ("notes.txt", "pwd > Makefile", "unchanged"),  # as CMake writes one
    ],
)
def test_a_build_from_before_the_edit_gets_no_all_clear(inside, against, edited, build, verdict):
    need("gcc")
    compile_it = "gcc main.c flux.c"
    inside.write("main.c", PROGRAM)
    inside.write("flux.c", '#include "table.h"\n' + LIBRARY.format("TABLE"))
    for file in ("table.h", "other.c", "tools/main.c"):
        inside.write(file, f"const char TABLE[] = {json.dumps(table(100))};")
    inside.commit()
    inside("sh", "-c", compile_it)
    time.sleep(0.02)  # the clock of files ticks coarsely
    inside.write(edited, f"const char TABLE[] = {json.dumps(table(130))};")
    lines = [f"build = 'sleep 0.02; {build.format(compile_it)}'"] if build else []
    assert against("./a.out", *lines, top=f"setup = '{compile_it}'")[0] == verdict
    [case] = phasewatch.read(inside.folder / "phasewatch-result.json").cases
    said = f'The head ran "a.out", which is older than the edit of "{edited}".'
    assert (said in {warning.message for warning in case.warnings}) == (verdict == "inconclusive")


def test_nor_does_an_old_static_library_in_a_new_program(inside, against):
    need("gcc", "ar")
    inside.write("main.c", PROGRAM)
    inside.write("flux.c", '#include "table.h"\n' + LIBRARY.format("TABLE"))
    inside.write("table.h", f"#define TABLE {json.dumps(table(100))}")
    inside.commit()
    build = "sleep 0.02; test -e flux.a || (gcc -c flux.c; ar rc flux.a flux.o; rm flux.o)"
    inside("sh", "-c", f"{build}; sleep 0.02")
    inside.write("table.h", f"#define TABLE {json.dumps(table(130))}")
    assert against("./a.out", f"build = '{build}; gcc main.c flux.a'")[0] == "inconclusive"


def test_a_binary_that_is_unpacked_with_its_old_date_is_not_stale(inside, against):
    need("gcc")
    inside.write("main.c", PROGRAM)
    inside.write("flux.c", LIBRARY.format(json.dumps(table(100))))
    inside.commit()
    inside.write("main.c", f"{PROGRAM}/* a comment */")
    assert against("./a.out", "build = 'gcc *.c; touch -d 2020-01-01 a.out'")[0] == "unchanged"


def test_a_new_hard_link_to_a_shared_library_is_no_write(inside, against, tmp_path):
    need("gcc")
    inside.write("main.c", PROGRAM)
    inside.write("flux.c", LIBRARY.format(json.dumps(table(100))))
    inside.commit()
    inside("gcc", "-shared", "-fPIC", "flux.c", "-o", library := tmp_path / "libflux.so")
    build = f"build = 'gcc main.c {library}; ln {library} linked.so'"
    assert against("./a.out", build)[0] == "unchanged"


LATE = """
import ctypes, sys, time
time.sleep(1.7)
(table := ctypes.CDLL(sys.argv[1]).table).restype = ctypes.c_char_p
time.sleep(0.3)
print(table().decode(), end="")
"""


def test_so_is_such_a_library_that_is_loaded_late(inside, against, tmp_path):
    need("gcc")
    inside.write("late.py", LATE)
    inside.write("flux.c", LIBRARY.format(json.dumps(table(100))))
    inside.commit()
    library = f"{tmp_path}/libflux.so"
    build = f"build = 'gcc -shared -fPIC flux.c -o {library}'"
    assert against([sys.executable, "late.py", library], build)[0] == "failed"


@pytest.mark.parametrize(
    ("old", "verdict", "code"),
    [
        ("command = 'cat table'\nruns = 9\ntags = ['old']", "unchanged", None),
        ("command = 'cat table'\nfolder = 'old'", "inconclusive", "settings_changed"),
        ("command = 'cat table'\nversion = 1", "not_comparable", None),
        (
            "command = 'cat table'\n[policy.names]\nexclude = ['a']",
            "inconclusive",
            "settings_changed",
        ),
        (
            "command = 'cat table'\nfigures.a = { pattern = '(1)', better = 'lower' }",
            "unchanged",
            "figure_left_out",
        ),
        ("command = 'cat table'\nenv.FAST = 1", "inconclusive", "settings_changed"),
        ("command = 'cat table'\n[cases.other]\ncommand = 'true'", "unchanged", "cases_gone"),
    ],
)
def test_an_edit_of_the_settings_that_both_sides_share_is_told(inside, against, old, verdict, code):
    inside.write("table", table(100))
    inside.write("phasewatch.toml", f"[cases.c]\n{old}")
    inside.commit()
    assert against("cat table")[0] == verdict
    [case] = phasewatch.read(inside.folder / "phasewatch-result.json").cases
    assert {warning.code for warning in case.warnings} == {code} - {None}


@pytest.mark.parametrize(("edit", "verdict"), [("", "unchanged"), ("env.FAST = 1", "inconclusive")])
def test_settings_in_another_file_are_held_against_that_file(inside, capsys, edit, verdict):
    settings = "[cases.c]\ncommand = 'cat table'\ntable = true\nruns = 3\n"
    inside.write("table", table(100))
    inside.write("phasewatch.toml", "[cases.c]\ncommand = 'true'")
    inside.write("nightly.toml", settings)
    inside.commit()
    inside.write("nightly.toml", settings + edit)
    options = "--config", "nightly.toml", "--format", "json", "--budget", "1s"
    run_to_status(["run", "--against", "main", *options])
    assert json.loads(capsys.readouterr().out)["verdict"] == verdict


def test_the_policy_that_judges_is_the_bases_version_of_that_file_too(inside, capsys):
    case = "[cases.c]\ncommand = 'cat table'\ntable = true\nruns = 3\n"
    inside.write("table", table(100))
    inside.write("phasewatch.toml", f"{case}[policy]\nmin_change = 0.5")
    inside.write("nightly.toml", case)
    inside.commit()
    inside.write("table", table(130))
    assert run_to_status(["run", "--against", "main", "--config", "nightly.toml"]) == 1
    assert "policy_changed" not in capsys.readouterr().out


def test_a_dependency_that_only_the_first_build_makes_is_no_fault(inside, against, tmp_path):
    need("gcc")
    inside.write("main.c", PROGRAM)
    inside.write("vendored.c", LIBRARY.format(json.dumps(table(100))))
    inside.commit()
    library = tmp_path / "libvendored.so"
    build = f"test -e {library} || gcc -shared -fPIC vendored.c -o {library}; gcc main.c {library}"
    assert against("./a.out", f"build = '{build}'")[0] == "unchanged"


@pytest.mark.stress
def test_sides_in_lockstep_are_held_to_it_too(traced, tmp_path):
    traced.write("bench.py", f"import solver\n{SLEEPER}")
    traced.write("src/solver.py", "FLUX = 1")
    traced.commit()
    (tmp_path / "installed").mkdir()
    shutil.copy(traced.write("src/solver.py", "FLUX = 2"), tmp_path / "installed")
    command = "run", "--against", "main", "--lockstep", "--", "python", "bench.py", "3"
    done = traced("phasewatch", *command, status=1, PYTHONPATH=str(tmp_path / "installed"))
    assert "installed copy of the head's" in " ".join(done.stdout.split())
    assert "one after the other" not in done.stderr
