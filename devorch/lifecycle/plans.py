"""The moves of a draft story and its tasks, and the end of a planning task."""

from django.db.models import Max, QuerySet
from django.utils import timezone

from devorch.lifecycle.moves import StoryMoves, TaskMoves
from devorch.lifecycle.runs import end_run
from devorch.lifecycle.tasks import NOT_BLOCKED, block_stranded, drop, lock_task, reopen
from devorch.models import Run, Story, Task


def finish_planning(task: Task) -> None:
    end_run(task, Run.Outcome.DELIVERED)
    TaskMoves.FINISH.require(task, finished_at=timezone.now(), feedback="", returning=False)


def make_draft(story: Story) -> None:
    """Make a new or rejected story a draft."""
    StoryMoves.DRAFT.require(story)


def accept_draft(story: Story) -> None:
    if story.status == Story.Status.DRAFT:
        StoryMoves.ACCEPT.require(story)
    story.tasks.drafts().update(is_draft=False)
    block_stranded(story.tasks.all())


def reject_draft(story: Story) -> None:
    """Cancel the tasks that wait to be accepted. A story that was accepted before stays so."""
    waiting = story.tasks.awaiting_acceptance()
    for task in waiting.exclude(runs=None):  # devorch.yaml can make a begun story a draft
        drop(lock_task(task), "Its story was rejected.")
    drop_unstarted(waiting)
    if story.status == Story.Status.DRAFT:
        StoryMoves.REJECT.require(story)


def restore_rejected(story: Story) -> None:
    """Make a rejected story a draft again, with the tasks that were cancelled by its rejection."""
    rejected_at = story.tasks.aggregate(last=Max("finished_at"))["last"]
    for task in story.tasks.filter(status=Task.Status.CANCELLED, finished_at=rejected_at):
        reopen(task)
    make_draft(story)


def drop_unstarted(tasks: QuerySet[Task]) -> None:
    """Cancel tasks that have had no run, all at the same moment."""
    rows = Task.objects.filter(pk__in=list(tasks.values_list("pk", flat=True)))
    TaskMoves.CANCEL.apply(rows, finished_at=timezone.now(), is_taken=False, **NOT_BLOCKED)
    block_stranded(Task.objects.filter(depends_on__in=rows))
