"""The words of a shell script or a workflow's value that could change a program's speed."""

import re
from pathlib import Path

# Its own options end at `--`, or with the shell's command.
RUN = re.compile(r"\bphasewatch(?:_runner)?\"? +run\b[^\n;&|]*?(?: -- ([^\n;&|]*)|(?=[\n;&|]|$))")
OWN_VARIABLE = re.compile(r"PHASEWATCH_\w+|(GITHUB|GH|HF)_TOKEN")

_DIRECTIVE = re.compile(r"^#(SBATCH|BSUB|PBS) (.*)", re.MULTILINE)
# For each batch system, the options that say when a job runs and where its output goes.
_OF_THE_QUEUE = {
    "SBATCH": r"--(job-name|time|output|error|account|mail-\w+|signal|qos)[= ]|-[JtoeAq] ",
    "BSUB": r"-(J|W|oo?|eo?|P|u|w[at]) ",
    "PBS": r"-[NoeAjmM] |(-l |,)walltime=",
}
_COMMENT = re.compile(r"(?<!\S)#.*")
_MESSAGE = re.compile(r"^[ \t]*echo [^\n>|;&]*$", re.MULTILINE)
_OWN_SETTING = re.compile(rf"(export +)?\b({OWN_VARIABLE.pattern})=(\$\{{\{{.*?\}}\}}|\S)*")
_OWN_PACKAGE = re.compile(
    r"""["']?(\S*git\S*/)?phasewatch(\.git)?(\[[\w,]+\])?([=<>~@]\S*)?["']?"""
)
_CHATTER = re.compile(r"-q+|-y|--(quiet|silent|verbose|yes|no-cache-dir|no-progress)")
_PATH = re.compile(r"\$\{?\w+|([\w./+-]+)")


def instructions(text: str) -> str:
    """A script with each command on one line, less its comments and messages."""
    text = _DIRECTIVE.sub(_resources, text.replace("\r\n", "\n"))
    return _MESSAGE.sub("", _COMMENT.sub("", text).replace("\\\n", " "))


def words(text: str) -> list[str]:
    """The words of some `instructions`, less phasewatch's own and options such as `--quiet`."""
    text = _OWN_SETTING.sub("", RUN.sub("", text))
    return [w for w in text.split() if not _OWN_PACKAGE.fullmatch(w) and not _CHATTER.fullmatch(w)]


def mentions(text: str, place: Path) -> bool:
    """Whether `text` has a path that could lead to `place`, from whichever folder."""
    return place.name in text and any(could_lead_to(path, place) for path in paths_in(text))


def paths_in(text: str) -> list[Path]:
    """Each word that could be a path, without the variables and the `..` that begin it."""
    found = (Path(path).parts for path in _PATH.findall(text))
    paths = (Path(*(part for part in parts if part not in ("/", "//", ".."))) for parts in found)
    return [path for path in paths if path.name]


def could_lead_to(path: Path, place: Path) -> bool:
    """Whether one is the end of the other."""
    return all(map(str.__eq__, reversed(path.parts), reversed(place.parts)))


def _resources(directive: re.Match[str]) -> str:
    return re.sub(rf"({_OF_THE_QUEUE[directive[1]]}) *(\"[^\"]*\"|[^\s,]+)", "", directive[2])
