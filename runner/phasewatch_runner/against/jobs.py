"""The part of a CI workflow or a batch script that prepares the system for phasewatch."""

import re

from phasewatch_runner.against.manifests import OF_DOCS

JOB = re.compile(rf"^(?!{OF_DOCS}).*(\.(ya?ml|sh|bash|sbatch|slurm|lsf|pbs)|Jenkinsfile)$")

_START = re.compile(r"\bphasewatch run\b|\buses: *\S*phasewatch")
_FOR_ALL_JOBS = re.compile(r"(env|image|variables|defaults?|before_script):")
_COMMENT = re.compile(r"(?<!\S)#.*|\\$", re.MULTILINE)
# Lines that change nothing for the program: a job's bookkeeping, and phasewatch's own set-up.
# A `name` with a tag is an image's.
_HARMLESS = re.compile(
    r"[\s-]*((id|if|needs|uses|stage|timeout\S*|fetch-depth|contents|checks|pull-requests"
    r"|permissions|with|env):|name:(?! *\S+:\S)|echo [^>]*$)|.*(phasewatch|token)",
    re.IGNORECASE,
)
_STILL_APPLIES = re.compile(r"\s*([A-Z][A-Z\d_]+|image|container): ")  # wherever in the job


def preparation(text: str, is_yaml: bool) -> list[str] | None:
    """The words of all that comes before phasewatch in its own job. None if it is not started.

    Comments and lines that cannot matter are left out, so equal words mean an equal system.
    """
    text = _COMMENT.sub("", text)
    if is_yaml:
        text = "".join(b for b in _blocks(text) if _START.search(b) or _FOR_ALL_JOBS.match(b))
    if not (starts := list(_START.finditer(text))):
        return None
    before, after = text[: starts[-1].start()], text[starts[-1].end() :]
    lines = [*before.splitlines(), *filter(_STILL_APPLIES.match, after.splitlines())]
    return " ".join(line for line in lines if not _HARMLESS.match(line)).split()


def _blocks(text: str) -> list[str]:
    """The top-level keys of a workflow, with each of GitHub's `jobs` as one of them."""
    blocks = []
    for block in re.split(r"(?m)^(?=\S)", text):
        jobs = re.match(r"jobs:\s*\n( +)", block)
        blocks += re.split(rf"(?m)^(?={jobs[1]}\S)", block) if jobs else [block]
    return blocks
