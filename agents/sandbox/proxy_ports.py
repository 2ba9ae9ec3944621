"""Make the proxy reachable from a sandbox that has its own private network.

Before the command starts, a helper in the sandbox opens the proxy's ports and passes the listening
sockets out to the worker, which serves them directly.
"""

import asyncio
import re
import shlex
import socket
from collections.abc import Mapping
from contextlib import suppress

from agents.sandbox.addresses import Address
from agents.sandbox.toolchains import PYTHON
from agents.sandbox.variables import PROXY

PORT = 61080  # above the ports that Linux hands out, and away from those that programs choose
LOOPBACK = ("localhost", "127.0.0.1")
# Go uses no proxy for this machine's own addresses, so such an index needs its port inside too.
LOCAL_URL = re.compile(r"https?://(?:[^/\s]*@)?(localhost|127\.0\.0\.1):(\d+)")
GO_INDEXES = re.compile(r"\bGOPROXY=\S+")
HELPER_SECONDS = 5
HELPER = """\
import os, socket, sys
descriptor, *ports = map(int, sys.argv[1:])
channel = socket.socket(fileno=descriptor)
listeners = [socket.create_server(("127.0.0.1", port), backlog=256) for port in ports]
socket.send_fds(channel, [b"."], [each.fileno() for each in listeners])
if not os.fork():
    os.closerange(0, 3)
    while channel.recv(1):
        with socket.socket() as inside:
            socket.send_fds(channel, [b"."], [inside.fileno()])
"""


class Ports:
    """The worker's connection to the helper that opens the proxy's ports in the sandbox."""

    def __init__(self, settings: str) -> None:
        """Choose the ports. `settings` is the command and its variables, such as GOPROXY."""
        named = LOCAL_URL.findall(" ".join(GO_INDEXES.findall(settings)))
        indexes = (Address(host, int(port)) for host, port in named)
        self.indexes = {index.port: index for index in indexes if 1023 < index.port < PORT}
        self._ours, self._theirs = socket.socketpair()
        self.descriptor = self._theirs.fileno()
        """The helper's end of the connection, which the sandbox's shell inherits."""

    @property
    def script(self) -> str:
        """Return the shell commands that start the helper in the sandbox."""
        numbers = map(str, [self.descriptor, PORT, *self.indexes])
        helper = shlex.join([str(PYTHON), "-ISc", HELPER, *numbers])
        return f"{helper} || exit; exec {self.descriptor}>&-"

    def listeners(self) -> list[socket.socket]:
        """Wait for the helper's listening sockets. Return none if `hang_up` is called first."""
        descriptors = socket.recv_fds(self._ours, 1, 1 + len(self.indexes))[1]
        self._ours.settimeout(HELPER_SECONDS)
        return [socket.socket(fileno=each) for each in descriptors]

    async def connect_inside(self, address: Address) -> socket.socket | None:
        """Connect to a server that the command started at this address, or return None."""
        if address.host not in LOOPBACK or address.port in (PORT, *self.indexes):
            return None
        self._ours.send(b".")
        [descriptor] = socket.recv_fds(self._ours, 1, 1)[1]
        inside = socket.socket(fileno=descriptor)
        inside.setblocking(False)
        with suppress(OSError):
            await asyncio.get_running_loop().sock_connect(inside, ("127.0.0.1", address.port))
            return inside
        inside.close()
        return None

    def hang_up(self) -> None:
        with self._theirs, suppress(OSError):
            self._theirs.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._ours.close()


def proxy_variables(own: Mapping[str, str]) -> dict[str, str]:
    """Return variables that point package managers at the proxy. `own` are those already set."""
    usual = ("http_proxy", "https_proxy", "all_proxy", "npm_config_proxy", "npm_config_https_proxy")
    tools = ("PIP_PROXY", "CARGO_HTTP_PROXY", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")
    names = [*usual, *map(str.upper, usual), *tools, *filter(PROXY.fullmatch, own)]
    exceptions = ["NO_PROXY", "no_proxy", *(n for n in names if re.search("(?i)no_?proxy$", n))]
    java = [f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={PORT}" for s in ("http", "https")]
    java += ["-Dhttp.nonProxyHosts=", "-Daether.connector.http.useSystemProperties=true"]
    return {
        **dict.fromkeys(names, f"http://127.0.0.1:{PORT}"),
        **dict.fromkeys(exceptions, ""),
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": " ".join([own.get("JAVA_TOOL_OPTIONS", ""), *java]).strip(),
    }
