"""How a benchmark harness tells phasewatch of its cases and rounds, with ranges of one domain."""

from phasewatch import words

DOMAIN = "phasewatch"
ROUND = "round"
FAILED = "failed"
_LONGEST_CASE = 250


def timed(case: str, iterations: int) -> str:
    """Follows a round that counts."""
    return f"{iterations} {words.clip_uniquely(case, _LONGEST_CASE)}"


def failed(case: str) -> str:
    return f"{FAILED} {words.clip_uniquely(case, _LONGEST_CASE)}"
