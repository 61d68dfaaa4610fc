"""Keeping the costly requests from crowding out the cheap ones."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException

_WINDOW_S = 60
# Python compares on one core. A second request may use the time that the first waits for the
# database; more would only slow the pages down.
_AT_ONCE = 2

Answer = TypeVar("Answer")


class Limits:
    """Of one replica."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute, self._turns = per_minute, CapacityLimiter(_AT_ONCE)
        self._lock, self._counts = threading.Lock(), Counter[Hashable]()
        self._window_ends = 0.0

    def count(self, project_id: int, what: str) -> None:
        with self._lock:
            if (now := time.monotonic()) >= self._window_ends:
                self._counts.clear()
                self._window_ends = now + _WINDOW_S
            self._counts[project_id, what] += 1
            if self._counts[project_id, what] > self._per_minute:
                wait_s = math.ceil(self._window_ends - now)
                raise HTTPException(
                    429,
                    f"The project is past the limit of {self._per_minute:,} {what} a minute. "
                    f"Try again in {wait_s} s.",
                    headers={"Retry-After": str(wait_s)},
                )

    async def in_turn(self, work: Callable[[], Answer]) -> Answer:
        """Those that wait hold no thread and no connection."""
        return await to_thread.run_sync(work, limiter=self._turns)
