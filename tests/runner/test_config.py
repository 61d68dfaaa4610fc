from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasewatch import PhasewatchError
from phasewatch_runner.config import cases
from phasewatch_runner.config.loading import load

SETTINGS = """
testbed = "Zürich"
[defaults]
env = { A = "1", B = 2 }
timeout = "10m"
[cases."océan"]
command = "./model 'é {size}' --ranks {ranks} ${HOME} {other}"
env = { B = "{size}" }
ranks = "{ranks}"
matrix = { size = [1, 2], ranks = [4] }
tags = ["nightly"]
paths = ["src/ocean"]
[cases.ice]
command = ["./ice"]
tags = ["pr"]
paths = ["src/**/*.cu"]
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="phasewatch.toml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name).config

    return read


def test_defaults_and_the_matrix(read):
    _, second, ice = cases.of_config(read(SETTINGS))
    assert (second.name, ice.name) == ("océan[size=2,ranks=4]", "ice")
    assert second.settings.command == ["./model", "é 2", "--ranks", "4", "${HOME}", "{other}"]
    assert (second.settings.env, second.settings.ranks) == ({"A": "1", "B": "2"}, 4)
    assert ice.settings.timeout == 600


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(read, encoding):
    assert read(SETTINGS.replace("\n", "\r\n").encode(encoding)) == read(SETTINGS)


def test_an_old_code_page_is_refused_rather_than_guessed(read):
    with pytest.raises(PhasewatchError, match="line 2 is not UTF-8"):
        read(SETTINGS.encode("cp1252"))


def test_pyproject_is_found_from_a_subfolder(read, tmp_path, monkeypatch):
    read("[tool.phasewatch.cases.a]\ncommand = 'x'", "pyproject.toml")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/pyproject.toml").write_text("[project]\nname = 'other'")
    monkeypatch.chdir(tmp_path / "sub")
    assert (load().folder, list(load().config.cases)) == (tmp_path, ["a"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[cases.a]\ncomand = 'x'", 'cases.a.comand is no key. Did you mean "command"'),
        ("[case.a]\ncommand = 'x'", 'case is no key. Did you mean "cases"'),
        ("[[policy.rules]]\nmuted = true", 'policy.rules.0.muted is no key. Did you mean "mute"'),
        ("[defaults.capture]\nzzz = 1", "The keys there are: apis, range"),
        ("[cases.a]\nruns = 3", "cases.a has no command"),
        ("[defaults]\nruns = 0", "defaults.runs: .*greater than or equal to 1"),
        ("[defaults]\nruns = true", "defaults.runs: .*integer"),
        ("[defaults]\ntimeout = 'soon'", "defaults.timeout: .*no duration"),
        ("[defaults]\ncommand = 'make && ./run'", "no shell reads this"),
        ("[defaults.figures.f]\npattern = 'x'\nbetter = 'lower'", "exactly one .group."),
        ("[policy]\nmin_change = 5", "policy.min_change: .*0.05 is 5%"),
        ("[policy]\nmin_change = '2%'", "policy.min_change: .*number"),
        ("runs = ", "not valid TOML.*end of document"),
    ],
)
def test_mistakes_are_named(read, content, message):
    with pytest.raises(PhasewatchError, match=f"phasewatch.toml: .*{message}"):
        read(content)


@given(
    at=st.integers(0, len(SETTINGS)),
    cut=st.integers(0, 9),
    text=st.text('[]{}"=.,1a\n', max_size=3),
)
def test_any_edit_gives_cases_or_a_clear_error(tmp_path_factory, at, cut, text):
    file = tmp_path_factory.getbasetemp() / "edited.toml"
    file.write_text(SETTINGS[:at] + text + SETTINGS[at + cut :], "utf-8")
    try:
        outcome = [spec.settings.command for spec in cases.of_config(load(file).config)]
    except PhasewatchError as error:
        outcome = [str(error)]
    assert all(outcome)


@pytest.mark.parametrize(
    ("patterns", "tags", "changed", "expected"),
    [
        (["océan"], [], None, 2),
        (["*size=2*", "ice"], [], None, 2),
        ([], ["pr"], None, 1),
        ([], [], ["src/ocean/flux.F90"], 2),
        ([], [], ["src/ice/deep/melt.cu"], 1),
        ([], [], ["README.md", "src/oceanic"], 0),
    ],
)
def test_selection(read, patterns, tags, changed, expected):
    assert len(cases.select(cases.of_config(read(SETTINGS)), patterns, tags, changed)) == expected


@pytest.mark.parametrize(
    ("key", "pattern", "selected"),
    [
        *product(["paths", "inputs"], [".", "./", "./mesh/a.msh", "mesh/", "mesh/**/*.msh"], [1]),
        *product(["paths", "inputs"], ["mes", "mesh/a", "other/*.msh"], [0]),
        *product(["inputs"], ["mesh/?.msh", "mesh/[ab].msh"], [1]),
        *product(["paths"], ["mesh/?.msh", "mesh/[ab].msh"], [0]),
    ],
)
def test_a_change_selects_a_case_however_its_files_are_written(read, key, pattern, selected):
    others = "paths = ['src']" if key == "inputs" else ""
    specs = cases.of_config(read(f"[cases.a]\ncommand = 'a'\n{key} = ['{pattern}']\n{others}"))
    assert len(cases.select(specs, [], [], ["mesh/a.msh"])) == selected


def test_a_submodule_selects_the_cases_below_it_and_a_mistyped_path_is_found(read):
    specs = cases.of_config(read("[cases.a]\ncommand = 'a'\npaths = ['vendor/src', 'scr', '*.c']"))
    assert [len(cases.select(specs, [], [], [path])) for path in ("vendor", "vend")] == [1, 0]
    assert cases.unmatched_paths(specs, ["src/a.c", "vendor"]) == ["scr"]


def test_a_mistyped_parameter_is_not_passed_on(read):
    with pytest.raises(PhasewatchError, match=r"Did you mean \{size}"):
        cases.of_config(read(SETTINGS.replace("é {size}", "{sise}")))


def test_a_selection_that_fits_nothing_lists_the_choices(read):
    with pytest.raises(PhasewatchError, match='The tags are "nightly", "pr"'):
        cases.select(cases.of_config(read(SETTINGS)), [], ["weekly"], None)


def test_the_fingerprint_follows_inputs_and_not_the_command(read, tmp_path):
    def fingerprint(command):
        [spec] = cases.of_config(read(f"[cases.a]\ncommand = '{command}'\ninputs = ['*.mesh']"))
        return spec.fingerprint(tmp_path)

    with pytest.raises(PhasewatchError, match="matches no file"):
        fingerprint("x")
    (tmp_path / "box.mesh").write_text("small")
    small = fingerprint("x")
    assert fingerprint("x --fast") == small
    (tmp_path / "box.mesh").write_text("large")
    assert fingerprint("x") != small
