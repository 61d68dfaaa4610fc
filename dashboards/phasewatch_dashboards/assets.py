"""The style sheet, the script and the icon, each as one file."""

from functools import cache
from importlib.resources import files

from phasewatch import words

_STATIC = files("phasewatch_dashboards") / "static"
_SOURCES = {
    "css": [
        files("phasewatch.reports") / "templates/phasewatch.css",
        _STATIC / "uplot/uPlot.min.css",
        _STATIC / "dashboard.css",
    ],
    "js": [_STATIC / "uplot/uPlot.iife.min.js", _STATIC / "chart.js", _STATIC / "tables.js"],
    "svg": [_STATIC / "icon.svg"],
}


@cache
def content(suffix: str) -> str:
    """The text of the dashboard's `css`, `js` or `svg` file, joined from its sources and cached."""
    return "\n".join(source.read_text(encoding="utf-8") for source in _SOURCES[suffix])


@cache
def version(suffix: str) -> str:
    """A checksum of the file's text. It goes in the address, so browsers may cache it for good."""
    return words.checksum(content(suffix))
