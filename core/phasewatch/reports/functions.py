"""The code behind a finding, in words: its functions, or its kernel's definition."""

from collections.abc import Callable, Iterator
from urllib.parse import quote

from phasewatch import words
from phasewatch.comparison.outcome import Finding, FunctionChange, Kind, Place

Quote = Callable[[str], str]
Link = Callable[[Place, int], str]  # how a line of a place is written


def position(place: Place, line: int) -> str:
    """`file:line` as plain text, with a long path clipped."""
    return f"{words.clip(place.file or '', 80)}:{line}"


def address(blob: str, place: Place, line: int) -> str:
    """The URL of a line. `blob` is where the files of the measured commit are shown."""
    return f"{blob}/{quote(place.file or '', errors='replace')}#L{line}"


def places(finding: Finding) -> list[Place]:
    """The functions of a regression, or the definition of the kernel that it names.

    Those that the change touches stand first.
    """
    if finding.kind != Kind.REGRESSION:
        return []
    named = [
        finding.kernels[int(f.values[0])]
        for f in finding.facts
        if f.kind == "kernel" and finding.kernels
    ]
    named += [k for k in finding.kernels for f in finding.facts if f.names[-1:] == [k.name]]
    touched_first: list[Place] = sorted(finding.functions, key=lambda each: not each.in_diff)
    return touched_first or [kernel.source for kernel in named[:1] if kernel.source]


def sentences(finding: Finding, name: Quote = str, link: Link = position) -> Iterator[str]:
    """One for each place, and a last one if the change touches none of them."""
    found = places(finding)
    for place in found:
        yield sentence(place, name, link)
    if not found or any(place.in_diff is not False for place in found):
        return
    if any(isinstance(place, FunctionChange) and place.caller for place in found):
        names = " or ".join(name(words.clip(place.name, 80)) for place in found)
        yield f"The change does not touch {names} itself."
    else:
        yield "The change touches none of these." if found[1:] else "The change does not touch it."


def sentence(place: Place, name: Quote = str, link: Link = position) -> str:
    """Where a function or kernel is, a function's time on both sides, and any edit to it.

    `name` quotes its name for the medium, and `link` writes a line's position.
    """
    said = _at(place, name, link)
    if not isinstance(place, FunctionChange):
        return f"The kernel {said}{_touch(place, link)}."
    times = words.duration(place.base_ns, place.head_ns)
    if place.with_callees:
        times += " with its callees"
    if caller := place.caller:
        return f"{said}: {times}, called from {_at(caller, name, link)}{_touch(caller, link)}."
    return f"{said}: {times}{_touch(place, link)}."


def _at(place: Place, name: Quote, link: Link) -> str:
    at = f" at {link(place, place.line)}" if place.file and place.line else ""
    return name(words.clip(place.name, 80)) + at


def _touch(place: Place, link: Link) -> str:
    if not place.changed_line:
        return ""
    if place.changed_line == place.line:
        return ". The change edits that line"
    return f". The change edits that function at {link(place, place.changed_line)}"
