"""Which of the queued merges are tested together next."""

from devorch.models import Action, MergeQueue

# Each attempt that fails for no known reason counts against every PR in its batch.
ATTEMPTS_BEFORE_GOING_ALONE = 2


def next_batch(queue: MergeQueue) -> list[Action]:
    """Whatever is there now, so nothing waits for company. After a red batch, half of it."""
    size = queue.project.batch_size
    queued = list(queue.actions.queued().in_queue_order().select_related("pull")[:size])
    if not queued or _goes_alone(queued[0]):
        return queued[:1]
    company = [action for action in queued if not _goes_alone(action)]
    if suspects := [action for action in company if action.is_suspect]:
        return suspects[: max(1, len(suspects) // 2)]
    return company


def suspect(batch: list[Action]) -> None:
    """The culprit is among these, which clears all others."""
    ids = [action.pk for action in batch]
    Action.objects.filter(queue=batch[0].queue_id, is_suspect=True).update(is_suspect=False)
    Action.objects.filter(pk__in=ids).update(is_suspect=True)


def _goes_alone(action: Action) -> bool:
    is_approved = action.status != Action.Status.PENDING
    has_no_task = action.task_id is None  # a promotion or a catch-up, which has rules of its own
    return not is_approved or has_no_task or action.attempts >= ATTEMPTS_BEFORE_GOING_ALONE
