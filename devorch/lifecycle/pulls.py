"""A pull request's moves. What follows for its task is in `tasks.py`."""

from django.contrib.auth.models import User

from devorch.lifecycle.actions import supersede
from devorch.lifecycle.events import emit_on
from devorch.lifecycle.moves import ActionMoves, PullMoves
from devorch.models import PullRequest
from devorch.runtime import dispatch
from devorch.step_names import Step


def close_pull(pull: PullRequest, reason: str, actor: User | None = None) -> None:
    supersede(pull.actions.all())
    is_on_forge = pull.provider_number is not None
    PullMoves.CLOSE.require(pull, close_is_due=is_on_forge)
    if is_on_forge:
        dispatch.send(Step.POLL_PROJECT, pull.project_id)
    emit_on(pull, "pr.closed", f"{pull} was closed.", reason, actor)


def reopen_pull(pull: PullRequest, actor: User, **fields: object) -> None:
    PullMoves.REOPEN.require(pull, close_is_due=False, notice="", **fields)
    emit_on(pull, "pr.reopened", f"{actor} reopened {pull}.", actor=actor)


def mark_merged(pull: PullRequest, merge_sha: str) -> None:
    ActionMoves.EXECUTE.apply(pull.actions.all())
    supersede(pull.actions.all())
    is_our_branch = pull.run_id is not None
    PullMoves.MERGE.require(pull, merge_sha=merge_sha, notice="", deletion_is_due=is_our_branch)
    if is_our_branch:
        dispatch.send(Step.DELETE_BRANCHES, pull.project_id)
    emit_on(pull, "pr.merged", f"{pull} was merged into {pull.target}.")
