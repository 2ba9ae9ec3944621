"""The health check and the Prometheus metrics."""

from django.contrib.auth.models import User
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from rest_framework.request import Request
from rest_framework.views import APIView

from devorch.accounts.roles import projects_of
from devorch.operations.metrics import ProjectMetrics
from devorch.runtime.database import UNREACHABLE


def healthz(request: HttpRequest) -> JsonResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except UNREACHABLE:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    return JsonResponse({"status": "ok"})


class Metrics(APIView):
    schema = None

    def get(self, request: Request) -> HttpResponse:
        assert isinstance(request.user, User)
        text = generate_latest(ProjectMetrics(projects_of(request.user)))
        return HttpResponse(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)
