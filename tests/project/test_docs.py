import re
import tomllib
from typing import get_args

import pytest
import typer
from pydantic import BaseModel

from phasewatch.comparison.outcome import Cause, Verdict
from phasewatch.model.warnings import WarningCode
from phasewatch.reports.overview import case_overview
from phasewatch_runner import cli
from phasewatch_runner.config import cases
from phasewatch_runner.config.loading import load
from phasewatch_runner.config.schema import Config
from phasewatch_service import cli as server_cli
from tests.conftest import ROOT
from tests.support.results import measured, on_host

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def keys(kind):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield name
            yield from keys(field.annotation)
    for inner in get_args(kind):
        yield from keys(inner)


def commands_and_options(command):
    yield from (name for option in command.params for name in option.opts if name.startswith("--"))
    for name, inner in getattr(command, "commands", {}).items():
        yield f" {name}"
        yield from commands_and_options(inner)


def mentions(text, name):
    """Whether a whole option, or a whole command with the space before it, is in the text."""
    before = r"(?<![\w-])" if name.startswith("-") else ""
    return bool(re.search(rf"{before}{re.escape(name)}(?![\w-])", text))


def test_every_key_is_explained():
    assert [key for key in keys(Config) if f"`{key}`" not in page("configuration")] == []


@pytest.mark.parametrize("app", [cli.app, server_cli.app])
def test_every_command_and_option_is_explained(app):
    found = set(commands_and_options(typer.main.get_command(app)))
    assert len(found) > 5
    manual = "".join(file.read_text() for file in PAGES)
    assert [name for name in found if not mentions(manual, name)] == []


def test_a_longer_option_does_not_explain_a_shorter_one():
    assert mentions("`--base SHA`", "--base")
    assert mentions("`phasewatch run`", " run")
    assert not mentions("`--base-output RESULT`, `--baseline-branch`, `--no--base`", "--base")
    assert not mentions("phasewatch runs", " run")


def test_the_readme_lists_every_page_and_the_tutorial_first():
    table = (ROOT / "README.md").read_text().split("## Documentation")[1]
    listed = re.findall(r"\]\(docs/(.*?)\)", table)
    assert listed[0] == "tutorial.md"
    assert sorted(listed) == sorted(file.name for file in ROOT.glob("docs/*.md"))


def test_every_code_verdict_cause_and_figure_is_explained():
    figures = case_overview(measured(on_host, 1).cases[0])["phases"][0].keys() - {
        "path",
        "name",
        "domain",
    }
    for name, values in (
        ("warnings", WarningCode),
        ("verdict", [*Verdict, *Cause]),
        ("traces", figures),
    ):
        assert [value for value in values if f"`{value}`" not in page(name)] == []


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere_and_settings_load(file):
    text = file.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = (file.parent / target if target else file).read_text()
        headings = re.findall(r"^#+ (.*)", linked, re.MULTILINE)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
        ]
    for settings in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        cases.of_config(Config.model_validate(tomllib.loads(settings)))


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/*/phasewatch.toml")), ids=lambda f: f.parent.name
)
def test_the_examples_settings_load(file):
    assert cases.of_config(load(file).config)


def test_the_verdict_that_is_worked_by_hand_is_what_explain_prints(tmp_path, capsys):
    rows = re.findall(r"^\| `(\w+)` \| ([\d., ]+) \| ([\d., ]+) \|$", page("method"), re.MULTILINE)
    files = [tmp_path / "base.csv", tmp_path / "head.csv"]
    for side, file in enumerate(files, 1):
        lines = [
            f"demo,{row[0]},{run},{float(seconds):.6f}\n"
            for row in rows
            for run, seconds in enumerate(row[side].split(","))
        ]
        file.write_text("case,phase,run,seconds\n" + "".join(lines))
    assert cli.run_to_status(["compare", *map(str, files), "--explain"]) == 1
    assert page("method").split("```\n")[-2] in capsys.readouterr().out
