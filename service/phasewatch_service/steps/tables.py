"""Steps, which keep their state while their figures are worked out again."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from phasewatch_service.storage.columns import Base, now, owner
from phasewatch_service.storage.ids import never_reused


class State(StrEnum):
    """Where a step stands.

    `new`: it waits for a decision. `accepted`: it is intended. `dismissed`: it is not real, or not
    worth the time. `fixed`: it has been undone.
    """

    NEW = "new"
    ACCEPTED = "accepted"
    DISMISSED = "dismissed"
    FIXED = "fixed"


@never_reused
class StoredStep(Base):
    """A step or creep of one case on the baseline branch, with any decision and bisection."""

    __tablename__ = "steps"
    __table_args__ = (Index("ix_steps_case", "case_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = owner("cases")
    commit_sha: Mapped[str]  # the first one measured at the new level
    good_sha: Mapped[str]  # the last one that is surely at the old level
    bad_sha: Mapped[str]  # the first one that is surely at the new
    slower: Mapped[bool]
    found_at: Mapped[datetime] = mapped_column(default=now)
    state: Mapped[str] = mapped_column(default=State.NEW.value)
    reason: Mapped[str] = mapped_column(default="")
    decided_at: Mapped[datetime | None]  # none while the state is the service's own
    figures: Mapped[dict[str, Any]]  # `StepFigures`
    decided_by: Mapped[str | None]
    decided_on: Mapped[dict[str, Any] | None]  # the figures that the decision's author saw
    reopened: Mapped[str] = mapped_column(default="", server_default="")  # why, if it was
    bisection: Mapped[dict[str, Any] | None]  # `Bisected`
