"""What a person can do with a pull request, besides approving its merge."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.contrib.auth.models import User

from agents.text import bullets
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.actions.approvals import approve
from devorch.backlog.tasks import new_allowance
from devorch.errors import BadInput, NotFound, Refused
from devorch.execution.providers import as_pull, provider_of
from devorch.execution.workspaces import workspace_of
from devorch.lifecycle.events import emit
from devorch.models import Action, Project, PullRequest
from devorch.review.description import closing, code
from devorch.review.opening import propose_merge, store
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from gitops.errors import GitError
from gitops.history import dropped_commits
from gitops.providers import TryLater
from policy import Role


def find_pull(project: Project, number: int) -> PullRequest:
    pull = project.pulls.filter(number=number).first()
    if pull is None:
        raise NotFound(f"{project} has no PR #{number}.")
    return pull


def open_merge(pull: PullRequest) -> Action:
    """The proposal to merge this PR's present head."""
    action = pull.actions.open().first()
    if action is None:
        is_open = pull.state == PullRequest.State.OPEN
        raise Refused(f"{pull} is {'back with its agent' if is_open else pull.state}.")
    return action


def approve_merges(user: User, project: Project, heads: Mapping[int, str | None]) -> list[Action]:
    """Approve PRs together, by number, so that they share a batch. If one is refused, all are.

    With a head, it is approved only at that commit. One that is approved already stays so.
    """
    require(user, project, Role.MAINTAINER)
    with project_lock(project):
        merges = []
        for number, head in heads.items():
            pull = find_pull(project, number)
            if head not in (None, pull.head_sha):
                raise Refused(f"{pull} has moved on to {pull.head_sha[:12]}. Look at it again.")
            reconsider(user, pull)
            merge = open_merge(pull)
            merges.append(approve(user, merge) if merge.status == Action.Status.PENDING else merge)
    return merges


@contextmanager
def _while_open(user: User, pull: PullRequest) -> Iterator[None]:
    require(user, pull.project, Role.MAINTAINER)
    with project_lock(pull.project):
        pull.refresh_from_db()
        if pull.state != PullRequest.State.OPEN:
            raise Refused(f"{pull} is already {pull.state}.")
        yield
    pull.refresh_from_db()


def request_changes(
    user: User, pull: PullRequest, feedback: str, budget_micros: int | None = None
) -> None:
    with _while_open(user, pull):
        if not feedback.strip():
            raise BadInput("Say what should change.")
        send_feedback(pull, str(user), feedback, budget_micros, user)


def send_feedback(
    pull: PullRequest,
    reviewer: str,
    feedback: str,
    budget_micros: int | None = None,
    actor: User | None = None,
) -> None:
    if pull.task is None:
        raise Refused(f"{pull} is a promotion, with no agent to ask. Add a task instead.")
    task = lifecycle.lock_task(pull.task)
    said = f"{reviewer} asked for changes to {pull}: {feedback}"
    task.notes.create(text=sanitize(said))
    lifecycle.requeue(task, said, **new_allowance(task, budget_micros))
    emit(pull.project, "pr.changes_requested", said, task=task, actor=actor)


def reconsider(user: User, pull: PullRequest) -> None:
    """Put a blocked task's PR up for merging as it stands. The queue still tests it."""
    with _while_open(user, pull):
        if pull.task and (task := lifecycle.lock_task(pull.task)).blocked:
            lifecycle.reconsider(task)
            propose_merge(pull, caution="its task was blocked")


def close(user: User, pull: PullRequest, reason: str = "") -> None:
    with _while_open(user, pull):
        lifecycle.reject_pull(pull, "pr_closed", f"{user} closed its PR. {reason}".strip(), user)


def promote(user: User, project: Project) -> PullRequest:
    """Offer everything on the integration branch to the default branch, as one PR."""
    require(user, project, Role.MAINTAINER)
    workspace = workspace_of(project, release_connection)
    try:
        branches = workspace.remote.branches()
        source, target = project.base, branches.default_after(project.default_branch)
        if source == target:
            raise Refused(f"{source} is the default branch: tasks are merged into it one by one.")
        head, base = (workspace.fetch(name, branches.tip(name)) for name in (source, target))
        if dropped := dropped_commits(workspace, head, _former_tips(project, target), base):
            raise Refused(rebase_advice(source, target, dropped))
        new_commits = set(workspace.git("rev-list", head, f"^{base}").text.split())
        if not new_commits or workspace.merge(base, head).tree == workspace.tree_of(base):
            raise Refused(f"{source} has nothing that {target} lacks.")

        promotions = project.pulls.filter(task=None, branch=source, state=PullRequest.State.OPEN)
        merged = project.pulls.filter(target=source, state=PullRequest.State.MERGED)
        included = [pull for pull in merged.order_by("number") if pull.merge_sha in new_commits]
        only_noop_work = included and not any(pull.needs_suite for pull in included)
        needs_suite = bool(project.test) and not only_noop_work
        fields = {
            "title": f"Promote {source} into {target}",
            "body": _promotion_body(included, needs_suite),
            "target": target,
            "base_sha": base,
            "head_sha": head,
            "needs_suite": needs_suite,
            "notice": "",
        }
        draft = PullRequest(project=project, branch=source, **fields)
        release_connection()
        published = provider_of(project, workspace).publish(as_pull(draft), "")
    except (GitError, TryLater) as error:
        raise Refused(str(error)) from error

    with project_lock(project):
        project.note_default_branch(branches)
        pull = promotions.first() or draft
        if not pull.pk or (pull.head_sha, pull.target) != (head, target):
            vars(pull).update(fields, provider_number=published.number, url=published.url)
            store(pull)
            emit(project, "pr.opened", f"{user} opened {pull}: {pull.title}", actor=user)
            propose_merge(pull)
    return pull


def _former_tips(project: Project, branch: str) -> set[str]:
    """Commits that were on the branch at some time, as far as its latest PRs show."""
    latest = project.pulls.filter(target=branch).order_by("-number")[:20]
    return {sha for shas in latest.values_list("base_sha", "merge_sha") for sha in shas if sha}


def rebase_advice(source: str, target: str, dropped: list[str]) -> str:
    commit = dropped[0][:12]
    return (
        f"{target} was rewritten, and {source} would bring back {commit}, which it dropped. Run "
        f"`git rebase --onto {target} {commit} {source}`, then promote again. If that commit is "
        f"wanted after all, merge {source} with git."
    )


def _promotion_body(included: list[PullRequest], needs_suite: bool) -> str:
    lines = (
        f"PR {pull.number}: {code(pull.title)} {closing(pull.task)}".strip()
        + (f" (**{pull.caution}**)" if pull.caution else "")
        for pull in included
    )
    listing = bullets(lines, limit=300) or "Only commits made outside devorch."
    proof = "Once approved, the merged tree must be green before it lands."
    return f"## Included\n\n{listing}\n\n## Proof\n\n{proof if needs_suite else 'Not tested.'}"
