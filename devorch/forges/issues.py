"""A forge's labelled issues become tasks."""

from typing import TYPE_CHECKING

from devorch.backlog.tasks import free_key
from devorch.lifecycle.events import emit
from devorch.models import Project
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from gitops.providers import Issue

if TYPE_CHECKING:
    from gitops.providers.forge import Forge


def import_issues(project: Project, forge: "Forge", label: str) -> None:
    issues = forge.labelled_issues(label)
    known = set(project.tasks.exclude(issue=None).values_list("issue", flat=True))
    for issue in (issue for issue in issues if issue.number not in known):
        may_steer = forge.can_write(issue.author)
        with project_lock(project):
            if not may_steer:
                _pass_over(project, issue)
            elif not project.tasks.filter(issue=issue.number).exists():
                _import(project, issue)


def _import(project: Project, issue: Issue) -> None:
    modules = project.modules.filter(removed=False).order_by("pk")
    if module := modules.filter(name__in=issue.labels).first() or modules.first():
        task = project.tasks.create(
            key=free_key(project, f"issue-{issue.number}"),
            issue=issue.number,
            title=" ".join(sanitize(issue.title).split()),
            description=sanitize(issue.body),
            module=module,
        )
        sentence = f"Issue {issue.number} became a task: {task.title}"
        emit(project, "task.created", sentence, task=task)
        dispatch.wake(project)


def _pass_over(project: Project, issue: Issue) -> None:
    sentence = (
        f"Issue {issue.number} was not imported: its author has no write access. To take it on, "
        "restate it in an issue of your own."
    )
    if not project.events.filter(kind="task.not_imported", text=sentence).exists():
        emit(project, "task.not_imported", sentence)
