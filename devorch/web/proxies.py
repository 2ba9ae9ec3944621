"""Serving behind a reverse proxy: whose request it is, and at which address it arrived."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv6Address, ip_address, ip_network

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port
from django.utils import timezone

PROBES = ("/healthz", "/metrics")
MOST_CLIENTS = 10  # that may each have failed sign-ins of their own for one user


def public_address(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[..., HttpResponse]:
    """Middleware that gives a request the scheme and port which its proxy has dropped."""

    def middleware(request: HttpRequest) -> HttpResponse:
        public = settings.ENV.public_url
        name, port = split_domain_port(request.META.get("HTTP_HOST", ""))
        if request.path in PROBES:  # these come by any name, and no answer contains it
            request.META["HTTP_HOST"] = "localhost"
        elif public and name == public.host and port in ("", str(public.port)):
            request.META["HTTP_HOST"] = str(public).split("/")[2]
            request.META["wsgi.url_scheme"] = public.scheme
        return respond(request)

    return middleware


def client_address(request: HttpRequest) -> str | None:
    """Return the address that a failed sign-in counts against."""
    peer: str | None = request.META.get("REMOTE_ADDR") or None
    client = _forwarded_for(request, peer)
    # A proxy that is not set to write the header passes on whatever the client invents.
    recent = AccessAttempt.objects.filter(
        username=User.normalize_username(request.POST.get("username", "").strip()),
        attempt_time__gt=timezone.now() - settings.AXES_COOLOFF_TIME,
    )
    known = set(recent.values_list("ip_address", flat=True)) if client else set()
    return client if client and (client in known or len(known) < MOST_CLIENTS) else peer


def _forwarded_for(request: HttpRequest, peer: str | None) -> str | None:
    with suppress(ValueError):
        proxies = settings.ENV.trusted_proxies if settings.ENV.public_url else []
        if any(ip_address(peer) in each for each in proxies) if peer else proxies:  # a Unix socket
            # The proxy adds the last entry. The client may have written the others.
            entry = request.headers.get("X-Forwarded-For", "").rpartition(",")[2]
            client = ip_address(entry.strip())
            if isinstance(client, IPv6Address):  # one client has a whole /64
                client = client.ipv4_mapped or ip_network((client, 64), strict=False)[0]
            return str(client)
    return None
