"""Suggesting another agent for a module that has several tasks ready."""

from django.contrib.auth.models import User

from devorch.accounts.roles import require
from devorch.errors import Refused
from devorch.lifecycle.events import emit
from devorch.models import Module, Task
from devorch.runtime.locks import project_lock
from policy import Role


def suggest_parallelism(module: Module) -> None:
    """Suggest another agent if several tasks are ready. Do not repeat until none is left to do."""
    same = Module.objects.filter(pk=module.pk, suggestion=module.suggestion)
    if module.suggestion != Module.Suggestion.NONE:
        if not module.tasks.filter(status=Task.Status.TODO).exists():
            same.update(suggestion=Module.Suggestion.NONE)
    elif len(module.tasks.claimable().values("pk")[:2]) == 2:
        with project_lock(module.project):
            if same.update(suggestion=Module.Suggestion.OPEN):
                sentence = f"{module} has several tasks ready. Another agent could share them."
                emit(module.project, "execution.parallelization_suggested", sentence)


def dismiss(user: User, module: Module) -> None:
    require(user, module.project, Role.MAINTAINER)
    with project_lock(module.project):
        still_open = Module.objects.filter(pk=module.pk, suggestion=Module.Suggestion.OPEN)
        if not still_open.update(suggestion=Module.Suggestion.DISMISSED):
            raise Refused(f"No agent is suggested for {module} any more.")
        sentence = f"{user} dismissed the suggestion of another agent for {module}."
        emit(module.project, "execution.suggestion_dismissed", sentence, actor=user)
