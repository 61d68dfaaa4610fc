"""Markdown in which users' text stays text."""

import re

from phasewatch import words

_PLAIN = re.compile(r"[^\W_]|[ ,;%+−±→×›'\"()=/…-]|[.:](?= |$)|(?<=\d)\.(?=\d)")
# What a message says to type. Only between spaces: a neighbour's backticks would join its own.
TO_TYPE = re.compile(r"(?<!\S)`([^`]+)`(?=[.,;]?(?: |$))")


def code(text: str, width: int = 200) -> str:
    """Users' text as a code span, in which no markup, mention or reference takes effect."""
    text = words.clip(words.printable(text), width).replace("##[", "## [")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if "`" in text or text != text.strip() or not text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def prose(text: str, width: int = 600) -> str:
    """A sentence that may hold users' text: any word that is not plain becomes a code span."""
    pieces = TO_TYPE.split(words.clip(words.printable(text), width))
    return "".join(
        code(piece, width) if number % 2 else re.sub(r"\S+", lambda word: _word(word[0]), piece)
        for number, piece in enumerate(pieces)
    )


def _word(word: str) -> str:
    core = word.rstrip(".,;:")
    is_reference = re.search(r"(?i)gh-\d|\b[0-9a-f]{7,40}\b", core)
    return word if not _PLAIN.sub("", word) and not is_reference else code(core) + word[len(core) :]


def strong(text: str) -> str:
    """Bold. The text is not escaped, so pass users' text through `code` or `prose` first."""
    return f"**{text}**"


def row(*cells: str) -> str:
    """One line of a table. Pipes in the cells are escaped, and nothing else is."""
    # A table is split at pipes before code spans are read.
    return (
        "| "
        + " | ".join(re.sub(r"(\\?)\|", lambda m: m[1] + " " * len(m[1]) + r"\|", c) for c in cells)
        + " |"
    )
