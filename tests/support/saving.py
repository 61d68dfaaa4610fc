"""Reports as people save, paste and log them. Each function maps a text to another."""

import csv
import io
import re


def _each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


def _in_a_job(text):
    before = "Loading modules\nstep 1: avg 0.5 seconds in this phase\n==========\n"
    return f"{before}{text}\nResource usage summary:\n    CPU time :   12.50 sec.\n"


def _among_ranks(text):
    return _each_line(lambda line: f" 0: {line}\n11: rank 11 is done 1 2 3")(text)


OF_ANY = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: f"\ufeff{text}",
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "title": lambda text: f"Timings of the new solver, before\n\n{text}",
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no space at the end": _each_line(str.rstrip),
    "job": _in_a_job,
    "GitHub": lambda text: _each_line(
        lambda line: f"2026-01-05T10:00:07.1234567Z \x1b[36;1m{line}\x1b[0m"
    )(_in_a_job(text)),
    "gh": _each_line(lambda line: f"bench\tRun it\t2026-01-05T10:00:07.1234567Z {line}"),
    "Jenkins": _each_line(lambda line: f"[2026-01-05T10:00:07.123Z] {line}"),
    "srun": _among_ranks,
    "Open MPI": _each_line(lambda line: f"[1,0]<stdout>:{line}"),
    "quoted": lambda text: _each_line(lambda line: f"> {line}")(f"```\n{text}```\n"),
    "fenced": lambda text: f"Before:\n```\n{text}```\n",
}
OF_TEXT = {
    "indented": _each_line(lambda line: f"    {line}"),
    "no-break spaces": lambda text: text.replace("  ", "\u00a0 "),
}


def _rewritten(delimiter, cell=str, order=list, **options):
    def change(text):
        out = io.StringIO()
        rows = csv.reader(text.splitlines(), delimiter="\t" if "\t" in text else ",")
        writer = csv.writer(out, delimiter=delimiter, **options)
        writer.writerows(order(list(map(cell, row))) for row in rows)
        return out.getvalue()

    return change


def _number(thousands, mark):
    def change(cell):
        if not (found := re.fullmatch(r"(\d+)(?:\.(\d+))?( ?[^\d\s]{1,2})?", cell)):
            return cell
        whole = f"{int(found[1]):,}".replace(",", thousands)
        return whole + (mark + found[2] if found[2] else "") + (found[3] or "")

    return change


OF_CSV = {
    "semicolons": _rewritten(";", _number("", ",")),
    "German": _rewritten(";", _number(".", ",")),
    "French": _rewritten(";", _number("\u202f", ",")),
    "thousands": _rewritten(",", _number(",", ".")),
    "tabs": _rewritten("\t"),
    "all quoted": _rewritten(",", quoting=csv.QUOTE_ALL),
    "reversed": _rewritten(",", order=reversed),
    "empty columns": _rewritten(",", order=lambda row: ["", *row, "", ""]),
    "Markdown": lambda text: _each_line(lambda line: "| " + line.replace("\t", " | ") + " |")(
        _rewritten("\t")(text)
    ),
}
# These may lose what tells cells apart, or what nests them.
LOSSY = {
    "one space": lambda text: re.sub(r"[ \t]+", " ", text),
    "tab stops": lambda text: text.expandtabs(),
    "decimal commas": lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text),
}
LOSSY_CSV = {
    "one space": lambda text: _rewritten("\t")(text).replace("\t", " "),
    "four spaces": lambda text: _rewritten("\t")(text).replace("\t", "    "),
}
