"""Where a project's notifications go, what has been told, and what waits to be sent."""

from datetime import datetime

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from phasewatch_service.storage.columns import Base, now, owner


class Receiver(Base):
    """The Apprise address that a project's notifications go to. A project has at most one."""

    __tablename__ = "receivers"

    project_id: Mapped[int] = owner("projects", primary_key=True)
    url: Mapped[str]  # a secret
    service: Mapped[str]  # what may be shown of it, such as "Slack"


class Incident(Base):
    """A slowdown or a failing case, from when it is first seen until it can no longer flap."""

    __tablename__ = "incidents"

    project_id: Mapped[int] = owner("projects", primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    topic: Mapped[str]  # the same for all slowdowns of one phase of one case
    subject: Mapped[str]  # what a message calls it
    told: Mapped[bool]
    reopened: Mapped[str]  # the step's reason for that, when it was told
    began: Mapped[int]  # the position of the newest measured commit then
    ended: Mapped[int | None]
    flaps: Mapped[bool]


class Message(Base):
    """A notification that waits to be sent. It is deleted once the receiver has taken it."""

    __tablename__ = "messages"
    __table_args__ = (Index("ix_messages_project", "project_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = owner("projects")
    kind: Mapped[str]  # one of Apprise's types
    title: Mapped[str]
    body: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
