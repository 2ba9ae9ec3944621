"""What a forge adds to a landing: its checks, branches kept up to date, and its own merge queue."""

from agents.proof.verdict import read_proof
from devorch.adapters.repository import as_pull
from devorch.forges import approvals, checks, issues, replies
from devorch.merging.attempt import Attempt
from devorch.merging.outcomes import ChecksRed, Failed, Landed
from devorch.runtime import dispatch
from devorch.step_names import Step
from gitops.inert import inert
from gitops.providers import Behind, ChecksFailed, Enqueued, TryLater


def merge(attempt: Attempt, tested: str, was_tested: bool) -> Landed | ChecksRed:
    forge, pull = attempt.forge, as_pull(attempt.pull)
    _wait_for_unread_news(attempt)
    if was_tested:  # branch protection may need a status that promotions and updates lack
        proof = read_proof(attempt.pull.proof)
        forge.post_proof_status(
            pull, proof.status_line if proof else f"Green once merged with {pull.target}"
        )
    action = attempt.action
    trailer = f"Approved-by: {inert(str(action.decided_by))}" if action.forge_review else ""
    try:
        return Landed(forge.merge(pull, tested, trailer=trailer))
    except ChecksFailed as error:
        return ChecksRed(str(error), checks.failed_checks(attempt.pull, forge))
    except Behind as behind:
        _note(attempt, updating_sha=pull.head)  # first, or a poll could take it for a person's push
        forge.update(pull)
        raise TryLater(f"{behind} {forge.name} is updating it.") from None
    except Enqueued:
        _note(attempt, enqueued_sha=pull.head)
        raise


def _wait_for_unread_news(attempt: Attempt) -> None:
    """Put the merge off if a person has had second thoughts since the last poll."""
    if news := _unread_news(attempt):
        dispatch.send(Step.POLL_PROJECT, attempt.project.pk, delay=1)  # after this attempt ends
        raise TryLater(f"{news} on {attempt.forge.name}.")


def _unread_news(attempt: Attempt) -> str:
    forge, pull, action = attempt.forge, attempt.pull, attempt.action
    reviews = forge.change_requests(as_pull(pull), pull.seen_reviews)
    thread = forge.whole_thread(as_pull(pull))
    mentions = replies.unseen(forge, thread, pull.seen_comments, only_mentions=True)
    authors = [review.author for review in reviews if review.is_by_writer]
    if authors := [*authors, *(each.comment.author for each in mentions if each.is_trusted)]:
        return f"{', '.join(dict.fromkeys(authors))} asked for changes"
    if pull.task and issues.has_news(attempt.project, forge, pull.task):
        return "Its issue has changed"
    if approvals.still_stands(action, approvals.standing_approvals(pull, forge, thread.bot)):
        return ""
    return "Its approval no longer counts"


def was_enqueued(attempt: Attempt) -> bool:
    return attempt.is_on_forge and attempt.pull.enqueued_sha == attempt.pull.head_sha


def is_enqueued(attempt: Attempt) -> bool:
    return was_enqueued(attempt) and attempt.forge.is_enqueued(as_pull(attempt.pull))


def wait_in_queue(attempt: Attempt, is_still_there: bool) -> Failed:
    """Raise Enqueued while the PR is in the forge's merge queue, else return Failed."""
    queue = f"{attempt.forge.name}'s merge queue"
    if is_still_there:
        raise Enqueued(f"It is in {queue}.")
    _note(attempt, enqueued_sha="")
    return Failed(f"It left {queue} without a merge. Its page there says why.")


def _note(attempt: Attempt, **fields: str) -> None:
    with attempt.fenced():
        vars(attempt.pull).update(fields)
        attempt.pull.save(update_fields=list(fields))
