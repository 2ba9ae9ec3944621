"""What a forge adds to a landing: its checks, branches kept up to date, and its own merge queue."""

from agents.proof.verdict import read_proof
from devorch.execution.providers import as_pull
from devorch.merging.outcomes import ChecksRed, Failed, Landed
from devorch.merging.turn import Turn
from devorch.review import checks
from devorch.runtime import dispatch
from devorch.step_names import Step
from gitops.providers import Behind, ChecksFailed, Enqueued, TryLater


def merge(turn: Turn, tested: str, was_tested: bool) -> Landed | ChecksRed:
    forge, pull = turn.forge, as_pull(turn.pull)
    _wait_for_unread_reviews(turn)
    if was_tested:  # protection may require the status, which a promotion or an update lacks
        proof = read_proof(turn.pull.proof)
        forge.vouch(pull, proof.status_line if proof else f"Green once merged with {pull.target}")
    try:
        return Landed(forge.merge(pull, tested))
    except ChecksFailed as error:
        return ChecksRed(str(error), checks.look(turn.pull, forge))
    except Behind as behind:
        _note(turn, updating_sha=pull.head)  # first, or a poll could take it for a person's push
        forge.update(pull)
        raise TryLater(f"{behind} {forge.name} is updating it.") from None
    except Enqueued:
        _note(turn, enqueued_sha=pull.head)
        raise


def _wait_for_unread_reviews(turn: Turn) -> None:
    """Changes that were requested since the last poll. After a merge, nobody would read them."""
    forge = turn.forge
    reviews = forge.change_requests(as_pull(turn.pull), turn.pull.seen_reviews)
    if authors := [review.author for review in reviews if forge.can_write(review.author)]:
        dispatch.send(Step.POLL_PROJECT, turn.project.pk, delay=1)  # once this landing is given up
        raise TryLater(f"{', '.join(authors)} asked for changes on {forge.name}.")


def was_enqueued(turn: Turn) -> bool:
    return turn.is_on_forge and turn.pull.enqueued_sha == turn.pull.head_sha


def is_enqueued(turn: Turn) -> bool:
    return was_enqueued(turn) and turn.forge.is_enqueued(as_pull(turn.pull))


def wait_in_queue(turn: Turn, is_still_there: bool) -> Failed:
    """That queue tests it from here on. One that it drops does not join again unasked."""
    queue = f"{turn.forge.name}'s merge queue"
    if is_still_there:
        raise Enqueued(f"It is in {queue}.")
    _note(turn, enqueued_sha="")
    return Failed(f"It left {queue} without a merge. Its page there says why.")


def _note(turn: Turn, **fields: str) -> None:
    with turn.fenced():
        vars(turn.pull).update(fields)
        turn.pull.save(update_fields=list(fields))
