"""The parts of a project's workflows and scripts that prepare the system for phasewatch."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import yaml

from phasewatch_runner.against import scripts
from phasewatch_runner.against.manifests import OF_DOCS

JOB = re.compile(
    rf"^(?!{OF_DOCS}).*(\.(ya?ml|(ba|c|k|z)?sh|env|job|sbatch|slurm|lsf|pbs)|Jenkinsfile|Makefile)$"
)

_Node = str | list["_Node"] | dict[str, "_Node"]

_ACTION = re.compile(r"(?<![\w./-])[\w.-]+/phasewatch@")
# The version of an action that installs one of these decides which it installs by default.
_TOOLKIT = re.compile(r"cuda|nvhpc|rocm|oneapi|\bmpi", re.IGNORECASE)
_USED_BLOCK = re.compile(r"^(\..+)|\bneeds\.([\w-]+)\.outputs")
_RULE = re.compile(r"^([\w-]+) *:.*\n((?:\t.*\n?)+)", re.MULTILINE)
_FOR_ALL_JOBS = {"env", "image", "variables", "default", "defaults", "before_script", "inputs"}
# Keys that say whether a job runs, or what becomes of its results.
_BOOKKEEPING = re.compile(
    r"on|id|name|label|key|if|when|rules|only|except|needs|depends_on|stages?|timeout\S*|retry"
    r"|permissions|concurrency|interruptible|fail-fast|max-parallel|continue-on-error|description"
    r"|allow_failure|artifacts|after_script|fetch-depth|persist-credentials|token|secrets"
)
# Inside these, a key such as `name` is the user's own, or an image's.
_OF_VALUES = {"env", "variables", "matrix", "image", "container"}


class Jobs:
    """The workflows and scripts of one commit, from the text of each by its place.

    A file starts phasewatch if it does so itself, or calls a file that does. Of a makefile, only
    the recipes that start it count, each as a file such as `Makefile/bench`.
    """

    def __init__(self, texts: Mapping[Path, str]) -> None:
        self._texts = texts = dict(_with_targets(texts))
        self._content = cache(lambda place: _content(place, texts[place]))
        self._starters: set[Path] = set()
        while found := set(filter(self._is_starter, texts.keys() - self._starters)):
            self._starters |= found

    def preparations(self) -> dict[Path, list[str]]:
        """For each file that takes part in starting phasewatch, the words that could matter.

        Equal words mean an equal system. A script or an action that runs first counts as a whole.
        """
        found = {place: self._words_of(place) for place in self._starters}
        found |= self._of_included(found)
        unread = list(found)
        while unread:
            text = " ".join(found[unread.pop()])
            for place in self._texts.keys() - found.keys():
                if (_is_action(place) or not _is_yaml(place)) and _calls(text, place):
                    found[place] = list(self._words(self._content(place)))
                    unread.append(place)
        # The measured command counts, but not the files that it names: each side has its own.
        for place in self._starters:
            commands = scripts.RUN.findall("\n".join(_texts_in(self._content(place))))
            found[place] += " ".join(commands).split()
        return found

    def _of_included(self, starters: Mapping[Path, list[str]]) -> dict[Path, list[str]]:
        """GitLab's other files: the templates that are used, and what they set for all jobs."""
        if not (roots := [place for place in self._texts if place.match("*.gitlab-ci.yml")]):
            return {}
        named = [path for place in roots for path in _included(self._content(place))]
        others = self._texts.keys() - starters.keys()
        files = {
            place: blocks
            for place in others
            if place in roots or any(place.match(path.lstrip("/")) for path in named)
            if isinstance(blocks := self._content(place), dict)
        }
        every = {key: block for blocks in files.values() for key, block in blocks.items()}
        words = {word for words in starters.values() for word in words if word[0] == "."}
        used = _with_used(words & every.keys(), every) | _FOR_ALL_JOBS
        return {
            place: list(self._words({key: blocks[key] for key in used & blocks.keys()}))
            for place, blocks in files.items()
        }

    def _is_starter(self, place: Path) -> bool:
        # The first test spares parsing all the other files.
        return self._starts(self._texts[place]) and self._starts(self._content(place))

    def _starts(self, node: _Node) -> bool:
        return any(
            scripts.RUN.search(text)
            or _ACTION.search(text)
            or any(_calls(text, place) for place in self._starters)
            for text in _texts_in(node)
        )

    def _words_of(self, place: Path) -> list[str]:
        """A workflow's other jobs are left out, and so are the names of its own."""
        if not isinstance(workflow := self._content(place), dict):
            return list(self._words(workflow))
        jobs = workflow.get("jobs")
        blocks = (workflow | {"jobs": ""} | jobs) if isinstance(jobs, dict) else workflow
        own = {key for key in blocks if self._starts(blocks[key])}
        own |= {key for key in blocks if any(used[0] == "." for used in _used(blocks[key]) & own)}
        own = _with_used(own, blocks)
        shared = self._words({key: blocks[key] for key in _FOR_ALL_JOBS & blocks.keys()})
        return [*shared, *(w for key in blocks if key in own for w in self._words(blocks[key]))]

    def _words(self, node: _Node) -> Iterator[str]:
        """The words of all that comes before the last start, or of all if there is none."""
        if isinstance(node, dict):
            afterwards = {"outputs"} if "outputs" in node and self._starts(node) else set()
            for key in sorted(node.keys() - afterwards):
                if words := list(self._words(node[key])):
                    yield from (key, *words)
        elif isinstance(node, str) and "\n" not in node:
            yield from scripts.words(node)
        else:
            steps = node if isinstance(node, list) else node.split("\n")
            starts = (index for index, step in enumerate(steps) if self._starts(step))
            for step in steps[: max(starts, default=len(steps)) + 1]:
                yield from self._words(step)


def _with_targets(texts: Mapping[Path, str]) -> Iterator[tuple[Path, str]]:
    for place, text in texts.items():
        if not place.name.endswith("Makefile"):
            yield place, text
            continue
        for target, recipe in _RULE.findall(text):
            if scripts.RUN.search(recipe):
                yield place / target, recipe


def _content(place: Path, text: str) -> _Node:
    if _is_yaml(place):
        with suppress(yaml.YAMLError, RecursionError, OverflowError, ValueError):
            # GitLab's header is a document of its own. This loader takes any tag, and runs nothing.
            *_, last = "", *filter(None, yaml.load_all(text, yaml.BaseLoader))
            return _pruned(last)
    return scripts.instructions(text)  # a template of YAML too


def _pruned(node: _Node, is_value: bool = False) -> _Node:
    """Without what cannot matter: bookkeeping, most actions' versions, phasewatch's own inputs."""
    if isinstance(node, str):
        return scripts.instructions(node)
    if isinstance(node, list):
        return [_pruned(each, is_value) for each in node]
    if isinstance(action := node.get("uses"), str):
        own = {"with": ""} if _ACTION.match(action) else {}
        named = action if _TOOLKIT.search(action) else re.sub(r"@[\w./-]+$", "@", action)
        node = node | own | {"uses": named}
    match node:
        case {"on": {"workflow_call": {"inputs": inputs}}}:  # their defaults may name an image
            node = node | {"inputs": inputs}
    return {
        key: _pruned(child, is_value or key in _OF_VALUES)
        for key, child in node.items()
        if not (scripts.OWN_VARIABLE if is_value else _BOOKKEEPING).fullmatch(key)
    }


def _used(block: _Node) -> set[str]:
    """The templates that a job extends, as in GitLab, and the jobs whose outputs it takes."""
    return {"".join(found) for text in _texts_in(block) for found in _USED_BLOCK.findall(text)}


def _with_used(keys: set[str], blocks: Mapping[str, _Node]) -> set[str]:
    found = set(keys)
    while new := {used for key in found for used in _used(blocks[key]) & blocks.keys()} - found:
        found |= new
    return found


def _included(workflow: _Node) -> Iterator[str]:
    texts = _texts_in(workflow.get("include", "") if isinstance(workflow, dict) else "")
    return (text for text in texts if _is_yaml(Path(text)))


def _texts_in(node: _Node) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    else:
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts_in(child)


def _calls(text: str, place: Path) -> bool:
    if place.parent.name.endswith("Makefile"):
        return bool(re.search(rf"\bmake\b[^\n;&|]* {re.escape(place.name)}(?![\w.-])", text))
    if _is_action(place):
        return bool(re.search(rf"\./{re.escape(str(place.parent))}/?(?![\w./-])", text))
    return scripts.mentions(text, place)


def _is_action(place: Path) -> bool:
    return place.stem == "action" and _is_yaml(place)


def _is_yaml(place: Path) -> bool:
    return place.suffix in (".yml", ".yaml")
