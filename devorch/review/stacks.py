"""Stacks of PRs as people see them, and approving one from the bottom up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from django.contrib.auth.models import User

from agents.proof.verdict import read_proof
from agents.text import first_few
from devorch.accounts.roles import require
from devorch.actions.approvals import approve_as_shown, doubts_about
from devorch.errors import BadInput, Refused
from devorch.execution.waits import Waits
from devorch.models import Action, Project, PullRequest
from devorch.runtime.locks import project_lock
from policy import Role


@dataclass(frozen=True)
class StackRow:
    pull: PullRequest
    merge: Action | None
    parents: list[PullRequest]
    waits_for: str

    @property
    def doubts(self) -> list[str]:
        return doubts_about(self.pull)

    @property
    def proof_line(self) -> str:
        proof = read_proof(self.pull.proof)
        return proof.status_line if proof else ""

    @property
    def is_pending(self) -> bool:
        return self.merge is not None and self.merge.status == Action.Status.PENDING


@dataclass(frozen=True)
class Stack:
    """Open PRs that build on one another, each after those below it."""

    rows: list[StackRow]

    def __contains__(self, pull: PullRequest) -> bool:
        return any(row.pull == pull for row in self.rows)

    @property
    def _plain(self) -> list[StackRow]:
        """The rows from the bottom, up to one that must be opened or has no merge to approve."""
        return list(takewhile(lambda r: r.merge and not (r.is_pending and r.doubts), self.rows))

    @property
    def to_approve(self) -> list[StackRow]:
        return [row for row in self._plain if row.is_pending]

    @property
    def to_open(self) -> StackRow | None:
        """The PR before which an approval of the stack stops, if a person must look into it."""
        return next((row for row in self.rows[len(self._plain) :][:1] if row.is_pending), None)


def stacks_of(waits: Waits) -> list[Stack]:
    """Return a project's stacks, the one with the oldest PR first."""
    stacks = waits.stacks
    parents = {
        task.pk: [each.pk for each in stacks.parents(task)] for task in stacks.tasks.values()
    }
    involved = {pk for task, below in parents.items() if below for pk in (task, *below)}
    rows = PullRequest.objects.filter(task__in=involved, state=PullRequest.State.OPEN)
    pulls = {pull.task_id or 0: pull for pull in rows.select_related("task", "run").defer("body")}
    merges = {merge.pull_id: merge for merge in Action.objects.open().filter(pull__in=rows)}
    group = {task: {task} for task in pulls}
    for task in pulls:
        for parent in pulls.keys() & parents.get(task, ()):
            group.update(dict.fromkeys(joined := group[task] | group[parent], joined))

    by_bottom = defaultdict(list)
    for task, pull in sorted(pulls.items(), key=lambda each: each[1].number):
        assert pull.task
        if group[task] != {task}:
            below = [pulls[parent] for parent in parents.get(task, ()) if parent in pulls]
            row = StackRow(pull, merges.get(pull.pk), below, waits.of(pull.task) or "its agent")
            by_bottom[min(group[task])].append((len(stacks.below(pull.task)), row))
    return [
        Stack([row for _, row in sorted(found, key=lambda each: each[0])])
        for found in by_bottom.values()
    ]


def stack_of(pull: PullRequest, waits: Waits) -> Stack | None:
    return next((stack for stack in stacks_of(waits) if pull in stack), None)


def approve_stack(user: User, project: Project, merge_ids: Sequence[int]) -> str:
    """Approve the merges that were shown, in this order, and return a message that says so.

    It stops before one that must be opened, or that has changed since it was shown.
    """
    require(user, project, Role.MAINTAINER)
    approved, stop = [], ""
    with project_lock(project):
        merges = project.actions.exclude(pull=None).in_bulk(merge_ids)
        if not merge_ids or set(merge_ids) - merges.keys():
            raise BadInput(f"Those are not merges of {project}.")
        for merge in (merges[pk] for pk in dict.fromkeys(merge_ids)):
            try:
                if merge.status == Action.Status.PENDING:
                    approved.append(str(approve_as_shown(user, merge).pull))
                elif merge.status not in ("approved", "auto_approved", "running", "executed"):
                    raise Refused(f"{merge.pull} has changed since this page showed it.")
            except Refused as error:
                stop = str(error)
                break
    if not approved:
        raise Refused(stop or "They are approved already.")
    return f"Approved {first_few(approved, 10)}. {stop}".strip()
