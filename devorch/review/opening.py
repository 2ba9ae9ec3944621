"""Step 5: open the pull request, or update the open one, and propose its merge."""

from copy import copy
from typing import TYPE_CHECKING

from django.db.models import Max

from agents.proof.verdict import PROOF, Proof, read_proof
from devorch import lifecycle
from devorch.actions.proposals import denial, following_agent, propose
from devorch.adapters.repository import as_pull, forge_of, provider_of, to_publish
from devorch.execution.run_context import RunContext
from devorch.execution.starts import Start
from devorch.execution.task_changes import has_missed_a_change, redo_if_edited
from devorch.lifecycle.events import emit
from devorch.models import Action, Project, PullRequest, Run
from devorch.review.description import body_of, code, quoted, title_of
from devorch.runtime import dispatch
from devorch.runtime.masking import sanitize
from devorch.step_names import Step
from gitops.errors import GitError
from gitops.workspace import Workspace
from policy import ActionType, Request

if TYPE_CHECKING:
    from gitops.providers.forge import Forge


def open_pull(ctx: RunContext) -> None:
    run, task, project = ctx.run, ctx.task, ctx.project
    if redo_if_edited(ctx):
        return
    action = ctx.begin_git(Request(ActionType.PR_OPEN, branch=run.target), run.commit)
    proof = read_proof(run.proof)
    pull = task.pulls.filter(state=PullRequest.State.OPEN).first() or PullRequest(
        project=project, task=task
    )
    pull.run, pull.title, pull.body = run, title_of(task), body_of(run)
    pull.branch, pull.target = run.branch, run.target
    is_mixed_up = bool(pull.stacked_on) and _was_rewritten(pull, run, ctx.workspace)
    pull.head_sha, pull.merge_sha = run.commit, ""
    put_on(pull, Start(run.start, run.base_commit, run.stacked_on))
    pull.needs_suite, pull.head_proof = run.needs_proof, None
    pull.caution = proof.caution if proof else ""
    if is_mixed_up:
        pull.add_caution("a person rewrote its branch, which may have mixed in a parent's work")

    ctx.lease.check()
    provider = provider_of(project, ctx.workspace)
    published = provider.publish(to_publish(pull), proof.status_line if proof else "")
    pull.provider_number, pull.url = published.number, published.url
    warnings = [published.warning]
    if project.forge and pull.pk and task.feedback:
        warnings.append(post_answer(pull, run, forge_of(project, ctx.workspace)))
    pull.notice = sanitize("\n".join(filter(None, warnings)))

    with ctx.fenced():
        lifecycle.finish_action(action.pk)
        verb = "updated" if pull.pk else "opened"
        store(pull)
        lifecycle.deliver(task)
        sentence = f"{ctx.agent} {verb} {pull}: {pull.title}"
        emit(project, f"pr.{verb}", sentence, task=task, agent=ctx.agent, pull=pull)
        propose_merge(pull)


def _was_rewritten(pull: PullRequest, run: Run, workspace: Workspace) -> bool:
    """Return whether the run found a branch that a person had taken off the PR's start."""
    earlier = run.task.runs.exclude(pk=run.pk).values_list("commit", flat=True)
    ours = ("", pull.carrying_sha, *earlier)
    return run.branch_tip not in ours and not workspace.contains(run.branch_tip, pull.start)


def put_on(pull: PullRequest, start: Start) -> None:
    """Set what the PR's head is built on, without saving it."""
    pull.base_sha, pull.start_sha = start.base, start.in_stack
    pull.stacked_on = start.stacked_on
    pull.carrying_sha = pull.carry_cause = pull.opened_against = ""
    for parent in pull.parents.exclude(provider_number=None):
        if start.stacked_on[str(parent.task_id)] == start.commit:
            pull.opened_against = parent.branch  # so that the forge's diff is this PR's own


def body_of_head(pull: PullRequest, proof: Proof) -> str:
    """Return the PR's description, with the proof of its present head in place of its run's."""
    assert pull.run
    run = copy(pull.run)
    run.commit, run.proof = pull.head_sha, PROOF.to_data(proof)
    return body_of(run)


def store(pull: PullRequest) -> None:
    """Save a PR, with the next number if it is new. Needs the project's lock."""
    if not pull.pk:
        pull.number = _last_number(pull.project) + 1
        taken_over = pull.url and pull.project.pulls.filter(url=pull.url).order_by("pk").last()
        if taken_over:  # the forge's PR is the same, and what was said there has been acted on
            pull.seen_reviews, pull.seen_comments = (
                taken_over.seen_reviews,
                taken_over.seen_comments,
            )
    pull.save()


def _last_number(project: Project) -> int:
    return project.pulls.aggregate(last=Max("number"))["last"] or 0


def merge_request(pull: PullRequest, caution: str = "") -> Request:
    return Request(ActionType.GIT_MERGE, branch=pull.target, caution=caution or pull.caution)


def propose_merge(pull: PullRequest, caution: str = "") -> None:
    """Propose to merge the PR's present head, in place of any earlier proposal."""
    lifecycle.supersede(pull.actions.all())
    if pull.run and has_missed_a_change(pull.run):
        pull.add_caution(PullRequest.TASK_EDITED)
        pull.save(update_fields=["caution"])
    project = pull.project
    queue, _ = project.merge_queues.get_or_create(target=pull.target)
    agent = pull.run.agent if pull.run else following_agent(project) if pull.is_catch_up else None
    request = merge_request(pull, caution)
    action = propose(
        project, agent, request, pull=pull, task=pull.task, queue=queue, sha=pull.head_sha
    )
    if action.status == Action.Status.AUTO_APPROVED:
        dispatch.send(Step.MERGE, queue.pk)
    elif action.status == Action.Status.DENIED:
        lifecycle.reject_pull(pull, "merge_denied", f"The merge was denied: {denial(action)}")


def post_answer(pull: PullRequest, run: Run, forge: "Forge") -> str:
    """Post the agent's summary on the forge in answer to feedback. Return a warning, or ""."""
    text = f"{code(run.agent.name)} answers, at {run.commit}:\n\n{quoted(run.summary)}"
    try:
        forge.comment(as_pull(pull), text, f"answer {run.pk} {run.commit}")
    except GitError as error:
        return f"The agent's answer could not be posted. {error}"
    return ""
