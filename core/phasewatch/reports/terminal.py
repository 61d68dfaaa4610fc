"""Aligned text for a terminal. Lines are Rich texts: users' names are never read as markup."""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.text import Text

from phasewatch import words
from phasewatch.model.warnings import CodedWarning

WIDTH = 100
_GAP = "  "

Row = tuple[Sequence[str], str]  # cells, style


def line(text: str = "", style: str = "") -> Text:
    """One line that is not wrapped, with a space for each control character."""
    return Text(words.printable(text), style)


def paragraph(text: str, style: str = "", indent: int = 0) -> Iterator[Text]:
    """The text wrapped to `WIDTH` cells. Lines after the first are indented by two more."""
    current = " " * indent
    room = WIDTH - indent - 2
    for word in (piece for w in words.printable(text).split() for piece in chop_cells(w, room)):
        if current.strip() and cell_len(current + word) > WIDTH:
            yield line(current.rstrip(), style)
            current = " " * (indent + 2)
        current += f"{word} "
    yield line(current.rstrip(), style)


def warnings(warnings: Iterable[CodedWarning]) -> Iterator[Text]:
    """An empty line, then each distinct warning as a paragraph. Nothing if there is none."""
    for number, warning in enumerate(dict.fromkeys(warnings)):
        if not number:
            yield line()
        yield from paragraph(f"warning [{warning.code}]: {warning.message}", "yellow")


def table(header: Sequence[str], rows: Sequence[Row]) -> Iterator[Text]:
    """The lines of a table under a bold header. Columns with no content are dropped.

    The first is aligned left, and is clipped to make room; the others are aligned right.
    """
    kept = [0] + [i for i in range(1, len(header)) if any(cells[i] for cells, _ in rows)]
    cells = [[words.printable(row[i]) for i in kept] for row in (header, *(r for r, _ in rows))]
    widths = [max(cell_len(row[i]) for row in cells) for i in range(len(kept))]
    widths[0] = min(widths[0], max(20, WIDTH - sum(widths[1:]) - len(_GAP) * (len(kept) - 1)))
    for (name, *values), style in zip(cells, ["bold", *(s for _, s in rows)], strict=True):
        name = _fitted(name, widths[0])
        padded = [" " * (w - cell_len(v)) + v for v, w in zip(values, widths[1:], strict=True)]
        yield line(_GAP.join([name + " " * (widths[0] - cell_len(name)), *padded]).rstrip(), style)


def _fitted(name: str, width: int) -> str:
    if cell_len(name) <= width:
        return name
    indent = min(len(name) - len(name.lstrip()), width // 2)
    length = width - indent
    while cell_len(clipped := words.clip(name.lstrip(), length)) > width - indent:
        length -= 1  # wide characters take two cells
    return " " * indent + clipped
