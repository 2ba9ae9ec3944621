"""Offering everything on the integration branch to the default branch, as one PR."""

import re
from collections.abc import Callable

from django.contrib.auth.models import User
from django.db.models import Max, Sum

from agents.budget import dollars
from agents.proof.verdict import read_proof
from agents.text import bullets, first_few
from devorch import lifecycle
from devorch.accounts.roles import require
from devorch.adapters.repository import provider_of, to_publish, workspace_of
from devorch.backlog.own_tasks import add_urgent_task
from devorch.backlog.tasks import new_allowance
from devorch.errors import Refused
from devorch.lifecycle.events import emit_on
from devorch.models import Project, PullRequest, Task
from devorch.review.description import closing, code
from devorch.review.integration import catch_up_tasks, catch_ups_in_queue, follow_default
from devorch.review.opening import propose_merge, store
from devorch.runtime.database import release_connection
from devorch.runtime.locks import project_lock
from devorch.runtime.masking import sanitize
from gitops.errors import GitError
from gitops.history import dropped_commits
from gitops.inert import inert
from gitops.providers import TryLater
from gitops.workspace import Workspace
from policy import Role

COST = re.compile(r"^## Cost\n\n.*", re.MULTILINE)
MOST_LISTED = 150  # a forge takes about 65,000 characters


def promote(user: User, project: Project, wait: Callable[[], None] = lambda: None) -> PullRequest:
    """Open or update the promotion PR. If a catch-up must land first, call `wait` to let it."""
    require(user, project, Role.MAINTAINER)
    workspace = workspace_of(project, release_connection)
    try:
        follow_default(project, workspace)
        if catch_ups_in_queue(project).exists():
            wait()
        _check_caught_up(project)
        draft = _draft(project, workspace)
        release_connection()
        published = provider_of(project, workspace).publish(to_publish(draft), "")
    except (GitError, TryLater) as error:
        raise Refused(str(error)) from error

    with project_lock(project):
        promotions = project.pulls.filter(task=None, is_catch_up=False, branch=draft.branch)
        pull = promotions.filter(state=PullRequest.State.OPEN).first() or draft
        is_new = not pull.pk or (pull.head_sha, pull.target) != (draft.head_sha, draft.target)
        if not is_new and COST.sub("", pull.body) == COST.sub("", draft.body):
            # Other tasks may have spent more. That voids no approval, and clears no caution.
            pull.body = draft.body
            pull.save(update_fields=["body"])
        else:
            for field in ("title", "body", "target", "base_sha", "head_sha", "needs_suite"):
                setattr(pull, field, getattr(draft, field))
            pull.provider_number, pull.url = published.number, published.url
            pull.notice = pull.caution = ""
            verb = "updated" if pull.pk else "opened"
            store(pull)
            emit_on(pull, "pr.opened", f"{user} {verb} {pull}: {pull.title}", actor=user)
            propose_merge(pull)
    return pull


def _check_caught_up(project: Project) -> None:
    if task := catch_up_tasks(project).first():
        raise Refused(
            f"{project.default_branch} cannot be merged into {project.base} by git alone. The task "
            f"{task} is for that: let `devorch run` or `devorch up` finish it, then promote again."
        )


def _draft(project: Project, workspace: Workspace) -> PullRequest:
    branches = workspace.remote.branches()
    project.update_default_branch(branches)
    source, target = project.base, project.default_branch
    if source == target:
        raise Refused(f"{source} is the default branch: tasks are merged into it one by one.")
    head, base = (workspace.fetch(name, branches.tip(name)) for name in (source, target))
    if dropped := dropped_commits(workspace, head, _former_tips(project, target), base):
        raise Refused(rebase_advice(source, target, dropped))
    if workspace.merge(base, head).tree == workspace.tree_of(base):
        raise Refused(f"{source} has nothing that {target} lacks.")

    last = _last_promotion(project)
    promoted = [base, last.head_sha] if last and workspace.has_commit(last.head_sha) else [base]
    new_commits = set(workspace.git("rev-list", head, "--not", *promoted).text.split())
    merged = project.pulls.filter(target=source, state=PullRequest.State.MERGED).exclude(task=None)
    merged = merged.select_related("task", "run").order_by("number")
    included = [pull for pull in merged if pull.merge_sha in new_commits]
    only_noop_work = included and not any(pull.needs_suite for pull in included)
    needs_suite = bool(project.test) and not only_noop_work
    return PullRequest(
        project=project,
        title=f"Promote {source} into {target}",
        body=_body(included, needs_suite, _cost(project, included, last)),
        branch=source,
        target=target,
        base_sha=base,
        head_sha=head,
        needs_suite=needs_suite,
    )


def _last_promotion(project: Project) -> PullRequest | None:
    merged = project.pulls.filter(state=PullRequest.State.MERGED, task=None)
    promotions = merged.filter(branch=project.base, target=project.default_branch)
    return promotions.order_by("number").last()


def _former_tips(project: Project, branch: str) -> set[str]:
    """Return commits that were once the branch's tip, as far as its latest PRs show."""
    latest = project.pulls.order_by("-number")
    into = latest.filter(target=branch).values_list("base_sha", "merge_sha")[:20]
    out_of = latest.filter(branch=branch, is_catch_up=True).values_list("head_sha")[:20]
    return {sha for shas in (*into, *out_of) for sha in shas if sha}


def rebase_advice(source: str, target: str, dropped: list[str]) -> str:
    commit = dropped[0][:12]
    return (
        f"{target} was rewritten, and {source} would bring back {commit}, which it dropped. Run "
        f"`git rebase --onto {target} {commit} {source}`, then promote again. If that commit is "
        f"wanted after all, merge {source} with git."
    )


def _cost(project: Project, included: list[PullRequest], last: PullRequest | None) -> str:
    """Say what the included tasks cost, and what else was spent since the last promotion."""
    tasks = list({pull.task for pull in included if pull.task})
    own = sum(task.spent_micros for task in tasks)
    others = project.charges.exclude(run__task__in=tasks)
    period = "so far"
    if last:
        opened = last.timeline.filter(event__kind="pr.opened")
        moment = opened.aggregate(at=Max("event__created_at"))["at"] or last.created_at
        others = others.filter(created_at__gte=moment)
        period = "since the last promotion"
    sums = others.values_list("run__task__key").annotate(n=Sum("micros")).order_by("-n")
    sentence = f"{dollars(own)} for these tasks together."
    if rest := sum(micros for _, micros in sums):
        names = first_few([f"{code(key) if key else 'probes'} {dollars(n)}" for key, n in sums])
        sentence += (
            f" Another {dollars(rest)} was spent {period} on work that is not included: {names}. "
            f"That makes {dollars(own + rest)}."
        )
    return sentence


def _body(included: list[PullRequest], needs_suite: bool, cost: str) -> str:
    careful_first = sorted(included, key=lambda pull: not pull.caution)
    listing = bullets(map(_entry, careful_first), limit=MOST_LISTED)
    sections = {
        "Included": listing or "Only commits made outside devorch.",
        "Proof": "Once approved, the merged tree must be green before it lands."
        if needs_suite
        else "Not tested.",
        "Cost": cost,
    }
    body = "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items())
    return "\n\n".join(filter(None, [inert(body), *(closing(pull.task) for pull in included)]))


def _entry(pull: PullRequest) -> str:
    assert pull.task
    name = pull.name_on_forge if pull.provider_number else f"PR {pull.number}"
    line = f"{name}: {code(pull.title, 120)}, {dollars(pull.task.spent_micros)}"
    line += f" (**{pull.caution}**)" if pull.caution else ""
    proof = read_proof(pull.proof)
    if proof is None:
        return f"{line}, not tested"
    remarks = (
        f"\n  - {f.verdict} · {f.title}: {f.summary}" for f in proof.findings if f.verdict != "ok"
    )
    return f"{line}, {proof.headline}{''.join(remarks)}"


def add_changes_task(pull: PullRequest, said: str, budget_micros: int | None) -> None:
    """Add a task to make the changes requested on a promotion. Needs the project's lock."""
    project = pull.project
    if pull.is_catch_up or pull.branch != project.base:
        raise Refused(f"No agent works on {pull.branch}, so {pull} has none to ask.")
    if project.tasks.filter(description=sanitize(said)).exclude(status__in=Task.FINISHED).exists():
        return
    title = f"Make the changes that were requested on {pull.name_on_forge}"
    task = add_urgent_task(project, f"pr-{pull.number}-changes", title, said)
    lifecycle.update_task(task, **new_allowance(task, budget_micros))
    pull.add_caution("changes were requested")
    pull.notice = f"The task {task} makes the requested changes. Once it is done, promote again."
    pull.save(update_fields=["caution", "notice"])
    propose_merge(pull)
