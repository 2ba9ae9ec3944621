"""The API's views. Each validates its input and calls a domain function, which checks the role."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.models import User
from drf_spectacular.utils import OpenApiExample, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from devorch.accounts.roles import find_project, require
from devorch.actions import approvals
from devorch.api import inputs, objects
from devorch.api.objects import (
    ActionObject,
    AgentObject,
    ApprovedMerges,
    EventObject,
    ExecutionObject,
    PullObject,
    TaskObject,
)
from devorch.api.pagination import IdPagination
from devorch.backlog import notes, tasks
from devorch.backlog.task_edits import edit_task
from devorch.errors import BadInput
from devorch.execution import activation, transcripts
from devorch.execution.taking import take
from devorch.models import Project
from devorch.operations.removal import remove_project
from devorch.operations.report import Report, parse_since
from devorch.review import pulls
from devorch.review.diffs import diff_of, diff_so_far
from devorch.review.hand_merges import mark_done
from devorch.review.timeline import timeline_of
from policy import Role

Handler = Callable[..., Response]
PROBLEM = inline_serializer("Problem", {"detail": serializers.CharField()})
PROBLEMS = dict.fromkeys((400, 401, 403, 404, 409), PROBLEM)


class ProjectView(APIView):
    user: User
    project: Project

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        assert isinstance(request.user, User)
        self.user, self.project = request.user, find_project(request.user, kwargs["project"])


def valid(kind: type[inputs.Input], data: Any) -> dict[str, Any]:
    given = kind(data=data)
    given.is_valid(raise_exception=True)
    return dict(given.validated_data)


def posts(
    body: type[inputs.Input] | None, shape: Any, status: int = 200, summary: str = ""
) -> Callable[[Any], Handler]:
    """Decorate a POST or PATCH handler. `body` validates input, and `shape` serializes output."""

    examples = [OpenApiExample("Example", body.example, request_only=True)] if body else []

    def decorate(handler: Callable[..., object]) -> Handler:
        @extend_schema(
            summary=summary, request=body, responses={status: shape, **PROBLEMS}, examples=examples
        )
        def post(view: ProjectView, request: Request, project: str, **route: Any) -> Response:
            row = handler(view, **route, **valid(body or inputs.Input, request.data))
            return Response(shape(row).data, status)

        return post

    return decorate


def lists(shape: Any, query: type[inputs.Page], summary: str = "") -> Handler:
    """Return a GET handler that lists `shape.rows()`, filtered by `query`, a page at a time."""
    page = inline_serializer(
        f"{shape.__name__}Page",
        {"next": serializers.URLField(allow_null=True), "results": shape(many=True)},
    )

    @extend_schema(summary=summary, parameters=[query], responses={200: page, **PROBLEMS})
    def get(view: ProjectView, request: Request, project: str) -> Response:
        lookups = valid(query, request.query_params)
        paginator = IdPagination(lookups.pop("after"), lookups.pop("limit"))
        rows: Any = paginator.paginate_queryset(shape.rows(view.project).filter(**lookups), request)
        return paginator.get_paginated_response(shape(rows, many=True).data)

    return get


def gets(
    shape: Any, summary: str, query: type[inputs.Input] | None = None, **documented: Any
) -> Callable[[Any], Handler]:
    """Decorate a GET handler. `query` validates input, and `shape` serializes output."""

    def decorate(handler: Callable[..., object]) -> Handler:
        @extend_schema(
            summary=summary,
            parameters=[query] if query else [],
            responses={200: shape, **PROBLEMS},
            **documented,
        )
        def get(view: ProjectView, request: Request, project: str, **route: Any) -> Response:
            given = valid(query, request.query_params) if query else {}
            return Response(shape(handler(view, **route, **given)).data)

        return get

    return decorate


class RemoveView(ProjectView):
    @posts(
        inputs.Remove, objects.ProjectObject, summary="Permanently remove the project and its data"
    )
    def post(self, confirm: str) -> object:
        require(self.user, self.project, Role.MAINTAINER)
        if confirm != self.project.slug:
            raise BadInput(f"confirm: to remove {self.project}, give its name.")
        remove_project(self.user, self.project)
        return self.project


class ExecutionView(ProjectView):
    @gets(ExecutionObject, "Show the state, counts, spend and holds")
    def get(self) -> object:
        return self.project


class ReportView(ProjectView):
    @gets(objects.ReportObject, "Show what landed, what waits, and the spend", inputs.Period)
    def get(self, since: str) -> object:
        return Report(self.project, parse_since(since))


class ActivateView(ProjectView):
    @posts(inputs.Activate, ExecutionObject, summary="Create an agent for each module, and start")
    def post(self, **given: Any) -> object:
        activation.activate(self.user, self.project, **given)
        return self.project


class PauseView(ProjectView):
    @posts(None, ExecutionObject, summary="Pause the project, and each run at its next turn")
    def post(self) -> object:
        activation.pause(self.user, self.project)
        return self.project


class ResumeView(ProjectView):
    @posts(None, ExecutionObject, summary="Resume the project and its paused agents")
    def post(self) -> object:
        activation.resume(self.user, self.project)
        return self.project


class ParallelizeView(ProjectView):
    @posts(inputs.Parallelize, AgentObject, 201, summary="Add an agent to a module")
    def post(self, module: str) -> object:
        agent = activation.parallelize(self.user, tasks.find_module(self.project, module))
        return AgentObject.rows(self.project).get(pk=agent.pk)


class AgentsView(ProjectView):
    get = lists(AgentObject, inputs.AgentFilter, "List agents")


class TasksView(ProjectView):
    get = lists(TaskObject, inputs.TaskFilter, "List tasks")

    @posts(inputs.NewTask, TaskObject, 201, summary="Add a task")
    def post(self, **given: Any) -> object:
        return tasks.add_task(self.user, self.project, **given)


class TaskView(ProjectView):
    @gets(objects.TaskDetail, "Show a task, with its runs", operation_id="task_retrieve")
    def get(self, key: str) -> object:
        return tasks.find_task(self.project, key)

    @posts(inputs.TaskEdits, objects.TaskDetail, summary="Change the given fields of a task")
    def patch(self, key: str, **edits: Any) -> object:
        return edit_task(self.user, tasks.find_task(self.project, key), **edits)


class TaskDiffView(ProjectView):
    @gets(objects.DiffObject, "Show the diff of a task's saved work")
    def get(self, key: str) -> object:
        return diff_so_far(tasks.find_task(self.project, key)) or {}


class TranscriptView(ProjectView):
    @gets(objects.TranscriptObject, "Read a task's transcript, a part at a time", inputs.After)
    def get(self, key: str, after: int) -> object:
        return transcripts.since(tasks.find_task(self.project, key), after)


class StopView(ProjectView):
    @posts(None, TaskObject, summary="Stop a task's run, until it is unblocked")
    def post(self, key: str) -> object:
        return tasks.stop(self.user, tasks.find_task(self.project, key))


class TakeView(ProjectView):
    @posts(None, objects.BranchObject, summary="Stop a task, and put its work on a branch")
    def post(self, key: str) -> object:
        return {"branch": take(self.user, tasks.find_task(self.project, key))}


class DoneView(ProjectView):
    @posts(None, TaskObject, summary="Mark a task as done by a person")
    def post(self, key: str) -> object:
        return mark_done(self.user, tasks.find_task(self.project, key))


class ReopenView(ProjectView):
    @posts(None, TaskObject, summary="Bring a cancelled task back, with its work")
    def post(self, key: str) -> object:
        return tasks.reopen(self.user, tasks.find_task(self.project, key))


class UnblockView(ProjectView):
    @posts(inputs.Unblock, TaskObject, summary="Release a blocked task, with a new allowance")
    def post(self, key: str, **given: Any) -> object:
        return tasks.unblock(self.user, tasks.find_task(self.project, key), **given)


class TellView(ProjectView):
    @posts(inputs.Tell, objects.TaskDetail, summary="Say something to a task's agent")
    def post(self, key: str, **given: Any) -> object:
        notes.tell(self.user, tasks.find_task(self.project, key), **given)
        return tasks.find_task(self.project, key)


class AnswerView(ProjectView):
    @posts(inputs.Answer, objects.TaskDetail, summary="Answer the question of a task's agent")
    def post(self, key: str, **given: Any) -> object:
        notes.answer(self.user, tasks.find_task(self.project, key), **given)
        return tasks.find_task(self.project, key)


class CancelView(ProjectView):
    @posts(None, TaskObject, summary="Cancel a task, and close its PR")
    def post(self, key: str) -> object:
        return tasks.cancel(self.user, tasks.find_task(self.project, key))


class ActionsView(ProjectView):
    get = lists(ActionObject, inputs.ActionFilter, "List actions")


class ApproveView(ProjectView):
    @posts(None, ActionObject, summary="Approve a pending action")
    def post(self, action_id: int) -> object:
        return approvals.approve(self.user, approvals.find_action(self.project, action_id))


class DenyView(ProjectView):
    @posts(inputs.Reason, ActionObject, summary="Deny a pending action")
    def post(self, action_id: int, **given: Any) -> object:
        return approvals.deny(self.user, approvals.find_action(self.project, action_id), **given)


class PullsView(ProjectView):
    get = lists(PullObject, inputs.PullFilter, "List PRs")


class ApprovePullsView(ProjectView):
    @posts(
        inputs.ApprovePulls,
        ApprovedMerges,
        summary="Approve several PRs, each at the head that was shown",
    )
    def post(self, **given: Any) -> object:
        heads = {shown["number"]: shown["head"] for shown in given["pulls"]}
        return {"results": pulls.approve_merges(self.user, self.project, heads)}


class RequestChangesView(ProjectView):
    @posts(inputs.RequestChanges, PullObject, summary="Send a PR back to its agent")
    def post(self, number: int, **given: Any) -> object:
        pulls.request_changes(self.user, pull := pulls.find_pull(self.project, number), **given)
        return pull


class CloseView(ProjectView):
    @posts(inputs.Close, PullObject, summary="Close a PR, and block its task")
    def post(self, number: int, **given: Any) -> object:
        pulls.close(self.user, pull := pulls.find_pull(self.project, number), **given)
        return pull


class ReopenPullView(ProjectView):
    @posts(None, PullObject, summary="Reopen a closed PR")
    def post(self, number: int) -> object:
        pulls.reopen(self.user, pull := pulls.find_pull(self.project, number))
        return pull


class PullDiffView(ProjectView):
    @gets(objects.DiffObject, "Show a PR's diff, whole or since an earlier head", inputs.Since)
    def get(self, number: int, since: str) -> object:
        return diff_of(pulls.find_pull(self.project, number), since)


class PullTimelineView(ProjectView):
    @gets(objects.TimelineObject, "Show a PR's reviews and heads, in order")
    def get(self, number: int) -> object:
        return timeline_of(pulls.find_pull(self.project, number))


class EventsView(ProjectView):
    get = lists(EventObject, inputs.EventFilter, "List events")
