"""Keeping the costly requests from crowding out the cheap ones."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TypeVar

from anyio import CapacityLimiter, move_on_after, to_thread
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

_WINDOW_S = 60
# Python compares on one core. A second request may use the time that the first waits for the
# database; more would only slow the pages down.
_AT_ONCE = 2
_NEWS_S = 0.005

Answer = TypeVar("Answer")


class RequestLimits:
    """One replica's limits: requests a minute for each project, and costly work at once."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute, self._turns = per_minute, CapacityLimiter(_AT_ONCE)
        self._lock, self._counts = threading.Lock(), Counter[Hashable]()
        self._window_ends = 0.0

    def count(self, project_id: int, what: str) -> None:
        """Count a request of the kind `what`. Raises a 429 past the project's limit for it."""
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

    async def in_turn(self, request: Request, work: Callable[[], Answer]) -> Answer:
        """Run `work` in a thread once there is room, and return its answer.

        Waiting holds no thread and no connection. Raises `ClientDisconnect` if the client has left.
        """
        async with self._turns:
            if await _has_left(request):
                raise ClientDisconnect
            return await to_thread.run_sync(work)


async def _has_left(request: Request) -> bool:
    """Of one whose body has been read. `is_disconnected` does not see through middleware."""
    with move_on_after(_NEWS_S):
        while (await request.receive())["type"] != "http.disconnect":
            pass
        return True
    return False
