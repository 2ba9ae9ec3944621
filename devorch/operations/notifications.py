"""Delivers events to the webhook.

Each waits in a row, so a receiver that is down delays nothing.
"""

import hashlib
import hmac
import html
import json
import logging
from contextlib import suppress

import httpx2
from django.conf import settings

from devorch.models import Notification
from devorch.runtime import dispatch
from devorch.runtime.leases import Lease, LeaseLost, back_off
from devorch.runtime.masking import masking_for, sanitize
from devorch.step_names import Step

logger = logging.getLogger(__name__)
MAX_TRIES = 12


def deliver(notification_id: int) -> None:
    due = Notification.objects.filter(pk=notification_id)
    lease = Lease.acquire(due.select_related("event__project", "event__task"))
    if lease is None:
        return
    with lease, suppress(LeaseLost):
        lease.check()
        if (problem := _post(lease.row)) and lease.row.attempts < MAX_TRIES:
            lease.release(delay := back_off(lease.row.attempts))
            dispatch.send(Step.NOTIFY, notification_id, delay=delay)
        else:
            due.delete()
        if problem:
            logger.warning(
                "The webhook failed, try %s of %s: %s", lease.row.attempts, MAX_TRIES, problem
            )


def _post(notification: Notification) -> str:
    """Post an event to the webhook. Return "", or an error that leaves out the secret URL."""
    env, event = settings.ENV, notification.event
    if not env.webhook_url:
        return "this worker has no DEVORCH_WEBHOOK_URL"
    origin = str(env.public_url or "").rstrip("/")
    link = f" {origin}/projects/{event.project}/" if origin else ""
    with masking_for(event.project):
        text = sanitize(notification.text or event.text)
    payload = {
        # Slack takes <…> for a mention or a link, and unescapes exactly these three.
        "text": html.escape(f"[{event.project}] {text}", quote=False) + link,
        "id": event.pk,
        "kind": event.kind,
        "project": event.project.slug,
        "task": event.task.key if event.task else None,
        "createdAt": event.created_at.isoformat(),
    }
    body = json.dumps(payload).encode()
    signature = hmac.new(env.webhook_secret.get_secret_value().encode(), body, hashlib.sha256)
    headers = {
        "Content-Type": "application/json",
        "X-Devorch-Signature": f"sha256={signature.hexdigest()}",
    }
    try:
        with httpx2.stream(
            "POST", str(env.webhook_url), content=body, headers=headers, timeout=10
        ) as answer:
            return "" if answer.is_success else f"it answered {answer.status_code}"
    except httpx2.HTTPError as error:
        return type(error).__name__
