"""Where the functions of a source file begin and end. No compiler is asked, so C++ is a guess."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

FORTRAN = re.compile(r"\.(f|for|f77|f90|f95|f03|f08|cuf)$", re.IGNORECASE)

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n]){1,4}'|"""
    r"^[ \t]*#(?:\\\r?\n|[^\n])*",
    re.DOTALL | re.MULTILINE,
)
_DECORATION = re.compile(
    r"\b(?:__attribute__|__launch_bounds__|__declspec|alignas|decltype)\s*\((?:[^()]|\([^()]*\))*\)"
)
_CALLED = re.compile(r"((?:\w+::)*(?:operator\s*(?:\(\)|[^\w\s(]+)|~?\w+))\s*(?:<[^()]*>)?\s*\(")
_CLASS = re.compile(r".*\b(?:class|struct)\s+(\w+)[^()]*$", re.DOTALL)
_PROCEDURE = re.compile(
    r"\s*(?!end\b)(?:[\w\s]|\([^()]*\))*?\b(?:subroutine|function|program)\s+(\w+)", re.IGNORECASE
)
_END = re.compile(r"\s*end\s*(?:(?:subroutine|function|program)\b.*)?$", re.IGNORECASE)
_JIT = re.compile(r"\b(?:triton|cuda)\.jit\b")


class Definition(NamedTuple):
    """A function in a source file, with its first and last line, both counted from 1."""

    name: str
    first: int
    last: int
    is_kernel: bool = False


def definitions(file: PurePath, content: bytes) -> list[Definition]:
    """The functions in `content`, read as Python or Fortran by the file's name, or else as C++.

    Python that does not parse has none.
    """
    if file.suffix == ".py":
        with suppress(SyntaxError, ValueError, RecursionError):
            return list(_of_python(ast.parse(content)))
        return []
    text = content.decode(errors="replace")
    return list(_of_fortran(text) if FORTRAN.search(file.name) else _of_braces(text))


def _of_python(node: ast.AST, prefix: str = "") -> Iterator[Definition]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            is_kernel = any(_JIT.search(ast.unparse(each)) for each in child.decorator_list)
            last = child.end_lineno or child.lineno
            yield Definition(prefix + child.name, child.lineno, last, is_kernel)
            yield from _of_python(child)
        else:
            yield from _of_python(
                child, f"{child.name}." if isinstance(child, ast.ClassDef) else prefix
            )


def _of_fortran(text: str) -> Iterator[Definition]:
    open_ones: list[Definition] = []
    for number, line in enumerate(text.split("\n"), 1):
        code = line.partition("!")[0].rstrip()[:300]
        if _END.match(code) and open_ones:
            yield open_ones.pop()._replace(last=number)
        elif not re.match(r"[cC*]\s", code) and (found := _PROCEDURE.match(code)):
            is_kernel = bool(re.search(r"attributes\s*\(\s*global", code, re.IGNORECASE))
            open_ones.append(Definition(found[1], number, number, is_kernel))


def _of_braces(text: str) -> Iterator[Definition]:
    """A block outside any function is a function's if a list of parameters stands before it."""
    code = _NOT_CODE.sub(lambda found: "\n" * found[0].count("\n") or " ", text)
    blocks: list[Definition | str] = []  # a function, or the name of a class
    begun, line, counted = 0, 1, 0
    for mark in re.finditer(r"[{};]", code):
        line, counted = line + code.count("\n", counted, mark.start()), mark.start()
        header, begun = code[begun : mark.start()].lstrip()[-2000:], mark.end()
        if mark[0] == "}" and blocks and isinstance(ended := blocks.pop(), Definition):
            yield ended._replace(last=line)
        elif mark[0] == "{":
            outside = not any(isinstance(block, Definition) for block in blocks)
            blocks.append(_opened(header, line, blocks) if outside else "")


def _opened(header: str, line: int, around: list[Definition | str]) -> Definition | str:
    plain = _DECORATION.sub(lambda found: "\n" * found[0].count("\n"), header)
    if named := _CLASS.match(plain):
        return named[1]
    if not (called := _CALLED.search(plain)):
        return ""
    owner = f"{around[-1]}::" if around and around[-1] else ""
    first = line - plain.count("\n", called.start())
    return Definition(owner + called[1], first, line, "__global__" in plain)
