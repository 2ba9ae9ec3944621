"""The addresses of devorch's own services, which no install may reach."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from agents.sandbox.addresses import Address
from gitops.files import try_lock

POSTGRES_PORT, REDIS_PORT = 5432, 6379


def is_own_service(address: Address) -> bool:
    public = settings.ENV.public_url
    # By name alone, since a package index may be behind the same reverse proxy.
    if public and Address.parse(str(public)) == address:
        return True
    return any(map(address.is_same_server, _addresses()))


@contextmanager
def serving_pages(bind: str) -> Iterator[None]:
    """Tell the workers where the web server listens, for as long as it does."""
    place = bind.replace("0.0.0.0", socket.gethostname()).replace("[::]", socket.gethostname())
    with try_lock(_web_servers() / place.replace("/", "_"), patience=2):
        yield


def _addresses() -> Iterator[Address]:
    env = settings.ENV
    places = [(env.database_url, POSTGRES_PORT), (env.broker_url, REDIS_PORT)]
    for file in _web_servers().glob("*"):
        with try_lock(file, shared=True) as is_stopped:
            places += [] if is_stopped else [(file.name, 8000)]
    for place, usual_port in places:
        with suppress(ValueError):  # it is a file, or a Unix socket
            host, port = Address.parse(place)
            yield Address(host, port or usual_port)


def _web_servers() -> Path:
    return Path(settings.HOME, "web-servers")
