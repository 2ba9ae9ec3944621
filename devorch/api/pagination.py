"""Pagination of the API's lists."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

from django.conf import settings
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param


@dataclass
class IdPagination(CursorPagination):
    """Paginates by id, oldest first, so that new rows do not shift the pages."""

    after: int
    page_size: int
    ordering = "pk"
    request: Any = None  # set by paginate_queryset()

    def decode_cursor(self, request: Any) -> Cursor:
        return Cursor(offset=0, reverse=False, position=self.after)

    def encode_cursor(self, cursor: Cursor) -> str:
        url, public = self.base_url or "", settings.ENV.public_url
        # Behind a TLS proxy a request arrives as http, to which no client should send its token.
        if public and public.scheme == "https":
            url = urljoin(str(public), self.request.get_full_path())
        return replace_query_param(url, "after", str(cursor.position))

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"next": self.get_next_link(), "results": data})
