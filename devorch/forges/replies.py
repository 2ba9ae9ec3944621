"""Comments that tell the reviewers on a forge when a PR's task is blocked or was edited."""

from typing import TYPE_CHECKING

from devorch.adapters.repository import as_pull
from devorch.models import PullRequest
from devorch.review.description import code, quoted

if TYPE_CHECKING:
    from gitops.providers.forge import Forge


def post_block(pull: PullRequest, forge: "Forge") -> None:
    """Comment that the task is blocked, so that reviewers do not wait for a correction."""
    if (task := pull.task) and task.blocked and (run := task.runs.order_by("pk").last()):
        text = f"Task {code(task.key)} is blocked, and waits for a maintainer in devorch:"
        key = f"block {run.pk} {task.blocked_code}"
        forge.comment(as_pull(pull), f"{text}\n\n{quoted(task.blocked_reason)}", key)


def post_edit(pull: PullRequest, forge: "Forge") -> None:
    """Comment that the task was edited after this work, so that nobody takes it as current."""
    if pull.run and PullRequest.TASK_EDITED in pull.caution:
        text = (
            "Its task was edited in devorch after this work was finished. The agent was not told."
        )
        forge.comment(as_pull(pull), text, f"edit {pull.run.pk}")
