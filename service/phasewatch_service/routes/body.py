"""Reading a request's body within limits."""

import gzip
import io
import zlib

from fastapi import HTTPException, Request

from phasewatch import words

MAX_SENT_BYTES = 32 * 10**6
MAX_UNPACKED_BYTES = 64 * 10**6


def _too_large(limit: int, state: str, is_result: bool) -> HTTPException:
    message = f"larger than the limit of {words.size(limit)} {state}."
    if is_result:
        return HTTPException(413, f"The result is {message} Upload fewer cases at a time.")
    return HTTPException(413, f"The request is {message}")


async def limited(request: Request, limit: int, is_result: bool = False) -> bytes:
    """The request's body as sent. Raises a 413 as soon as it is known to exceed `limit` bytes."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise _too_large(limit, "as sent", is_result)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit, "as sent", is_result)
    return bytes(body)


def unpacked(sent: bytes) -> bytes:
    """The body, decompressed if it is gzip.

    Raises a 422 if that is damaged, and a 413 if it unpacks to more than `MAX_UNPACKED_BYTES`.
    """
    if not sent.startswith(b"\x1f\x8b"):
        return sent
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(sent)).read(MAX_UNPACKED_BYTES + 1)
    except (zlib.error, EOFError, gzip.BadGzipFile) as error:
        message = f"The body is truncated or damaged gzip ({error}). Send it again."
        raise HTTPException(422, message) from error
    if len(content) > MAX_UNPACKED_BYTES:
        raise _too_large(MAX_UNPACKED_BYTES, "unpacked", is_result=True)
    return content
