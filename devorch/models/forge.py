"""What devorch remembers of a forge between two polls."""

from django.db import models

from devorch.models.backlog import Task
from devorch.models.base import Leased
from devorch.models.project import Project


class ForgePoll(Leased):
    """The polling of a project's forge. Its lease admits one poll, so that none posts twice."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="+")
    is_due = models.BooleanField(default=False)  # asked for since the last one began
    may_not_post = models.BooleanField(default=False)  # the last comment on an issue was refused
    upgraded_at = models.DateTimeField(null=True)  # from a release that read no comments

    def __str__(self) -> str:
        return f"the poll of {self.project}"


class TaskIssue(models.Model):
    """A task's issue as it was last read, and what devorch has posted on it.

    Only a difference from these values is acted on, so what a person does in devorch stands.
    """

    task = models.OneToOneField(Task, models.CASCADE, related_name="last_read")
    forge_id = models.BigIntegerField(null=True)  # null if an earlier release imported it
    label = models.CharField(max_length=100)  # by which it came in; the setting may change
    digest = models.CharField(max_length=64, blank=True)  # of all that was read
    is_wanted = models.BooleanField(default=True)  # open and labelled
    wording = models.JSONField(default=dict)  # a digest of the title, and of the description
    seen_comments = models.JSONField(default=dict)  # a digest of each, by id
    blockers = models.JSONField(default=list)  # the issues that it depends on
    ordered_after = models.JSONField(default=list)  # the ids of their tasks

    has_unread_edit = models.BooleanField(default=False)  # which a non-writer may have made
    is_in_a_cycle = models.BooleanField(default=False)
    shown_text = models.TextField(blank=True)  # in the status comment
    shown_status = models.CharField(max_length=20, blank=True)  # the task's, at that time
    told_block = models.CharField(max_length=100, blank=True)  # the key of the last block's comment

    def __str__(self) -> str:
        return f"the issue of {self.task}"
