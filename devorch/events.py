"""Writing to the feed."""

from django.contrib.auth.models import User

from agents.text import clip
from devorch.masking import clean
from devorch.models import Agent, Event, Project, Task


def emit(
    project: Project,
    kind: str,
    sentence: str,
    *,
    task: Task | None = None,
    agent: Agent | None = None,
    actor: User | None = None,
) -> None:
    text = " ".join(clip(clean(sentence), 1000, head=0.8).split())
    Event.objects.create(project=project, kind=kind, text=text, task=task, agent=agent, actor=actor)
