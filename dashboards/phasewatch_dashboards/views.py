"""What the service hands to the templates."""

from datetime import datetime
from typing import NamedTuple


class CaseLine(NamedTuple):
    name: str
    testbed_key: str
    testbed_name: str
    commit: str
    total_ns: float | None


class UploadLine(NamedTuple):
    result_id: int
    commit: str
    branch: str | None
    pr: int | None
    uploaded_at: datetime
    verdict: str
    headline: str


class Measured(NamedTuple):
    """A figure at one commit."""

    result_id: int
    commit: str
    subject: str | None
    low: float | None
    median: float | None
    high: float | None
