"""The examples at the end of a command's help."""


def epilog(*lines: str) -> str:
    """The commands under an "Examples:" heading. Its `\\b` keeps Click from joining the lines."""
    return "\n".join(
        ["\b", "Examples:" if lines[1:] else "Example:", *(f"  {line}" for line in lines)]
    )
