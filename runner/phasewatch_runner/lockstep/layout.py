"""One random memory layout for both Python processes of a pair (common random numbers).

The addresses that a process happens to get make some of its phases faster or slower for its whole
life. That luck cancels if both sides have the same, as far as their code is the same. Each pair
draws anew, so that where the code differs, the luck changes from pair to pair and counts as noise.

A compiled program keeps the kernel's addresses, since no seed could move its own code and arrays.
"""

import ctypes
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath

from phasewatch_runner.lockstep import gate

_STARTS_PYTHON = re.compile(r"(\w+ run )?(python[\d.]*|pytest) ")  # as after `uv run`
_ASK, _ADDR_NO_RANDOMIZE = 0xFFFFFFFF, 0x40000  # personality(2)


def draw(command: Sequence[str]) -> int | None:
    """A pair's seed. None unless the command starts Python, and gate.c can apply the seed."""
    if _STARTS_PYTHON.match("".join(f"{PurePath(word).name} " for word in command)):
        with suppress(gate.Unfair):
            gate.library()
            return random.getrandbits(32)
    return None


@contextmanager
def applied(seed: int | None, env: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yields `env` with the seed in it, and turns off address randomisation for this thread.

    Start the side inside the block, with that environment. With no seed, nothing changes.

    Where a container forbids `personality`, the kernel's random addresses stay.
    """
    if seed is None:
        yield env
        return
    env = {"PYTHONHASHSEED": str(seed)} | gate.preloaded(env) | {"PHASEWATCH_GATE_SEED": str(seed)}
    personality = ctypes.CDLL(None).personality
    usual = personality(ctypes.c_ulong(_ASK))
    personality(usual | _ADDR_NO_RANDOMIZE)
    try:
        yield env
    finally:
        personality(usual)
