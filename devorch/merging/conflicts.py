"""Approved PRs that conflict in the same files form a line, and are corrected one on another."""

from collections import Counter

from devorch.merging.attempt import Attempt
from devorch.merging.outcomes import ADVICE, Conflict, Contested
from devorch.models import Project, PullRequest, Task
from devorch.runtime.masking import sanitize
from devorch.stacks import Stacks

LATEST = 100  # how many merged PRs and runs are looked at
CONFLICTS_BEFORE_ADVICE = 3
OWN_FILES = "give each entry a file of its own, as towncrier and changesets do"


def describe(attempt: Attempt, onto: str, files: list[str]) -> Conflict:
    """Return the PR's conflict with `onto`: its cause, and the line that the PR joins."""
    if attempt.pull.task is None:
        return Conflict(files)
    is_with_sibling = not _changed_by_siblings(attempt, onto).isdisjoint(files)
    ahead = _last_in_line(attempt, set(files))
    return Conflict(files, is_with_sibling, ahead, _advice(attempt.project, attempt.task, files))


def would_jump_a_line(attempt: Attempt, onto: str, tree: str) -> Contested | None:
    """Return the line whose corrections an automatic merge would undo. A person's goes ahead."""
    task = attempt.pull.task
    if task is None or task.brings_in or task.conflict_files or task.stack_state:
        return None
    in_line = attempt.project.tasks.filter(pulls__state=PullRequest.State.OPEN).exclude(
        conflict_files=[]
    )
    if attempt.action.decided_by or not in_line.exists():
        return None
    changed = {change.path for change in attempt.workspace.changes(onto, tree)}
    ahead = _last_in_line(attempt, changed)
    return Contested(sorted(changed.intersection(ahead.conflict_files)), ahead) if ahead else None


def _last_in_line(attempt: Attempt, files: set[str]) -> Task | None:
    """Return the last task of the line whose PRs conflict with this one in these files."""
    stacks, task = Stacks(attempt.project), attempt.task
    if task.conflict_files:  # it is the first of its line, since it has no parent, and stays so
        return None
    line = [each for each in stacks.tasks.values() if stacks.is_in_line(each)]
    line = [each for each in line if files.intersection(each.conflict_files)]
    for other in sorted(line, key=lambda each: (-len(stacks.below(each)), each.pk)):
        pull = stacks.pull_of(other)
        if pull.target != attempt.pull.target:
            continue
        merged = attempt.workspace.merge(pull.head_sha, attempt.action.sha, attempt.pull.base_sha)
        if files.intersection(merged.conflicts):
            return other
    return None


def _changed_by_siblings(attempt: Attempt, onto: str) -> set[str]:
    """Return the files that tasks' PRs have changed on the target, and that the PR has not seen."""
    pull, workspace = attempt.pull, attempt.workspace
    unseen = set(workspace.git("rev-list", onto, f"^{attempt.action.sha}").text.split())
    merged = pull.project.pulls.filter(state=PullRequest.State.MERGED, target=pull.target)
    latest = merged.exclude(task=None).defer("body").order_by("-pk")[:LATEST]
    return {
        change.path
        for sibling in latest
        if sibling.merge_sha in unseen and workspace.has_commit(sibling.head_sha)
        for change in workspace.changes(sibling.start, sibling.head_sha)
    }


def _advice(project: Project, task: Task, files: list[str]) -> str:
    """Return the remedy for a file in which several tasks have conflicted, unless it was given."""
    runs = project.runs.exclude(conflicts=[]).order_by("-pk").values_list("task", "conflicts")
    in_line = project.tasks.exclude(conflict_files=[]).values_list("pk", "conflict_files")
    found = [*runs[:LATEST], *in_line, (task.pk, files)]
    counts = Counter(path for _, path in {(pk, path) for pk, paths in found for path in paths})
    for path in files:
        finding = sanitize(f"Tasks keep conflicting in {path}.")
        was_given = project.events.filter(kind=ADVICE, text__startswith=finding)
        if counts[path] >= CONFLICTS_BEFORE_ADVICE and not was_given.exists():
            if project.forge:  # a forge ignores merge drivers
                return f"{finding} If each adds an entry to it, {OWN_FILES}."
            line = f"`{path.replace(' ', '[[:space:]]')} merge=union`"
            return f"{finding} If each adds lines, commit {line} in .gitattributes, or {OWN_FILES}."
    return ""
