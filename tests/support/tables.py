"""Reading the reports of other timers, from a text."""

from pathlib import Path
from tempfile import TemporaryDirectory

import phasewatch
from phasewatch.reports.overview import overview

FOLDER = Path(__file__).parents[1] / "core/tables"
SAMPLES = sorted(file.name for file in FOLDER.iterdir() if file.suffix != ".md")


def sample(name):
    return (FOLDER / name).read_text(encoding="utf-8")


def read(content, **options):
    with TemporaryDirectory() as folder:
        file = Path(folder, "nameless")
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return phasewatch.read(file, **options)


def cases(content, **options):
    """As `show` gives them, by name: phases by path, and of warnings only the codes."""
    return {
        case["name"]: case
        | {
            "phases": {" > ".join(phase["path"]): phase for phase in case["phases"]},
            "warnings": {warning["code"] for warning in case["warnings"]},
            "extras": {(*e["path"], e["name"]): e["figures"] for e in case["extras"]},
        }
        for case in overview(read(content, **options))["cases"]
    }


def case(content, **options):
    [only] = cases(content, **options).values()
    return only


def figures(shown, *names):
    return {path: tuple(phase[name] for name in names) for path, phase in shown["phases"].items()}
