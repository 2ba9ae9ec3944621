"""An HTTP proxy through which `setup` reaches allowed hosts from inside the sandbox."""

import asyncio
import base64
import re
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from agents.sandbox.addresses import Address
from agents.sandbox.proxy_ports import Ports

MAX_CONNECTIONS, MAX_REFUSALS = 200, 50
CONNECT_SECONDS = 30
CHUNK = 256 * 1024
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
TLS_HANDSHAKE = b"\x16"
REQUEST_LINE = re.compile(r"([A-Z]+) (\S+) (HTTP/1\.[01])")
OWN_HEADERS = ("host:", "connection:", "keep-alive:", "proxy-connection:", "proxy-authorization:")

NOT_KNOWN = "`setup` is not known to need it"
OWN_SERVICE = "it is one of devorch's own services"
NOT_HTTP = "only HTTP and HTTPS get through"
REMEDY = "If the project needs it, a person can add it to the setting `sandbox.hosts`."
NO_NETWORK = re.compile(
    "EAI_AGAIN|ENOTFOUND|ENETUNREACH|UnknownHostException|name resolution|not resolve host"
    "|network is unreachable",
    re.IGNORECASE,
)
IGNORED = (
    "[A program seems to have ignored HTTPS_PROXY, the only network access of `setup`. If it "
    "cannot use a proxy, as with SSH, a person can turn on the setting `sandbox.network`.]"
)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Refused(Exception):
    pass


class _Loop(asyncio.SelectorEventLoop):
    """An event loop that caches DNS lookups, since resolvers drop part of a burst of them."""

    def __init__(self) -> None:
        super().__init__()
        self._lookups: dict[object, asyncio.Task[Any]] = {}

    async def getaddrinfo(self, *address: Any, **options: Any) -> Any:
        lookup = self._lookups.get(address)
        if lookup is None or (lookup.done() and lookup.exception()):
            lookup = self.create_task(super().getaddrinfo(*address, **options))
            self._lookups[address] = lookup
        return await asyncio.shield(lookup)


class Proxy:
    """A proxy for one command. It records which hosts were reached and which were refused."""

    def __init__(
        self,
        allowed: Iterable[str] | None,
        own_services: Callable[[Address], bool] = lambda _: False,
    ) -> None:
        """Create a proxy that allows these host patterns, or any host if `allowed` is None."""
        self._allowed = None if allowed is None else tuple(allowed)
        self._is_own_service = cache(own_services)
        self._upstream_proxy = cache(_upstream_proxy)
        self._connections = 0
        self.reached: set[str] = set()
        self.refused: dict[str, str] = {}
        """The reason for each refusal, by address."""
        self._unreachable: dict[str, str] = {}

    def report(self, failure: str) -> str:
        """Describe refused and unreachable hosts. `failure` is the output of a failed command."""
        lines = [
            f"[devorch refused {address}: {reason}.{f' {REMEDY}' * (reason == NOT_KNOWN)}]"
            for address, reason in self.refused.items()
        ]
        lines += [
            f"[{address} could not be reached: {e}]" for address, e in self._unreachable.items()
        ]
        lines += [IGNORED] if NO_NETWORK.search(failure) else []
        return "".join(f"{line}\n" for line in lines)

    @contextmanager
    def serving(self, settings: str) -> Iterator[Ports]:
        """Run the proxy in a thread during the block. `settings` is passed to `Ports`."""
        self._ports = Ports(settings)
        is_over: Future[None] = Future()
        server = threading.Thread(target=self._run, args=(is_over,), daemon=True)
        server.start()
        try:
            yield self._ports
        finally:
            self._ports.hang_up()
            is_over.set_result(None)
            server.join(1)  # it may still wait for the DNS

    def _run(self, is_over: Future[None]) -> None:
        async def serve() -> None:
            for listener in listeners:
                answer = partial(self._answer, ports.indexes.get(listener.getsockname()[1]))
                await asyncio.start_server(answer, sock=listener, limit=CHUNK, backlog=256)
            await asyncio.wrap_future(is_over)

        with closing(self._ports) as ports, ExitStack() as stack:
            listeners = [stack.enter_context(each) for each in ports.listeners()]
            with asyncio.Runner(loop_factory=_Loop) as runner:
                runner.run(serve())

    async def _answer(
        self, local: Address | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._connections += 1
        try:
            if self._connections <= MAX_CONNECTIONS:
                await self._serve((reader, writer), local)
        except _Refused as refusal:
            writer.write(_reply("403 Refused by devorch", f"{refusal}\n"))
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            writer.write(_reply("502 Bad Gateway", ""))
        except asyncio.CancelledError:  # the command is over
            writer.transport.abort()
        finally:
            self._connections -= 1
            writer.close()

    async def _serve(self, client: Streams, local: Address | None) -> None:
        reader, writer = client
        if local:
            await self._tunnel(client, local, is_direct=True)
            return
        line, *headers = await _read_head(reader)
        if not (request := REQUEST_LINE.fullmatch(line)):
            raise ValueError(line)
        address = Address.parse(request[2])
        if inside := await self._ports.connect_inside(address):
            await self._relay_inside(client, address, request, headers, inside)
            return
        await self._check(address)
        if request[1] == "CONNECT":
            writer.write(ESTABLISHED)
            await self._tunnel(client, address)
        else:
            await self._forward(client, address, request, headers)

    async def _relay_inside(
        self,
        client: Streams,
        address: Address,
        request: re.Match[str],
        headers: list[str],
        inside: socket.socket,
    ) -> None:
        """Relay to a server that the command started, and forget earlier failures to reach it."""
        self.reached.discard(str(address))
        for failures in (self.refused, self._unreachable):
            failures.pop(str(address), None)
        server = await asyncio.open_connection(sock=inside, limit=CHUNK)
        method, target, version = request.groups()
        if method == "CONNECT":
            client[1].write(ESTABLISHED)
        else:
            line = f"{method} {_path(target)} {version}"
            server[1].write(_head([line, f"Host: {address}", *_closing(headers)]))
        await _relay(client, server, is_last=method != "CONNECT")

    async def _tunnel(self, client: Streams, address: Address, is_direct: bool = False) -> None:
        """Relay TLS or HTTP, and refuse any other protocol, such as a database's."""
        reader, _ = client
        await self._check(address)
        first = await reader.readexactly(1)
        if first == TLS_HANDSHAKE:
            hello, names = await _read_hello(first, reader)
            if not names:
                raise self._refuse(address, NOT_HTTP)
            # Check the TLS server name too, since many hosts can share one IP address.
            named = Address.parse(f"{names[0]}:{address.port}") if names[0] else address
            await self._check(named)
            self.reached |= {str(address), str(named)}
            server = await self._connect(
                address, None if is_direct else self._upstream_proxy("https", address)
            )
            server[1].write(hello)
            await _relay(client, server)
            return
        line = (first + await reader.readline() if first.isupper() else first).decode("latin-1")
        if not (request := REQUEST_LINE.fullmatch(line.rstrip())):
            raise self._refuse(address, NOT_HTTP)
        await self._forward(client, address, request, await _read_head(reader), is_direct)

    async def _forward(
        self,
        client: Streams,
        address: Address,
        request: re.Match[str],
        headers: list[str],
        is_direct: bool = False,
    ) -> None:
        """Forward one plain HTTP request, and close the connection so the next is checked too."""
        method, target, version = request.groups()
        host = str(address).removesuffix(":80")
        path = _path(target)
        headers = [f"Host: {host}", *_closing(headers)]
        proxy = None if is_direct else self._upstream_proxy("http", address)
        is_plain_proxy = proxy is not None and proxy.scheme in ("http", "https")
        if proxy and is_plain_proxy:
            path, headers = f"http://{host}{path}", headers + _authorization(proxy)
        self.reached.add(str(address))
        server = await self._connect(address, proxy, is_plain_proxy)
        server[1].write(_head([f"{method} {path} {version}", *headers]))
        await _relay(client, server, is_last=True)

    async def _check(self, address: Address) -> None:
        # Check the name before resolving it, since even a DNS query could leak data.
        if self._allowed is not None and not address.is_among(self._allowed):
            raise self._refuse(address, NOT_KNOWN)
        if await asyncio.to_thread(self._is_own_service, address):
            raise self._refuse(address, OWN_SERVICE)

    def _refuse(self, address: Address, reason: str) -> _Refused:
        if len(self.refused) < MAX_REFUSALS:
            self.refused[str(address)] = reason
        return _Refused(f"devorch refused {address}: {reason}.")

    async def _connect(
        self, address: Address, proxy: SplitResult | None, stop_at_proxy: bool = False
    ) -> Streams:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if proxy is None:
                    streams = await asyncio.open_connection(
                        *address, limit=CHUNK, happy_eyeballs_delay=0.25
                    )
                else:
                    streams = await _through(proxy, None if stop_at_proxy else address)
        except Exception as error:  # python-socks has its own exceptions
            via = f" through the proxy {proxy.hostname}" if proxy else ""
            self._unreachable[str(address)] = f"{str(error) or type(error).__name__}{via}"
            raise OSError from error
        self._unreachable.pop(str(address), None)
        return streams


def _upstream_proxy(scheme: str, address: Address) -> SplitResult | None:
    """Return the upstream proxy that the worker's variables set for this address, if any."""
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address.host) or proxy_bypass(str(address)):
        return None
    for entry in proxies.get("no", "").split(","):  # urllib ignores ranges, such as 10.0.0.0/8
        with suppress(ValueError):
            if ip_address(address.host) in ip_network(entry.strip(), strict=False):
                return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


async def _through(proxy: SplitResult, address: Address | None) -> Streams:
    """Open a tunnel to `address` through `proxy`. With no address, connect to the proxy itself."""
    from python_socks import ProxyType
    from python_socks.async_.asyncio.v2 import Proxy as Client

    tls = ssl.create_default_context() if proxy.scheme == "https" else None
    kind = {"socks4": ProxyType.SOCKS4, "socks5": ProxyType.SOCKS5}.get(proxy.scheme[:6])
    host, port = proxy.hostname or "", proxy.port or (1080 if kind else 443 if tls else 80)
    if address is None:
        return await asyncio.open_connection(host, port, ssl=tls, limit=CHUNK)
    user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    client = Client(kind or ProxyType.HTTP, host, port, user, password, rdns=True, proxy_ssl=tls)
    stream = await client.connect(*address)
    return stream.reader, stream.writer


def _authorization(proxy: SplitResult) -> list[str]:
    if not proxy.username:
        return []
    credentials = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return [f"Proxy-Authorization: Basic {base64.b64encode(credentials).decode()}"]


async def _read_hello(hello: bytes, reader: asyncio.StreamReader) -> tuple[bytes, list[str | None]]:
    """Read a TLS ClientHello. Return the bytes read, and `[server name]`, or `[]` if not TLS."""
    names: list[str | None] = []
    context, incoming = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO()
    context.sni_callback = lambda _, name, __: names.append(name)
    tls = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    incoming.write(hello)
    while not names and len(hello) < CHUNK and (more := await reader.read(CHUNK)):
        hello += more
        incoming.write(more)
        try:
            tls.do_handshake()
        except ssl.SSLWantReadError:
            continue
        except ssl.SSLError:  # expected, since there is no certificate
            break
    return hello, names


async def _read_head(reader: asyncio.StreamReader) -> list[str]:
    head = await reader.readuntil(b"\r\n\r\n")
    return [line.decode("latin-1") for line in head.splitlines() if line]


def _path(url: str) -> str:
    return re.sub(r"^\w+://[^/?]*/?", "/", url)


def _head(lines: list[str]) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _closing(headers: list[str]) -> list[str]:
    return [*(h for h in headers if not h.lower().startswith(OWN_HEADERS)), "Connection: close"]


def _reply(status: str, text: str) -> bytes:
    return (
        _head([f"HTTP/1.1 {status}", *_closing([f"Content-Length: {len(text)}"])]) + text.encode()
    )


async def _relay(client: Streams, server: Streams, is_last: bool = False) -> None:
    """Copy both ways until the server ends. `is_last` adds `Connection: close` to its reply."""
    upwards = asyncio.create_task(_copy(client[0], server[1]))
    try:
        while is_last:
            status, *headers = await _read_head(server[0])
            is_interim = status.partition(" ")[2].startswith("1")  # such as 100 Continue
            client[1].write(_head([status, *(headers if is_interim else _closing(headers))]))
            if not is_interim:
                break
        await _copy(server[0], client[1])
    finally:
        upwards.cancel()
        server[1].transport.abort()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(CHUNK):
            writer.write(chunk)
            await writer.drain()
    writer.close()
