"""The API's views for listing and creating projects, running `doctor`, and the workers."""

from django.contrib.auth.models import User
from drf_spectacular.utils import OpenApiExample, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from devorch.accounts.roles import projects_of, require, require_superuser
from devorch.api import inputs, objects
from devorch.api.views import PROBLEM, PROBLEMS, ProjectView, gets, posts, valid
from devorch.errors import NotFound
from devorch.operations.checkups import request_checkup
from devorch.operations.new_project import create_project
from devorch.operations.worker_list import list_workers
from policy import Role


class ProjectsView(APIView):
    @extend_schema(summary="List your projects", responses={200: objects.ProjectList, 401: PROBLEM})
    def get(self, request: Request) -> Response:
        assert isinstance(request.user, User)
        own = projects_of(request.user).order_by("slug")
        return Response(objects.ProjectList({"results": own}).data)

    @extend_schema(
        summary="Create a project from a repository, and run `doctor` on it",
        request=inputs.NewProject,
        responses={201: objects.ProjectObject, **PROBLEMS},
        examples=[OpenApiExample("Example", inputs.NewProject.example, request_only=True)],
    )
    def post(self, request: Request) -> Response:
        assert isinstance(request.user, User)
        require_superuser(request.user)
        project = create_project(request.user, **valid(inputs.NewProject, request.data))
        request_checkup(request.user, project)
        return Response(objects.ProjectObject(project).data, 201)


class DoctorView(ProjectView):
    @gets(objects.CheckupObject, "Show what `doctor` has found, so far or in the end")
    def get(self) -> object:
        require(self.user, self.project, Role.MAINTAINER)
        if not (checkup := self.project.checkups.first()):
            raise NotFound(f"`doctor` has not run on a worker for {self.project}.")
        return checkup

    @posts(None, objects.CheckupObject, summary="Run `doctor` on a worker")
    def post(self) -> object:
        return request_checkup(self.user, self.project)


class WorkersView(APIView):
    @extend_schema(
        summary="List the workers and Beat", responses={200: objects.WorkerList, 401: PROBLEM}
    )
    def get(self, request: Request) -> Response:
        return Response(objects.WorkerList({"results": list_workers()}).data)
