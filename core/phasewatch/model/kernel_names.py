"""Kernel names that fit a line and are still told apart."""

import re
from collections import Counter
from collections.abc import Sequence

from phasewatch import words

_INNERMOST_TEMPLATE = re.compile(r"<[^<>]*>")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{3,}")
_WIDTH = 60


def family(name: str) -> str:
    """`void at::native::fill<float>(int)` is `fill`."""
    bare, replaced = name.replace("(anonymous namespace)::", ""), 1
    while replaced:
        bare, replaced = _INNERMOST_TEMPLATE.subn("", bare)
    bare = re.split(r"[<(]", bare)[0].strip().removeprefix("void ")
    return bare.rpartition("::")[2] or name


def short_names(names: Sequence[str]) -> list[str]:
    """The family, and within a family the word that best sets a kernel apart, or a checksum."""
    families = [words.clip(family(name), _WIDTH) for name in names]
    sizes = Counter(families)
    terms = [dict.fromkeys(_IDENTIFIER.findall(name)) for name in names]
    uses = Counter((f, term) for f, own in zip(families, terms, strict=True) for term in own)

    def hinted(short: str, own: dict[str, None]) -> str:
        rarest = min(own, key=lambda term: (uses[short, term], -len(term)), default="")
        telling = rarest and uses[short, rarest] < sizes[short]
        return f"{short}<{words.clip(rarest, 30)}>" if telling else short

    shorts = [hinted(short, own) for short, own in zip(families, terms, strict=True)]
    clashes = Counter(shorts)
    return [
        short if clashes[short] == 1 else f"{short}#{words.checksum(name)[:6]}"
        for short, name in zip(shorts, names, strict=True)
    ]
