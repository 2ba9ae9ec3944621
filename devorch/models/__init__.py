from devorch.models.backlog import Attendance, Decision, Story, Task, TaskNote
from devorch.models.evaluation import Evaluation, MinedCommit, Trial
from devorch.models.execution import (
    Agent,
    Autonomy,
    Charge,
    JournalEntry,
    Rescue,
    Reservation,
    Review,
    Run,
)
from devorch.models.feed import Event, Notification, TimelineEntry
from devorch.models.forge import ForgePoll, TaskIssue
from devorch.models.hold import Hold
from devorch.models.operations import ApiToken, Checkup, Process, StepTime, Submission
from devorch.models.plan import Plan
from devorch.models.project import Membership, Module, Permission, Project
from devorch.models.review import Action, GreenSuite, MergeQueue, PullRequest
from devorch.models.surcharge import Surcharge

__all__ = [
    "Action",
    "Agent",
    "ApiToken",
    "Attendance",
    "Autonomy",
    "Charge",
    "Checkup",
    "Decision",
    "Evaluation",
    "Event",
    "ForgePoll",
    "GreenSuite",
    "Hold",
    "JournalEntry",
    "Membership",
    "MergeQueue",
    "MinedCommit",
    "Module",
    "Notification",
    "Permission",
    "Plan",
    "Process",
    "Project",
    "PullRequest",
    "Rescue",
    "Reservation",
    "Review",
    "Run",
    "StepTime",
    "Story",
    "Submission",
    "Surcharge",
    "Task",
    "TaskIssue",
    "TaskNote",
    "TimelineEntry",
    "Trial",
]
