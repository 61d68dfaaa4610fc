"""Kernel names that fit a line and are still told apart."""

import re
from collections import Counter
from collections.abc import Sequence

from phasewatch import words

_IDENTIFIER = re.compile(r"[A-Za-z_]\w{3,}")
_WIDTH = 60
# Up to six integers, each perhaps with a cast or a suffix, just before the function's parameters.
_NUMERIC_TEMPLATE = re.compile(r"<((?:(?:\(\w[\w ]*\))?-?\d+[ul]*(?:, ?|(?=>))){1,6})>\(")

_ANONYMOUS = re.compile(r"(?:\(anonymous namespace\)|<?unnamed>|`anonymous namespace')::")
_TOKEN = re.compile(
    r"(?P<operator>\boperator ?(?:\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?)"
    r"|->|[<>]=|(?<=[) ])<<?(?![A-Za-z_])|\b\d+[ul]*<<?| >> (?=[\d(]))"
    r"|\w+|.",
    re.DOTALL,
)
_QUALIFIED = r"(?:\w|::|<>)+"
_TYPE_WORD = (
    r"(?:(?:void|bool|char|short|int|long|float|double|(?:un)?signed|auto|const|volatile"
    r"|typename|struct|class|__\w+|\w+_t|decltype ?\(\))(?![\w:<])"
    rf"|(?=\w*(?:::|<>)){_QUALIFIED}|\w+(?= ?[*&]| {_QUALIFIED}<>| const\b))"
)
_RETURN_TYPE = re.compile(rf"(?:{_TYPE_WORD}[ *&]+(?=[A-Za-z_]))*")
_TRAIT = re.compile(r"(?:\w+::)*(?:std::|enable_if)|decltype\b")


def family(name: str) -> str:
    """The function's own name: `void at::native::fill<float>(int)` is `fill`.

    A lambda is named after the function around it. A name that was clipped before the function's
    own began is returned as it is.
    """
    outline = _outline(_ANONYMOUS.sub("", name).strip())
    if _TRAIT.match(outline) and " " not in outline and ">::type " in name:
        # `a<(1)` may be a comparison that was taken for a bracket, which then never closed.
        outline = _outline(_ANONYMOUS.sub("", name).partition(">::type ")[2])
    function = _RETURN_TYPE.sub("", outline, count=1).partition("(")[0]
    own = function.replace("<>", "").strip().rpartition("::")[2]
    return own if re.search(r"\w", own) and not _TRAIT.match(function) else name


def _outline(name: str) -> str:
    """With all brackets emptied, and closed if they were cut: `f<int>(a, b` is `f<>()`."""
    kept, angles, parentheses = [], 0, 0
    for token in _TOKEN.finditer(name):
        text, outside = token[0], not (angles or parentheses)
        if text in "()":
            parentheses = max(parentheses + (1 if text == "(" else -1), 0)
        elif text in "<>" and not (parentheses or token["operator"]):
            # Within parentheses they either compare or are balanced, so they need no count.
            angles = max(angles + (1 if text == "<" else -1), 0)
        if outside:
            kept.append({"(": "()", "<": "<>"}.get(text, text))
    return "".join(kept)


def short_names(names: Sequence[str]) -> list[str]:
    """The family, and within a family what sets a kernel apart.

    That is its most telling word, or else its template's numbers, or else a checksum.
    """
    families = [words.clip(family(name), _WIDTH) for name in names]
    sizes = Counter(families)
    terms = [dict.fromkeys(_IDENTIFIER.findall(name)) for name in names]
    uses = Counter((f, term) for f, own in zip(families, terms, strict=True) for term in own)

    def hinted(short: str, own: dict[str, None]) -> str:
        rarest = min(own, key=lambda term: (uses[short, term], -len(term)), default="")
        telling = rarest and uses[short, rarest] < sizes[short]
        return f"{short}<{words.clip(rarest, 30)}>" if telling else short

    shorts = [hinted(short, own) for short, own in zip(families, terms, strict=True)]
    for suffix in (_template_numbers, lambda name: f"#{words.checksum(name)[:6]}"):
        clashes = Counter(shorts)
        shorts = [
            short if clashes[short] == 1 else short + suffix(name)
            for short, name in zip(shorts, names, strict=True)
        ]
    return shorts


def _template_numbers(name: str) -> str:
    """`<32, 2>` for `f<(int)32, (int)2>(float *)`. Empty unless all its arguments are numbers."""
    found = _NUMERIC_TEMPLATE.search(name)
    numbers = re.findall(r"-?\b\d+", found[1]) if found else []
    return f"<{', '.join(numbers)}>" if numbers else ""
