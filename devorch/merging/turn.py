"""One PR's turn in the queue."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from django.db.models import QuerySet

from agents.proof.prover import Prover
from devorch.execution.provers import prover_of
from devorch.execution.providers import forge_of, provider_for
from devorch.execution.recipes import masker_of
from devorch.execution.workspaces import workspace_of
from devorch.models import Action, MergeQueue
from devorch.runtime.leases import Lease
from devorch.runtime.locks import project_lock
from gitops.providers import Provider
from gitops.workspace import Workspace

if TYPE_CHECKING:
    from gitops.providers.forge import Forge


class Turn:
    def __init__(self, lease: Lease[MergeQueue], action: Action) -> None:
        assert action.pull
        self.lease, self.action, self.pull = lease, action, action.pull
        self.project = self.pull.project = lease.row.project
        # A merge that waits for a person has a turn only to get its new head tested.
        self.is_approved = action.status != Action.Status.PENDING

    @cached_property
    def workspace(self) -> Workspace:
        return workspace_of(self.project, self.lease.check)

    @cached_property
    def provider(self) -> Provider:
        return provider_for(self.pull, self.workspace)

    @property
    def is_on_forge(self) -> bool:
        return bool(self.project.forge) and not self.pull.is_catch_up

    @cached_property
    def forge(self) -> "Forge":
        return forge_of(self.project, self.workspace)

    @cached_property
    def prover(self) -> Prover:
        return prover_of(
            self.project, self.workspace, self.lease.check_or_hand_off, masker_of(self.project)
        )

    @property
    def action_row(self) -> QuerySet[Action]:
        """Empty once the merge was withdrawn or decided anew."""
        actions = Action.objects.cleared() if self.is_approved else Action.objects.pending()
        return actions.filter(pk=self.action.pk)

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """Under the project's lock and the queue's lease, with the project and the PR read anew."""
        with project_lock(self.project):
            self.lease.write()
            self.project.refresh_from_db()
            self.pull.refresh_from_db()
            yield
