"""Trying a request again through a short outage or a rate limit."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

Answer = TypeVar("Answer")


def retried(
    attempt: Callable[[], Answer],
    pauses_s: Sequence[float],
    demanded_s: Callable[[BaseException], float | None],
) -> Answer:
    """Calls `attempt`, and after a failure once more for each pause. The last error is raised.

    `demanded_s` gives the least wait that an error asks for, or None if it would only come again.
    """

    def wait(state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        usual = pauses_s[min(state.attempt_number, len(pauses_s)) - 1]
        return max(usual, (demanded_s(error) if error else None) or 0)

    passing = retry_if_exception(lambda error: demanded_s(error) is not None)
    stop = stop_after_attempt(len(pauses_s) + 1)
    return Retrying(retry=passing, wait=wait, stop=stop, reraise=True)(attempt)
