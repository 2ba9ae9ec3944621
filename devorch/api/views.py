"""Each route checks its input and calls one domain function, which checks the caller's role."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.models import User
from drf_spectacular.utils import OpenApiExample, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from devorch.accounts.roles import find_project
from devorch.actions import approvals
from devorch.api import inputs
from devorch.api.objects import (
    ActionObject,
    AgentObject,
    ApprovedMerges,
    EventObject,
    ExecutionObject,
    PullObject,
    TaskObject,
)
from devorch.backlog import tasks
from devorch.execution import activation
from devorch.models import Project
from devorch.review import pulls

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


def _valid(kind: type[inputs.Input], data: Any) -> dict[str, Any]:
    given = kind(data=data)
    given.is_valid(raise_exception=True)
    return dict(given.validated_data)


def posts(
    body: type[inputs.Input] | None, shape: Any, status: int = 200
) -> Callable[[Any], Handler]:
    """The handler gets the route's and the body's fields, and returns the row to answer with."""

    examples = [OpenApiExample("Example", body.example, request_only=True)] if body else []

    def decorate(handler: Callable[..., object]) -> Handler:
        @extend_schema(request=body, responses={status: shape, **PROBLEMS}, examples=examples)
        def post(view: ProjectView, request: Request, project: str, **route: Any) -> Response:
            row = handler(view, **route, **_valid(body or inputs.Input, request.data))
            return Response(shape(row).data, status)

        return post

    return decorate


def lists(shape: Any, query: type[inputs.Page]) -> Handler:
    """Oldest first. Pages go by id, so that rows added meanwhile shift nothing."""
    page = inline_serializer(
        f"{shape.__name__}Page",
        {"next": serializers.URLField(allow_null=True), "results": shape(many=True)},
    )

    @extend_schema(parameters=[query], responses={200: page, **PROBLEMS})
    def get(view: ProjectView, request: Request, project: str) -> Response:
        lookups = _valid(query, request.query_params)
        after, limit = lookups.pop("after"), lookups.pop("limit")
        rows = shape.rows(view.project).filter(pk__gt=after, **lookups).order_by("pk")[: limit + 1]
        shown, following = list(rows)[:limit], None
        if len(rows) > limit:
            following = replace_query_param(request.build_absolute_uri(), "after", shown[-1].pk)
        return Response({"next": following, "results": shape(shown, many=True).data})

    return get


class Execution(ProjectView):
    @extend_schema(responses={200: ExecutionObject, **PROBLEMS})
    def get(self, request: Request, project: str) -> Response:
        return Response(ExecutionObject(self.project).data)


class Activate(ProjectView):
    @posts(inputs.Activate, ExecutionObject)
    def post(self, **given: Any) -> object:
        activation.activate(self.user, self.project, **given)
        return self.project


class Pause(ProjectView):
    @posts(None, ExecutionObject)
    def post(self) -> object:
        activation.pause(self.user, self.project)
        return self.project


class Resume(ProjectView):
    @posts(None, ExecutionObject)
    def post(self) -> object:
        activation.resume(self.user, self.project)
        return self.project


class Parallelize(ProjectView):
    @posts(inputs.Parallelize, AgentObject, 201)
    def post(self, module: str) -> object:
        agent = activation.parallelize(self.user, tasks.find_module(self.project, module))
        return AgentObject.rows(self.project).get(pk=agent.pk)


class Agents(ProjectView):
    get = lists(AgentObject, inputs.AgentFilter)


class Tasks(ProjectView):
    get = lists(TaskObject, inputs.TaskFilter)

    @posts(inputs.NewTask, TaskObject, 201)
    def post(self, **given: Any) -> object:
        return tasks.add_task(self.user, self.project, **given)


class Unblock(ProjectView):
    @posts(inputs.Unblock, TaskObject)
    def post(self, key: str, **given: Any) -> object:
        return tasks.unblock(self.user, tasks.find_task(self.project, key), **given)


class Cancel(ProjectView):
    @posts(None, TaskObject)
    def post(self, key: str) -> object:
        return tasks.cancel(self.user, tasks.find_task(self.project, key))


class Actions(ProjectView):
    get = lists(ActionObject, inputs.ActionFilter)


class Approve(ProjectView):
    @posts(None, ActionObject)
    def post(self, action_id: int) -> object:
        return approvals.approve(self.user, approvals.find_action(self.project, action_id))


class Deny(ProjectView):
    @posts(inputs.Reason, ActionObject)
    def post(self, action_id: int, **given: Any) -> object:
        return approvals.deny(self.user, approvals.find_action(self.project, action_id), **given)


class Pulls(ProjectView):
    get = lists(PullObject, inputs.PullFilter)


class ApprovePulls(ProjectView):
    @posts(inputs.ApprovePulls, ApprovedMerges)
    def post(self, **given: Any) -> object:
        heads = {shown["number"]: shown["head"] for shown in given["pulls"]}
        return {"results": pulls.approve_merges(self.user, self.project, heads)}


class RequestChanges(ProjectView):
    @posts(inputs.RequestChanges, PullObject)
    def post(self, number: int, **given: Any) -> object:
        pulls.request_changes(self.user, pull := pulls.find_pull(self.project, number), **given)
        return pull


class Close(ProjectView):
    @posts(inputs.Reason, PullObject)
    def post(self, number: int, **given: Any) -> object:
        pulls.close(self.user, pull := pulls.find_pull(self.project, number), **given)
        return pull


class Events(ProjectView):
    get = lists(EventObject, inputs.EventFilter)
