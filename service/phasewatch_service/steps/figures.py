"""What is known of a step besides its place and its state."""

from datetime import datetime
from typing import Literal

from phasewatch.history.steps import Origin
from phasewatch.model.base import Model
from phasewatch.model.bisection import Bisection


class StepFigures(Model):
    """What changed at a step and by how much. It is worked out again as results arrive."""

    shape: Literal["step", "creep"]
    origins: list[Origin]  # slowdowns before gains, and the largest first
    total_before_ns: float | None
    total_after_ns: float | None
    # What else changed among the suspect commits, and may be the cause.
    environment: list[str] = []
    fingerprint: list[str] = []
    undone_by: str | None = None


class Bisected(Bisection):
    """What a bisection left of a step's suspect commits, and when it was reported (`at`)."""

    good: str  # the commit before the suspects
    at: datetime
