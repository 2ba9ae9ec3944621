from django.conf import settings
from django.db import models

from devorch.models.backlog import Story


class Plan(models.Model):
    """What a story has besides, if the planner or an import wrote it.

    It is a row of its own because the spec is long, and tasks are often listed with their stories.
    """

    story = models.OneToOneField(Story, models.CASCADE, related_name="plan")
    is_imported = models.BooleanField(default=False)
    source = models.TextField(blank=True)  # the file that it came from, if any
    spec = models.TextField(blank=True)
    assumptions = models.JSONField(default=list)
    remarks = models.JSONField(default=list)  # what the last import or revision left out or kept
    asked_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    # What was last shown in a terminal: the draft's version, and its acceptance commands.
    printed = models.JSONField(default=dict)

    def __str__(self) -> str:
        return str(self.story)
