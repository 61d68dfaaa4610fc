"""Which of CMake's checks and searches for libraries an edit changes.

CMake makes each only once in a build folder, and keeps its answer in the cache.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

_QUOTED = r'"(?:\\.|[^"\\])*+"|\[=*\[.*?\]=*\]'
_COMMAND = re.compile(
    rf"^[ \t]*(\w+)[ \t]*\(((?:{_QUOTED}|#[^\n]*|\\.|[^()\"])*+)\)",
    re.MULTILINE | re.DOTALL,
)
_ARGUMENT = re.compile(rf'{_QUOTED}|#[^\n]*|[^\s"]+', re.DOTALL)
_CHECK = re.compile(r"check_\w*(?:compiles|runs|exists|flag|include\w*|member|size)")
_AFTER_THE_ANSWER = {"FAIL_REGEX", "LANGUAGE", "SRC_EXT", "BUILTIN_TYPES_ONLY"}
_ALWAYS_READ = [f"CMAKE_REQUIRED_{name}" for name in ("FLAGS", "DEFINITIONS", "LIBRARIES")]


def changed_checks(edits: Mapping[Path, tuple[str, str]]) -> Iterator[tuple[str, Path]]:
    """The variable of each changed check, and its file. `edits` has each file's old and new text.

    A check that is new, removed or only moved has not changed.
    """
    old, new = (defaultdict[str, dict[str, Path]](dict) for _ in range(2))
    for place, texts in edits.items():
        for found, text in zip((old, new), texts, strict=True):
            for name, question in _checks(text):
                found[name][question] = place
    for name in sorted(old.keys() & new.keys()):
        if questions := old[name].keys() ^ new[name].keys():
            yield name, (old[name] | new[name])[min(questions)]


def _checks(text: str) -> Iterator[tuple[str, str]]:
    """Each check's variable, and all that it asks, with the variables that this file gives it."""
    variables: dict[str, list[str]] = {}
    for command, rest in _COMMAND.findall(text):
        name, arguments = command.lower(), _split(rest)
        if name in ("set", "unset") and arguments:
            variables[arguments[0]] = arguments[1:]
        elif name == "list" and len(arguments) > 2 and arguments[0] == "APPEND":
            variables.setdefault(arguments[1], []).extend(arguments[2:])
        elif name in ("cmake_pop_check_state", "cmake_reset_check_state"):
            variables.update((each, []) for each in _ALWAYS_READ)
        elif name == "find_library" and arguments:
            yield arguments[0], _question(arguments[1:], variables, [])
        elif _CHECK.fullmatch(name):
            end = next((k for k, word in enumerate(arguments) if word in _AFTER_THE_ANSWER), None)
            for answer in arguments[:end][-1:]:
                yield answer, _question(arguments, variables, _ALWAYS_READ)


def _split(arguments: str) -> list[str]:
    """Without comments and quotes."""
    return [word.strip('"') for word in _ARGUMENT.findall(arguments) if not word.startswith("#")]


def _question(arguments: list[str], variables: Mapping[str, list[str]], also: list[str]) -> str:
    read = [*re.findall(r"\$\{(\w+)\}", " ".join(arguments)), *also]
    values = [word for name in read for word in variables.get(name, ())]
    return "".join("".join([*arguments, *values]).split())
