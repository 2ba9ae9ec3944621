"""Parse and match hosts and ports, from `sandbox.hosts` and from proxy requests."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import urlsplit

import psutil

NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*|[0-9a-f.]*:[0-9a-f:.]+")
USUAL_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    host: str
    port: int
    """0 means any port."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `host`, `host:port` or a URL. Raise ValueError if it names no host."""
        url = urlsplit(text if "://" in text else f"//{text}")
        host = (url.hostname or "").removesuffix(".").encode("idna").decode()
        if len(host) > 253 or not NAME.fullmatch(host):
            raise ValueError(f"{text[:80]!r} names no host")
        return cls(host, url.port or USUAL_PORTS.get(url.scheme, 0))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def is_among(self, patterns: Iterable[str]) -> bool:
        """Return whether the address matches any of the patterns from `host_pattern`."""
        for pattern in patterns:
            host, port = Address.parse(pattern.removeprefix("*."))
            is_host = self.host.endswith(f".{host}") if pattern[0] == "*" else self.host == host
            if is_host and port in (0, self.port):
                return True
        return False

    def is_same_server(self, other: "Address") -> bool:
        """Return whether both addresses reach the same server. This may query DNS."""
        return self.port == other.port and bool(_machines(self.host) & _machines(other.host))


def host_pattern(text: str) -> str:
    """Normalize an entry of `sandbox.hosts`. Raise ValueError if it is not valid."""
    if text in ("*", "*.*"):
        raise ValueError("to let `setup` reach every host, use `sandbox: {network: true}`")
    if re.search(r"[\s,;]", text):
        raise ValueError(f"{text[:80]!r} is more than one host. Make each an entry of its own")
    scheme, separator, rest = text.rpartition("://")
    wildcard = "*." if rest.startswith(("*.", ".")) else ""
    try:
        address = Address.parse(f"{scheme}{separator}{rest.removeprefix('*').removeprefix('.')}")
    except ValueError:
        address = None
    if address is None or (rest[0] == "*" and not wildcard) or re.search(r"\d/\d+$", rest):
        raise ValueError(
            f"{text[:80]!r} names no host. Write one such as downloads.example.com, "
            "*.example.com or 10.0.0.5:8081"
        )
    return f"{wildcard}{address}"


def _machines(host: str) -> set[str]:
    """Return a host's name and IP addresses, with "this machine" in place of any local one."""
    own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    found = {host}
    with suppress(OSError):
        for *_, (text, *_) in socket.getaddrinfo(host, None):
            ip = ipaddress.ip_address(text)
            ip = getattr(ip, "ipv4_mapped", None) or ip
            is_here = ip.is_loopback or ip.is_unspecified or str(ip) in own
            found.add("this machine" if is_here else str(ip))
    return found
