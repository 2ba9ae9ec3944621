"""Deleting a decision, so that the next load does not bring it back."""

from django.contrib.auth.models import User

from devorch.accounts.roles import require
from devorch.lifecycle.events import emit
from devorch.models import Decision
from devorch.runtime.locks import project_lock
from policy import Role

DELETED = "deleted_decisions"  # in a project's `loaded`: by file, what each was last loaded with


def delete_decision(user: User, decision: Decision) -> None:
    project = decision.project
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        if decision.loaded:
            project.refresh_from_db()
            loaded = {"title": decision.title} | decision.loaded
            project.loaded.setdefault(DELETED, {})[loaded["title"]] = loaded
            project.save(update_fields=["loaded"])
        emit(project, "execution.edited", f"{user} deleted the decision {decision}.", actor=user)
        decision.delete()
