"""Runs inside the sandbox, beside an engine's program, with the standard library alone.

A copy lies next to the meter's socket and `launch.json`. As `start`, it forwards a port on the
loopback to that socket and runs the program. The program runs it as its `hook`, and as the MCP
server of devorch's `tools`.
"""

import json
import os
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

SOCKET, LAUNCH, MESSAGE = "meter", "launch.json", "message"
METER_URL = "http://meter.invalid"  # stands for the forwarder's address, until it has one
HOOK_ROUTE, TOOLS_ROUTE = "/devorch/hook", "/devorch/tools"
REFUSED = 2  # the exit status by which a hook stops a command


def connect() -> socket.socket:
    meter = socket.socket(socket.AF_UNIX)
    meter.connect(SOCKET)
    return meter


def pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(client: socket.socket) -> None:
    with client, suppress(OSError), connect() as meter:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upwards = threading.Thread(target=pump, args=(client, meter), daemon=True)
        upwards.start()
        pump(meter, client)
        upwards.join()


def forward(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()


def start(worktree: Path) -> int:
    import subprocess  # the hook runs before each command, and starts sooner without it

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=forward, args=(listener,), daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    launch = json.loads(Path(LAUNCH).read_text("utf-8").replace(METER_URL, url))
    # Written from in here, since the agent may have left a link in a file's place.
    for name, text in launch["files"].items():
        Path(name).write_text(text, "utf-8")
    env = os.environ | launch["env"]
    for name in ("NO_PROXY", "no_proxy"):  # `sandbox.env` may have passed a proxy on
        env[name] = ",".join(filter(None, [env.get(name), "127.0.0.1"]))
    with Path(MESSAGE).open("rb") as message:
        status = subprocess.call(launch["argv"], cwd=worktree, env=env, stdin=message)
    return status if status >= 0 else 128 - status


def post(route: str, content: bytes) -> bytes:
    token = json.loads(Path(LAUNCH).read_bytes())["token"]
    head = f"POST {route} HTTP/1.0\r\nx-api-key: {token}\r\ncontent-length: {len(content)}\r\n\r\n"
    with connect() as meter:
        meter.sendall(head.encode() + content)
        return meter.makefile("rb").read().partition(b"\r\n\r\n")[2]


def hook() -> int:
    answer = json.loads(post(HOOK_ROUTE, sys.stdin.buffer.read()))
    if "error" in answer:
        print(answer["error"]["message"], file=sys.stderr)
        return REFUSED
    if answer:
        print(json.dumps(answer))
    return 0


def tools() -> int:
    for line in sys.stdin.buffer:
        if "id" in (request := json.loads(line)):  # the rest are notifications
            answer = json.loads(post(TOOLS_ROUTE, line))
            if "result" not in answer:
                answer = {"error": {"code": -32601, "message": answer["error"]["message"]}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
    return 0


if __name__ == "__main__":
    here = Path.cwd()
    os.chdir(Path(__file__).parent)  # a socket's path may have only about 100 bytes
    sys.exit({"start": lambda: start(here), "hook": hook, "tools": tools}[sys.argv[1]]())
