"""How a step speaks to the Actions runner: outputs, its summary, and annotations."""

import os
import secrets
from pathlib import Path
from typing import Literal

from phasewatch import words


def output(name: str, value: object) -> None:
    """Sets a step output, which may have several lines. Outside Actions, it does nothing."""
    end = secrets.token_hex(16)
    _append("GITHUB_OUTPUT", f"{name}<<{end}\n{value}\n{end}\n")


def summarise(markdown: str) -> None:
    """Appends to the job's summary page. Outside Actions, it does nothing."""
    _append("GITHUB_STEP_SUMMARY", f"{markdown}\n")


def annotate(level: Literal["warning", "error"], message: str) -> None:
    """Prints the workflow command that shows `message` as an annotation. It hides no secrets."""
    text = words.printable(message).replace("%", "%25").replace("##[", "## [")
    print(f"::{level} title=phasewatch::{text}", flush=True)


def run_page() -> str | None:
    """Where the summaries of this workflow run are."""
    site, run = repository_page(), os.environ.get("GITHUB_RUN_ID")
    return site and run and f"{site}/actions/runs/{run}"


def repository_page() -> str | None:
    """The repository's web address, from GitHub's variables. None outside Actions."""
    server, repository = (os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY"))
    return server and repository and f"{server}/{repository}"


def _append(variable: str, text: str) -> None:
    if file := os.environ.get(variable):
        with Path(file).open("a", encoding="utf-8", errors="replace") as stream:
            stream.write(text)
