"""What a monitor asks."""

from django.db import connection
from django.http import HttpRequest, JsonResponse

from devorch.database import UNREACHABLE


def healthz(request: HttpRequest) -> JsonResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except UNREACHABLE:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    return JsonResponse({"status": "ok"})
