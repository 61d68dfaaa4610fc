"""What the workers do for each kind of queued task."""

from functools import partial

from sqlalchemy.orm import Session

from phasewatch_service.github.delivery import Delivery
from phasewatch_service.notifications import delivery, outbox
from phasewatch_service.orchestration import rejudging
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.steps import tracking
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks.workers import Handler


def handlers(settings: ServiceSettings) -> dict[str, Handler]:
    """The handler for each kind of task. Raises `PhasewatchError` for unusable App settings."""
    return {
        rejudging.TASK: rejudging.judge_again,
        tracking.TASK: _examine,
        outbox.TASK: partial(delivery.notify, settings.public_url),
        **Delivery(settings).handlers,
    }


def _examine(db: Session, project: Project, key: str) -> None:
    """Every change to the baseline branch ends here, so this is where its health may change."""
    tracking.examine(db, project, key)
    outbox.out_of_date(db, project)
