"""The commit that a task's work starts from: the base, or the PRs that the task builds on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from agents.proof.base import Base
from agents.text import first_few
from devorch import lifecycle
from devorch.execution import signing
from devorch.lifecycle.events import emit_on
from devorch.models import PullRequest, Task
from devorch.stacks import Stacks
from gitops.history import (
    copied_commits,
    dropped_commits,
    is_in_history,
    merge_bases,
    newest,
    parents_of,
)
from gitops.workspace import Workspace


@dataclass(frozen=True)
class Start:
    commit: str
    base: str
    """The base branch's commit, which is the only one that may be trusted."""
    stacked_on: dict[str, str] = field(default_factory=dict)

    @property
    def in_stack(self) -> str:
        """The commit if it is in a stack, or else "", as a run and a PR store it."""
        return self.commit if self.stacked_on else ""


class Obstacle(Exception):
    """The task cannot be put on its parents now, and waits."""

    def store(self, task: Task) -> None:
        """Record what the rows do not yet show of the cause. Needs the project's lock."""


@dataclass
class UnfitStart(Obstacle):
    """Its parents' present `heads` give it no start. `reason` follows "It waits for"."""

    heads: dict[str, str]
    reason: str
    is_temporary: bool = False

    def store(self, task: Task) -> None:
        lifecycle.note_obstacle(task, self.heads, self.reason, self.is_temporary)


@dataclass
class BaseRewritten(Obstacle):
    """A PR below it still has commits that were dropped from the base."""

    pull: PullRequest

    def store(self, task: Task) -> None:
        pull = self.pull
        if pull.task and (below := lifecycle.lock_task(pull.task)).status == Task.Status.IN_REVIEW:
            lifecycle.requeue(below)
            sentence = f"{pull.target} was rewritten, so {pull} is carried onto it."
            emit_on(pull, "task.returned", sentence)


def choose_start(
    task: Task, stacks: Stacks, workspace: Workspace, base: str, work: Sequence[str]
) -> Start:
    """Return the start for the task's `work`, given the base's tip. May raise Obstacle.

    Call it only if `stacks` has no obstacle for the task.
    """
    heads = stacks.heads(task)
    if not heads:
        return Start(base, base)
    pulls = [stacks.pull_of(parent) for parent in stacks.parents(task)]
    for pull in stacks.below(task):
        if dropped_commits(workspace, pull.head_sha, [pull.base_sha], base):
            raise BaseRewritten(pull)
    # It keeps what its work already has of the base. In a line it needs all, to conflict no more.
    forks = [fork for commit in work for fork in merge_bases(workspace, commit, [base])]
    landed = [base] if stacks.ahead_of(task) else forks + landed_dependencies(task, workspace, base)
    commits = newest(workspace, [*heads.values(), *landed])
    if not commits[1:]:
        return Start(commits[0], base, heads)
    for earlier in filter(workspace.has_commit, task.pulls.values_list("start_sha", flat=True)):
        if set(parents_of(workspace, earlier)) == set(commits) and earlier not in heads.values():
            return Start(earlier, base, heads)
    names = {pull.head_sha: str(pull) for pull in pulls}
    listed = list(dict.fromkeys(names.get(commit, pulls[0].target) for commit in commits))
    merged = commits[0]
    for commit in commits[1:]:
        result = workspace.merge(merged, commit, base)
        if result.conflicts:
            clash = f"{' and '.join(listed)} conflict in {first_few(result.conflicts)}"
            raise UnfitStart(heads, f"{_change_of(pulls)}, because {clash}")
        merged = workspace.commit(result.tree, [merged, commit], "Parents, merged")
    message = f"Merge what {task} builds on\n"
    tree = workspace.tree_of(merged)
    commit = signing.commit(task.project, workspace, tree, commits, message, task=task)
    return Start(commit, base, heads)


def landed_dependencies(task: Task, workspace: Workspace, base: str) -> list[str]:
    """Return a commit of the base for each finished dependency, the oldest that has its work."""
    merged = PullRequest.objects.filter(task__dependents=task, state=PullRequest.State.MERGED)
    known = {pull.task_id: (pull.head_sha, pull.merge_sha) for pull in merged.defer("body")}
    is_on_base = partial(is_in_history, workspace, base)
    finished = task.depends_on.filter(status=Task.Status.DONE).values_list("pk", flat=True)
    return [next(filter(is_on_base, known.get(pk, ())), base) for pk in finished]


def merged_elsewhere(task: Task, workspace: Workspace, target: str, base: str) -> list[PullRequest]:
    """Return the PRs of its dependencies that went into another branch, and that `base` lacks."""
    merged = PullRequest.objects.filter(task__dependents=task, state=PullRequest.State.MERGED)
    return [
        pull
        for pull in merged.exclude(target=target)
        if not is_in_history(workspace, base, pull.merge_sha)
    ]


def _change_of(pulls: Iterable[PullRequest]) -> str:
    return f"the merge or a correction of {' or '.join(map(str, pulls))}"


def check_is_green(start: Base, stacked_on: dict[str, str]) -> None:
    """Raise Obstacle if a start in a stack is red, which is no fault of the task or of the base."""
    while failures := start.blocking_failures():
        if not start.test_again():
            red = f"what it builds on fails {first_few(failures, 3)}"
            pulls = PullRequest.parents_in(stacked_on)
            raise UnfitStart(stacked_on, f"{_change_of(pulls)}, because {red}")


def not_its_own(task: Task, workspace: Workspace, work: str, start: str) -> list[str]:
    """Return the newest commits that `work` was built on, and that `start` lacks.

    They were dropped from the base, or are a parent's that was since rewritten, squashed or closed,
    or are the copies of a parent's that a person made by rebasing the branch.
    """
    former = [
        *task.runs.exclude(base_commit="").values_list("base_commit", flat=True),
        *task.pulls.values_list("base_sha", flat=True),
        *task.built_on,
        *copied_commits(workspace, task.built_on, work, start),
    ]
    return dropped_commits(workspace, work, former, start)
