"""The table of allowed moves. Each is a conditional update, so a late one does nothing."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Model, QuerySet

from devorch.models import Action, Agent, Project, PullRequest, Run, Story, Task
from devorch.runtime.locks import note_change

STATUS_FIELDS: dict[type[Model], str] = {
    Task: "status",
    Run: "outcome",
    Agent: "status",
    Action: "status",
    PullRequest: "state",
    Project: "state",
    Story: "status",
}


class IllegalMove(Exception):
    """A fault in devorch. It undoes the transaction, so that no row is left half moved."""


@dataclass(frozen=True)
class Move:
    sources: list[str]
    target: str

    def apply(self, rows: QuerySet[Any], **fields: object) -> int:
        """Change the status of those rows that may make this move, and return their number."""
        status = STATUS_FIELDS[rows.model]
        movable = rows.filter(**{f"{status}__in": self.sources})
        if moved := movable.update(**{status: self.target}, **fields):
            note_change()
        return moved

    def require(self, row: Model, **fields: object) -> None:
        """Change the status of one locked row. Raise IllegalMove if it may not make this move."""
        model = type(row)
        if not self.apply(model._default_manager.filter(pk=row.pk), **fields):
            raise IllegalMove(f"{row} can become {self.target} only from {self.sources}.")
        vars(row).update({STATUS_FIELDS[model]: self.target}, **fields)


class TaskMoves:
    S = Task.Status
    CLAIM = Move([S.TODO], S.IN_PROGRESS)
    DELIVER = Move([S.IN_PROGRESS], S.IN_REVIEW)
    RECONSIDER = Move([S.TODO], S.IN_REVIEW)
    PUT_BACK = Move([S.TODO, S.IN_PROGRESS, S.IN_REVIEW], S.TODO)
    FINISH = Move([S.TODO, S.IN_PROGRESS, S.IN_REVIEW], S.DONE)
    CANCEL = Move([S.TODO, S.IN_PROGRESS, S.IN_REVIEW], S.CANCELLED)
    RESTORE = Move([S.CANCELLED], S.TODO)


class StoryMoves:
    S = Story.Status
    DRAFT = Move([S.READY, S.REJECTED], S.DRAFT)
    ACCEPT = Move([S.DRAFT], S.READY)
    REJECT = Move([S.DRAFT], S.REJECTED)


class RunMoves:
    END = {outcome: Move([""], outcome) for outcome in Run.Outcome}


class AgentMoves:
    S = Agent.Status
    START = Move([S.IDLE], S.WORKING)
    AWAIT_APPROVAL = Move([S.WORKING, S.PAUSED], S.WAITING)
    GO_ON = Move([S.WAITING], S.WORKING)
    FINISH = Move([S.WORKING, S.WAITING, S.PAUSED], S.IDLE)
    PAUSE = Move([S.IDLE], S.PAUSED)
    HOLD = Move([S.IDLE, S.WORKING], S.PAUSED)
    RESUME = Move([S.PAUSED], S.IDLE)
    RESUME_RUN = Move([S.PAUSED], S.WORKING)
    RETIRE = Move([S.IDLE, S.WORKING, S.WAITING, S.PAUSED], S.RETIRED)
    REHIRE = Move([S.RETIRED], S.IDLE)


class ActionMoves:
    S = Action.Status
    APPROVE = Move([S.PENDING], S.APPROVED)
    DENY = Move([S.PENDING], S.DENIED)
    START = Move([S.APPROVED, S.AUTO_APPROVED, S.RUNNING], S.RUNNING)
    EXECUTE = Move([S.APPROVED, S.AUTO_APPROVED, S.RUNNING], S.EXECUTED)
    FAIL = Move([S.APPROVED, S.AUTO_APPROVED, S.RUNNING], S.FAILED)
    SUPERSEDE = Move([S.PENDING, S.APPROVED, S.AUTO_APPROVED, S.RUNNING], S.SUPERSEDED)


class PullMoves:
    S = PullRequest.State
    CLOSE = Move([S.OPEN], S.CLOSED)
    MERGE = Move([S.OPEN], S.MERGED)
    REOPEN = Move([S.CLOSED], S.OPEN)


class ProjectMoves:
    S = Project.State
    ACTIVATE = Move([S.INACTIVE], S.ACTIVE)
    PAUSE = Move([S.ACTIVE], S.PAUSED)
    RESUME = Move([S.PAUSED], S.ACTIVE)
