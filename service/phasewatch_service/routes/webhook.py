"""The route that GitHub calls."""

import hashlib
import hmac
from typing import Annotated

from fastapi import Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from phasewatch_service.orchestration import webhooks
from phasewatch_service.routes import api, body
from phasewatch_service.routes.dependencies import Configuration, Database

router = api.router("github")

_MAX_WEBHOOK_BYTES = 25 * 2**20


@router.post("/github/webhook", status_code=204)
async def webhook(
    request: Request,
    db: Database,
    settings: Configuration,
    x_github_event: Annotated[str, Header()] = "",
    x_hub_signature_256: Annotated[str, Header()] = "",
) -> None:
    """Take GitHub's events for accept commands and merged pull requests, and ignore others.

    A delivery that is not signed with PHASEWATCH_GITHUB_WEBHOOK_SECRET gets 401.
    """
    unsigned = HTTPException(
        401,
        "The signature is wrong. The webhook's secret must be PHASEWATCH_GITHUB_WEBHOOK_SECRET.",
    )
    if not (secret := settings.github_webhook_secret) or not x_hub_signature_256:
        raise unsigned
    sent = await body.limited(request, _MAX_WEBHOOK_BYTES)
    signature = f"sha256={hmac.new(secret.encode(), sent, hashlib.sha256).hexdigest()}"
    if not hmac.compare_digest(signature.encode(), x_hub_signature_256.encode()):
        raise unsigned
    await run_in_threadpool(webhooks.receive, db, x_github_event, sent)
