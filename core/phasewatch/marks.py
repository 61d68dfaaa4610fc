"""How a benchmark harness tells phasewatch of its cases and rounds, with ranges of one domain."""

import re

from phasewatch import words

DOMAIN = "phasewatch"
ROUND = "round"
FAILED = "failed"
_LONGEST_CASE = 250

# Lockstep's own, in the default domain. The second follows the time that it speaks of.
WAIT = "phasewatch: the other side's turn"
PREEMPTED = re.compile(r"phasewatch: preempted for (\d{1,15}) ns")
# The variable that names a folder in which the two sides' harnesses can agree on their rounds.
PAIR_FOLDER = "PHASEWATCH_PAIR_FOLDER"


def round_of(case: str) -> str:
    """The name of the range around every round of a case, timed or not.

    In lockstep, the case's name lets one side follow the other to it.
    """
    return f"{ROUND} {words.clip_uniquely(case, _LONGEST_CASE)}"


def timed(case: str, iterations: int) -> str:
    """The name of the mark that follows a round that counts, and gives its iterations."""
    return f"{iterations} {words.clip_uniquely(case, _LONGEST_CASE)}"


def failed(case: str) -> str:
    """The name of the mark that makes a case a failure, whatever rounds it has."""
    return f"{FAILED} {words.clip_uniquely(case, _LONGEST_CASE)}"
