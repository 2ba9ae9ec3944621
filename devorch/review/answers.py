"""Telling the reviewers on a forge what the agent made of their feedback, and what it missed."""

from typing import TYPE_CHECKING

from devorch.execution.providers import as_pull
from devorch.models import PullRequest, Run
from devorch.review.description import code, quoted
from gitops.errors import GitError

if TYPE_CHECKING:
    from gitops.providers.forge import Forge


def post_answer(pull: PullRequest, run: Run, forge: "Forge") -> str:
    """Returns a warning if it could not be posted, which is no reason to hold the work back."""
    text = f"{code(run.agent.name)} answers, at {run.commit}:\n\n{quoted(run.summary)}"
    try:
        forge.comment(as_pull(pull), text, f"answer {run.pk} {run.commit}")
    except GitError as error:
        return f"The agent's answer could not be posted. {error}"
    return ""


def post_block(pull: PullRequest, forge: "Forge") -> None:
    """Or they would wait for a correction that is not coming."""
    if (task := pull.task) and task.blocked and (run := task.runs.order_by("pk").last()):
        text = f"Task {code(task.key)} is blocked, and waits for a maintainer in devorch:"
        key = f"block {run.pk} {task.blocked_code}"
        forge.comment(as_pull(pull), f"{text}\n\n{quoted(task.blocked_reason)}", key)


def post_edit(pull: PullRequest, forge: "Forge") -> None:
    """Or someone there would merge it for work on the task as it is now."""
    if pull.run and PullRequest.TASK_EDITED in pull.caution:
        text = (
            "Its task was edited in devorch after this work was finished. The agent was not told."
        )
        forge.comment(as_pull(pull), text, f"edit {pull.run.pk}")
