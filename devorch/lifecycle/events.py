"""Writing to the feed."""

from django.conf import settings
from django.contrib.auth.models import User

from agents.text import clip
from devorch.models import Agent, Event, Notification, Project, Task
from devorch.runtime import dispatch
from devorch.runtime.masking import sanitize
from devorch.step_names import Step

NEEDS_A_PERSON = ("task.blocked", "action.pending", "dev.paused", "execution.low_disk")
NOTIFIED = (*NEEDS_A_PERSON, "execution.summary")


def emit(
    project: Project,
    kind: str,
    sentence: str,
    *,
    task: Task | None = None,
    agent: Agent | None = None,
    actor: User | None = None,
) -> None:
    text = " ".join(clip(sanitize(sentence), 1000, head=0.8).split())
    event = Event.objects.create(
        project=project, kind=kind, text=text, task=task, agent=agent, actor=actor
    )
    if kind in NOTIFIED and settings.ENV.webhook_url and not project.evaluations.exists():
        dispatch.send(Step.NOTIFY, Notification.objects.create(event=event).pk)
