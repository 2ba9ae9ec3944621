"""What a step works with: the run, its lease, its workspace and its worktree."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import transaction
from propcache import cached_property

from agents.masking import Masker
from agents.recipe import Recipe
from devorch import lifecycle
from devorch.actions.proposals import block_for, propose
from devorch.adapters.recipe import recipe_of
from devorch.adapters.repository import workspace_of
from devorch.execution.rescue import ref_of
from devorch.lifecycle.events import emit
from devorch.models import Action, Rescue, Run
from devorch.runtime.leases import Lease
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import masker_of
from devorch.runtime.placement import Placement
from gitops.errors import ChangeTooLarge, GitError
from gitops.workspace import Workspace
from gitops.worktree import Worktree
from policy import Request


class AwaitsApproval(Exception):
    pass


class RunContext:
    def __init__(self, lease: Lease[Run]) -> None:
        self.lease = lease
        self.run = lease.row
        self.project, self.task, self.agent = self.run.project, self.run.task, self.run.agent
        self.agent.project = self.project  # which saves a query
        self.placement = Placement()
        self.money_lock = threading.Lock()  # an engine may make model calls concurrently

    @cached_property
    def workspace(self) -> Workspace:
        return workspace_of(self.project, self.lease.check)

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_of(self.project)

    @cached_property
    def mask(self) -> Masker:
        return masker_of(self.project, self.run.base_commit)

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """Lock the project in a transaction. Raise LeaseLost if the run was taken away."""
        with project_lock(self.project):
            self.lease.write()
            yield

    def tell(self, kind: str, deed: str) -> None:
        """Add a line to the feed about what the agent did."""
        with self.fenced():
            emit(self.project, kind, f"{self.agent} {deed}.", task=self.task, agent=self.agent)

    def advance(self, executed: Action | None = None, **fields: object) -> None:
        """Store these fields, release the lease, and make the run's next step due."""
        following = Run.Step.values[Run.Step.values.index(self.run.step) + 1]
        with transaction.atomic():
            self.lease.release(0, step=following, attempts=0, **fields)
            if executed:
                lifecycle.finish_action(executed.pk)

    def start_over(self, sentence: str) -> None:
        """End this run without delivering its finished work. The next run starts from that work."""
        with self.fenced():
            task = lifecycle.lock_task(self.task)
            lifecycle.update_task(task, feedback="")  # this run has dealt with it
            lifecycle.requeue(task)
            emit(self.project, "task.returned", sentence, task=task)

    def begin(self, key: str, request: Request, sha: str = "") -> tuple[Action, bool]:
        """Get or propose the action for `key`, and start it if allowed.

        Return it, and whether an earlier attempt had started it. Raise AwaitsApproval if pending.
        """
        with transaction.atomic():
            self.lease.write()
            action = self._unfinished_actions.pop(key, None)
            began_before = action is not None and action.status == Action.Status.RUNNING
            if action is None:
                owners = {"run": self.run, "task": self.task, "key": key, "sha": sha}
                action = propose(self.project, self.agent, request, start=True, **owners)
            elif action.status == Action.Status.APPROVED:
                lifecycle.start_action(action.pk)
        if action.status == Action.Status.PENDING:
            raise AwaitsApproval
        return action, began_before

    @cached_property
    def _unfinished_actions(self) -> dict[str, Action]:
        """The actions that earlier attempts at this step left unfinished, by key."""
        return {a.key: a for a in self.run.actions.exclude(status=Action.Status.EXECUTED)}

    def begin_git(self, request: Request, sha: str) -> Action:
        """Propose and start a git action, or resume it. Raise TaskBlocked if it is denied."""
        action, _ = self.begin(request.action, request, sha)
        if action.status == Action.Status.DENIED:
            raise block_for(action)
        return action

    @contextmanager
    def worktree(self) -> Iterator[Worktree]:
        first_choice = Worktree(self.workspace, self.run.worktree)
        self.lease.check()
        with first_choice.lock(patience=min(5, settings.ENV.lease_seconds)) as locked:
            if locked:
                yield first_choice
                return
        # A frozen worker has locked the worktree, and may write there when it wakes. Use another.
        if first_choice.notes.owner == self.run.pk:
            with suppress(GitError):
                self.keep(first_choice.snapshot())
        self.lease.write(worktree=f"{self.agent}.{self.run.pk}-{self.run.lease_token}")
        with self.worktree() as replacement:
            yield replacement

    def save(self, worktree: Worktree) -> str:
        """Save the worktree and return its tree. On ChangeTooLarge, save what fits and re-raise."""
        try:
            return self._save_tree(worktree, worktree.snapshot())
        except ChangeTooLarge as error:
            self._save_tree(worktree, worktree.snapshot(without=set(error.excess)))
            raise

    def _save_tree(self, worktree: Worktree, tree: str) -> str:
        if tree != worktree.notes.saved_tree:
            self.keep(tree)
            worktree.save_notes(saved_tree=tree)
        return tree

    def keep(self, tree: str) -> None:
        message = f"Work in progress on {self.task}"
        self.keep_commit(self.workspace.commit(tree, self.run.parents, message))

    def keep_commit(self, commit: str) -> None:
        ref = ref_of(self.run)
        self.workspace.set_ref(ref, commit)
        with transaction.atomic():
            is_first = not self.run.snapshot
            self.lease.write(snapshot=commit)
            if is_first:
                Rescue.objects.create(project=self.project, run=self.run, ref=ref)
