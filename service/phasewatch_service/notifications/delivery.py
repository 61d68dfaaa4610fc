"""Sending messages through Apprise. The address is a secret: no error or log may quote it."""

import logging
from typing import TYPE_CHECKING

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch_service.health import status
from phasewatch_service.notifications import news, outbox, wording
from phasewatch_service.notifications.tables import Incident, Message, Receiver
from phasewatch_service.projects import registry
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks.queue import Failed

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT_S = 30


def set_receiver(db: Session, project: Project, url: str) -> str:
    """Send the project's news to this Apprise address, and return the name of its service.

    It replaces the earlier receiver, whose waiting messages it gets. Raises `PhasewatchError`
    unless `url` is exactly one address that Apprise knows.
    """
    sender = _sender(url.strip())
    if len(sender) != 1:
        raise PhasewatchError(
            "that is not one address that Apprise knows. Give one such as slack://…, "
            "workflows://…, mailtos://… or, for a webhook, jsons://host/path."
        )
    service = str(sender[0].service_name)
    db.merge(Receiver(project_id=project.id, url=url.strip(), service=service))
    db.flush()
    outbox.out_of_date(db, project)
    return service


def remove_receiver(db: Session, project: Project) -> None:
    """Delete the project's receiver, its waiting messages and the record of what was told."""
    for table in (Receiver, Incident, Message):
        db.execute(delete(table).filter_by(project_id=project.id))


def notify(public_url: str, db: Session, project: Project, _: str) -> None:
    """The queue's task: write what is news, then send all that waits, the oldest first."""
    registry.lock(db, project)
    if not (receiver := db.get(Receiver, project.id)):
        return
    health = status.of_project(db, project)
    home = f"{public_url}/p/{project.name}"
    for message in wording.messages(news.take(db, project, health), health, home):
        message.project_id = project.id
        db.add(message)
    waiting = db.scalars(
        select(Message).filter_by(project_id=project.id).order_by(Message.id)
    ).all()
    db.commit()
    for sent, message in enumerate(waiting):
        if not _send(receiver.url, message):
            raise Failed(
                f"The receiver ({receiver.service}) is down, too slow, or refuses. "
                f"Waiting for it: {words.plural(len(waiting) - sent, 'notification')}. "
                "`phasewatch-server project notify` sets another address.",
                patient=True,
            )
        db.execute(delete(Message).filter_by(id=message.id))
        db.commit()


def _send(url: str, message: Message) -> bool:
    try:
        sender = _sender(url)
        return bool(
            sender.notify(
                message.body, message.title, message.kind, body_format="text", timeout=_TIMEOUT_S
            )
        )
    except Exception:  # its message could hold the address
        return False


def _sender(url: str) -> "Apprise":
    from apprise import Apprise, AppriseAsset  # slow to import, and most projects never need it

    for name in ("apprise", "urllib3", "requests_oauthlib", "oauthlib"):
        logger = logging.getLogger(name)
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
    asset = AppriseAsset(app_id="phasewatch", app_desc="phasewatch", interpret_emojis=False)
    sender = Apprise(asset=asset)
    sender.add(url)
    return sender
