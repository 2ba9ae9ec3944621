"""Bringing a removed module back."""

from django.contrib.auth.models import User

from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.backlog.pairings import check_pairings
from devorch.errors import Refused
from devorch.execution.activation import parallelize
from devorch.lifecycle.events import emit
from devorch.models import Agent, Project
from devorch.runtime import dispatch
from devorch.runtime.locks import project_lock
from policy import Role


def restore(user: User, project: Project, name: str) -> None:
    """With an agent, and with the tasks that its removal blocked."""
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        module = project.modules.filter(removed=True, name=name).first()
        if module is None:
            raise Refused(f"{project} has no removed module {name}.")
        module.removed = False
        module.save(update_fields=["removed"])
        check_pairings(project)
        emit(project, "execution.edited", f"{user} restored the module {module}.", actor=user)
        for task in module.tasks.filter(blocked_code="module_removed"):
            lifecycle.prove_again(lifecycle.lock_task(task))
        is_staffed = module.agents.exclude(status=Agent.Status.RETIRED).exists()
        if project.agents.exists() and not is_staffed:
            parallelize(user, module)
        dispatch.wake(project)
