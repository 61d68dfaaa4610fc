"""A change of a dependency's version gets no all-clear if both sides ran with the same one."""

import json
import random
import sys

import pytest

from phasewatch_runner.against.loaded import Loaded
from phasewatch_runner.against.manifests import MANIFEST, required
from phasewatch_runner.against.requirements import RequirementEdits, differing_packages
from phasewatch_runner.against.trees import Trees
from phasewatch_runner.cli import run_to_status
from tests.support.programs import table

# What pip would leave of the version in requirements.txt. Version 2 is slower.
INSTALL = f"""
import sysconfig, pathlib
version = open("requirements.txt").read().split("==")[1].strip()
site = pathlib.Path(sysconfig.get_path("purelib"))
(site / "fast_math.py").write_text("TABLE = " + repr({[table(100), table(130)]}[version > "2"]))
(about := site / f"fast_math-{{version}}.dist-info").mkdir(exist_ok=True)
(about / "METADATA").write_text(f"Name: fast-math\\nVersion: {{version}}\\n")
(about / "RECORD").write_text("fast_math.py,,\\n")
"""
BUILD = f"{sys.executable} -m venv --without-pip .venv && .venv/bin/python install.py"
SETTINGS = "[cases.c]\ncommand = '.venv/bin/python bench.py'\ntable = true\nruns = 3\n"
EACH_ITS_OWN = SETTINGS.replace(
    "'.venv/bin/python bench.py'", "\"sh -c '.venv/bin/python bench.py'\""
)


@pytest.fixture
def bumped(inside, monkeypatch):
    def bumped(settings=SETTINGS):
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        inside.write(".gitignore", ".venv\n")
        inside.write("install.py", INSTALL)
        inside.write("bench.py", "import fast_math; print(fast_math.TABLE, end='')")
        inside.write("phasewatch.toml", settings)
        for version in ("1.0", "2.0"):
            inside.write("requirements.txt", f"fast-math=={version}\n")
            inside.commit()
        inside("sh", "-c", BUILD)

    return bumped


def said(capsys, *command):
    run_to_status(list(command))
    return capsys.readouterr().out


def test_a_new_version_in_one_environment_is_not_cleared(bumped, capsys):
    bumped()
    comment = said(capsys, "run", "--against=HEAD~", "--budget=0.001", "--format=markdown")
    assert "Inconclusive: both sides of `c` ran with the same installed files" in comment
    assert "Both sides ran with fast-math 2.0" in comment.partition("<details>")[0]
    outcome = " ".join(said(capsys, "bisect", "HEAD~", "HEAD", "--phase=*", "--runs=3").split())
    assert "fast-math 2.0, although this change edits that requirement" in outcome
    assert "is not slower" not in outcome


def test_an_environment_for_each_side_measures_it(bumped, capsys):
    bumped(f"{EACH_ITS_OWN}build = '{BUILD}'")
    found = json.loads(said(capsys, "run", "--against=HEAD~", "--format=json"))
    assert found["verdict"] == "regression"
    assert "shared_install" not in {each["code"] for each in found["cases"][0]["warnings"]}


def test_a_stale_environment_on_one_side_is_no_improvement(inside, bumped, capsys):
    bumped(f"{EACH_ITS_OWN}build = 'test -e .venv || ({BUILD})'")
    inside(
        "sh", "-c", f"git checkout HEAD~ requirements.txt; rm -r .venv; {BUILD}; git reset --hard"
    )
    comment = said(capsys, "run", "--against=HEAD", "--budget=0.001", "--format=markdown")
    assert "Inconclusive: `flux` takes 23% less time, but" in comment
    assert "different packages" in comment.splitlines()[0]
    assert comment.partition("<details>")[0].count("fast-math 2.0 → 1.0") == 1


def test_a_dropped_package_that_the_program_looks_for_is_not_cleared(inside, capsys):
    code = f"try: import fast_math\nexcept ImportError: print({table(130)!r}, end='')"
    inside.write("bench.py", code)
    inside.write("phasewatch.toml", SETTINGS.replace(".venv/bin/python", sys.executable))
    inside.write("requirements.txt", "fast-math\nflake8\n")
    inside.commit()
    for kept, verdict in (("fast-math", "unchanged"), ("flake8", "inconclusive")):
        inside.write("requirements.txt", kept)
        found = json.loads(said(capsys, "run", "--against=HEAD", "--budget=0.001", "--format=json"))
        assert found["verdict"] == verdict


def unmeasured(folder, file, form, old, new, loaded):
    """`old` and `new` fill `form`, the text of `file`. With None, that side lacks the file."""
    roots = [folder / "base", folder / "head"]
    for root, filling in zip(roots, (old, new), strict=True):
        (root / file).parent.mkdir(parents=True)
        if filling is not None:
            (root / file).write_text(form.format(filling))
    sides = [Loaded(r, outside=own, absent={"nt"}) for r, own in zip(roots, loaded, strict=True)]
    edits = RequirementEdits(*roots, Trees(roots[1], roots).matching(MANIFEST))
    return list(edits.unmeasured(*sides))


WHEEL = "https://files.example/ab/cd/fast_math-{}-cp311-cp311-linux_x86_64.whl"
PACKAGE, PYTHON = ["with fast_math 2.1+cu12"], ["with one Python"]


@pytest.mark.parametrize(
    ("file", "form", "old", "new", "expected"),
    [
        ("requirements.txt", "fast-math=={}\r\n", "1.0", "2.1", PACKAGE),
        ("requirements.txt", "\ufeffFast_Math[gpu] == {} ; os_name != 'nt'", "1.0", "2.1", PACKAGE),
        ("requirements/gpu.txt", "fast-math=={} \\\n --hash=sha256:0a", "1.0", "1.5", PACKAGE),
        ("dev-requirements.in", "fast-math{}", "<2", "", PACKAGE),
        ("requirements.txt", "fast-math>=2{}", "", ",<2.2", PACKAGE),
        ("constraints.txt", "fast-math=={}", None, "2.1", PACKAGE),
        ("requirements.txt", "idle\n{}", "fast-math", "", PACKAGE),
        ("requirements.txt", "idle\n{}", "", "fast-math", []),
        ("requirements.txt", "fast-math>={}", "1.0", "2.0", []),
        ("requirements.txt", "fast-math>={}", "1.0", "3.0", PACKAGE),
        ("requirements.txt", "fast-math @ git+https://git.example/a@{}", "0a1b2c3", "9f", PACKAGE),
        ("requirements.txt", "fast-math  # fast-math=={} was slow", "1.0", "1.5", []),
        ("requirements.txt", "fast-math==1.0\nidle=={}", "1.0", "2.1", []),
        ("requirements.txt", "not-fast-math=={}", "1.0", "2.1", []),
        ("notes.txt", "fast-math=={}", "1.0", "2.1", []),
        ("python/pyproject.toml", "a = ['fast-math>=1,<{}']\nb = ['fast-math>=1']", 2, 3, PACKAGE),
        ("pyproject.toml", 'requires-python = ">={}"', "3.9", "3.10", []),
        ("pyproject.toml", 'description = "Python-{}-ready"', "3.9", "3.10", []),
        ("environment.yml", "dependencies:\n  - fast-math={}", "1.0=py311_0", "2.1", PACKAGE),
        ("environment.yml", "dependencies:\n  - python={}", "3.11", "3.10", PYTHON),
        (".python-version", "{}\n", "3.11", "3.9", PYTHON),
        ("uv.lock", f'wheels = [{{{{ url = "{WHEEL}" }}}}]', "1.0%2Bcu12", "2.1%2Bcu12", PACKAGE),
        ("uv.lock", f"{WHEEL}\n{WHEEL.format('2.1')}", "1.0", "1.1", []),
        ("poetry.lock", 'file = "fast-math-{}.tar.gz"', "1.0", "2.1", PACKAGE),
    ],
)
def test_an_edit_counts_if_it_could_change_what_was_loaded(
    tmp_path, file, form, old, new, expected
):
    site = tmp_path / "site-packages"
    for name in ("fast_math", "idle"):
        (about := site / f"{name}-2.1.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Name: {name}\nVersion: 2.1+cu12\n")
        (about / "RECORD").write_text(f"{name}.py,,\n")
        (about / "direct_url.json").write_text('{"vcs_info": {"commit_id": "0a1b2c3d4e5f"}}')
        (site / f"{name}.py").touch()
    loaded = {site / "fast_math.py", tmp_path / "encodings/__init__.py"}
    assert unmeasured(tmp_path, file, form, old, new, [loaded] * 2) == expected


def conda_environment(prefix, version="3.3", build="nompi_0"):
    """Its libraries that a program loads. The package fft has only headers, and libfft the code."""
    for folder in ("conda-meta", "lib"):
        (prefix / folder).mkdir(parents=True)
    for name, depends in {"fft": [f"libfft {version} {build}"], "libfft": [], "idle": []}.items():
        record = json.dumps({"files": [f"lib/{name}"], "depends": depends})
        (prefix / f"conda-meta/{name}-{version}-{build}.json").write_text(record)
        (prefix / f"lib/{name}").touch()
    return {prefix / "lib/libfft"}


@pytest.mark.parametrize(
    ("file", "form", "old", "new", "counts"),
    [
        ("environment.yml", "dependencies:\n  - conda-forge::fft={}", "3.2", "3.3", True),
        ("environment.yml", "dependencies:\r\n  - fft {}\r\n", "3.2.*", "3.3.*", True),
        ("conda.yaml", "- fft=3.3={}", "mpi_*", "nompi_*", True),
        ("conda/environments/gpu.yaml", "- 'fft=*={}'", "*mkl", "nompi*", True),
        ("pixi.lock", "- conda: https://files.example/fft-{}-h1a_0.conda", "3.2", "3.3", True),
        ("pixi.lock", "- conda: a/fft-3.3-{}_0.conda\n  - fft 3.3.*", "mpi", "nompi", True),
        ("conda-lock.yml", "url: a/fft-3.3-{}_0.tar.bz2", "nompi", "mpi", True),
        ("pixi.lock", "- linux/fft-3.3-nompi_0.conda\n- osx/fft-3.3-h1_{}.conda", 0, 1, False),
        ("pixi.toml", '[dependencies]\r\nfft = "{}"\r\n', "3.2.*", "3.3.*", True),
        ("pixi.toml", "fft = '>=3,<{}'  # the next is slow", "3.3", "4", True),
        ("pixi.toml", 'fft = {{ build = "{}", version = "3.3" }}', "mpi_*", "nompi_*", True),
        ("pixi.toml", 'fft = ">={}"', "3.1", "3.2", False),
        ("pixi.toml", 'version = "{}"\n[dependencies]\nfft = "3.3.*"', "0.1", "0.2", False),
        ("spec-file.txt", "https://files.example/fft-{}-h1a_0.conda", "3.2", "3.3", True),
        ("environment.yml", "- fft=3.3=nompi_*\n- idle={}", "3.2", "3.3", False),
        ("environment.yml", "- fft{}", "=3.3", " 3.3.*", False),
        ("environment.yml", "- fft >={}", "3.1", "3.2", False),
        ("docs/environment.yml", "- fft={}", "3.2", "3.3", False),
        ("environment-docs.yml", "- fft={}", "3.2", "3.3", False),
        ("doc-search/environment.yml", "- fft={}", "3.2", "3.3", True),
        ("pyproject.toml", "description = 'A fast {}'", "fft", "transform", False),
    ],
)
def test_an_edit_of_a_loaded_conda_package_counts(tmp_path, file, form, old, new, counts):
    loaded = [conda_environment(tmp_path / "env")] * 2
    found = unmeasured(tmp_path, file, form, old, new, loaded)
    assert found == (["with fft 3.3"] if counts else [])


@pytest.mark.parametrize(
    ("pin", "installed", "expected"),
    [
        ("=3.4", ("3.4", "nompi_0"), []),
        ("=3.3=mpi_*", ("3.3", "mpi_0"), []),
        ("=3.4", ("3.3", "nompi_0"), ["with fft 3.3"]),
        ("=3.3=mpi_*", ("3.3", "nompi_0"), ["with fft 3.3"]),
        ("<4", ("3.3", "nompi_0"), []),
    ],
)
def test_a_sides_own_environment_must_have_followed_the_edit(tmp_path, pin, installed, expected):
    loaded = conda_environment(tmp_path / "old"), conda_environment(tmp_path / "new", *installed)
    assert unmeasured(tmp_path, "env.yml", "- fft{}", "=3.3=nompi_*", pin, loaded) == expected


def test_two_conda_environments_differ_in_what_was_loaded(tmp_path):
    sides = [Loaded(tmp_path, outside=conda_environment(tmp_path / v, v)) for v in ("3.2", "3.3")]
    assert list(differing_packages(*sides)) == ["fft 3.2 → 3.3", "libfft 3.2 → 3.3"]


def test_a_pin_reads_alike_however_it_is_laid_out():
    rng = random.Random(0)
    for _ in range(300):
        version = ".".join(str(rng.randrange(30)) for _ in range(rng.randint(1, 3)))
        name, space = rng.choice(["fast-math2", "Fast_Math2", "fast.math2"]), rng.choice(["", " "])
        pin = f"{name}{rng.choice(['', '[a, b]'])}{space}=={space}{version}"
        text = rng.choice(
            ["{}", "x>1 # y\r{}\r\n", "['x', '{}']", "  - {}  # why", "\"{}; a>'3'\""]
        )
        assert required(text.format(pin))["fast-math2"] == {f"=={version}"}
