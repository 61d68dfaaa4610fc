"""The one error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class PhasewatchError(Exception):
    """A job that could not be done. The message names the cause and the remedy."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Start the message of any expected error with the file or case that it concerns."""
    try:
        yield
    except PhasewatchError as error:
        raise type(error)(f"{subject}: {error}") from error
    except OSError as error:
        raise PhasewatchError(f"{subject}: {error.strerror or error}.") from error
