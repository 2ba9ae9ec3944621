"""Writing to the feed."""

from django.conf import settings
from django.contrib.auth.models import User

from agents.text import clip
from devorch.models import Agent, Event, Notification, Project, PullRequest, Task
from devorch.runtime import dispatch
from devorch.runtime.masking import sanitize
from devorch.step_names import Step

SPENT_DAY, SUMMARY = "execution.daily_budget", "execution.summary"
NOTIFIED = (
    "task.blocked",
    "task.question",
    "plan.drafted",
    "action.pending",
    "dev.paused",
    "execution.low_disk",
    SPENT_DAY,
    SUMMARY,
)
# Causes of a block for which a plain `unblock` is refused, does not help, or has a side effect.
NEEDS_MORE_THAN_UNBLOCK = (
    *("base_red", "module_removed", "taken"),
    *("dependency_cancelled", Task.PARENT_CLOSED),
)
LONGEST_DETAILS = 20_000


def emit(
    project: Project,
    kind: str,
    sentence: str,
    *,
    task: Task | None = None,
    agent: Agent | None = None,
    actor: User | None = None,
    pull: PullRequest | None = None,
    details: str = "",
    evidence: str = "",
    notification: str = "",
) -> None:
    """Add an event to the feed.

    With `pull`, add it to that PR's timeline too, with full details and with `evidence`, which is
    too long for the feed. `notification` is the text for the webhook, where one line is too little.
    """
    text = _one_line(f"{sentence} {details}")
    event = Event.objects.create(
        project=project, kind=kind, text=text, task=task, agent=agent, actor=actor
    )
    if pull:
        pull.timeline.create(
            event=event,
            head_sha=pull.head_sha,
            base_sha=pull.start,
            headline=_one_line(sentence).removesuffix(":"),
            details=clip(sanitize(details or evidence).strip(), LONGEST_DETAILS),
        )
    if kind in NOTIFIED and settings.ENV.webhook_url and not project.evaluations.exists():
        due = Notification.objects.create(event=event, text=sanitize(notification))
        dispatch.send(Step.NOTIFY, due.pk)


def emit_on(
    pull: PullRequest, kind: str, sentence: str, details: str = "", actor: User | None = None
) -> None:
    emit(pull.project, kind, sentence, task=pull.task, actor=actor, pull=pull, details=details)


def answer_command(project: Project, task: Task | str) -> str:
    return f"devorch answer {project} {task} '…'"


def unblock_command(project: Project, task: Task) -> str:
    """Return the command that unblocks a task, or "" if its next step is another."""
    if task.blocked_code in NEEDS_MORE_THAN_UNBLOCK:
        return ""
    command = f"devorch unblock {project} {task}"
    if task.blocked_code == "budget_exceeded":
        return f"{command} --budget DOLLARS"
    return command if task.blocked_origin == Task.Origin.INFRA else f"{command} --note '…'"


def _one_line(text: str) -> str:
    return " ".join(clip(sanitize(text), 1000, head=0.8).split())
