"""Reading a CI system's variables, where an empty one says nothing."""

import os


def text(name: str) -> str | None:
    """An environment variable without the space around it. None if it is unset or blank."""
    return os.environ.get(name, "").strip() or None


def number(name: str) -> int | None:
    """An environment variable as a whole number. None if unset, or a word such as `false`."""
    given = text(name) or ""
    return int(given) if given.isdecimal() else None
