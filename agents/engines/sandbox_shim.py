"""Runs inside the sandbox, beside an engine's program, with the standard library alone.

A copy lies next to the meter's socket and `launch.json`. As `start`, it forwards a port on the
loopback to that socket and runs the program. The program runs it as its `hook`, and as the MCP
server of devorch's `tools`. A program that may go on while a `command` runs starts each through it.
"""

import fcntl
import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

SOCKET, LAUNCH, MESSAGE = "meter", "launch.json", "message"
METER_URL = "http://meter.invalid"  # stands for the forwarder's address, until it has one
HOOK_ROUTE, TOOLS_ROUTE = "/devorch/hook", "/devorch/tools"
REFUSED = 2  # the exit status by which a hook stops a command
BETWEEN_COMMANDS = 1  # seconds in which a script starts its next command


def launched(name: str) -> str:
    return str(json.loads(Path(LAUNCH).read_bytes())[name])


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
    message = "\n\n".join([Path(MESSAGE).read_text("utf-8"), *take_cut_off_commands()]).encode()
    ran = subprocess.run(launch["argv"], cwd=worktree, env=env, input=message, check=False)
    return as_shell_status(ran.returncode)


def as_shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status


def command(folder: Path) -> int:
    """Run a command. Meanwhile it has a record, which is locked, and ends with its exit status."""
    import subprocess

    for name in (signal.SIGINT, signal.SIGTERM):  # the command gets them too, and decides
        signal.signal(name, lambda *_: None)
    path = Path(launched("commands"), str(os.getpid()))
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        print(json.dumps(sys.argv[2][:200]), file=record, flush=True)
        status = as_shell_status(subprocess.call(["bash", "-c", sys.argv[2]], cwd=folder))
        print(status, file=record)
        path.unlink(missing_ok=True)
    return status


def take_cut_off_commands() -> list[str]:
    """Returns a sentence for each command that was running when the program last ended."""
    records = list(Path(launched("commands")).glob("*"))
    commands = [record.read_text("utf-8").strip() for record in records]
    for record in records:
        record.unlink()
    return [
        f"Your command {text} was cut off, and may have done half its work." for text in commands
    ]


def await_commands() -> str:
    """Wait for the commands that still run. Returns what the agent must hear before it finishes."""
    failures = []
    while path := next(Path(launched("commands")).glob("*"), None):
        with suppress(FileNotFoundError), path.open(encoding="utf-8") as record:
            fcntl.flock(record, fcntl.LOCK_SH)
            text, _, status = record.read().strip().partition("\n")
            path.unlink(missing_ok=True)
            if status != "0":
                end = f"ended with exit status {status}" if status else "been killed"
                failures.append(f"Your command {text} was still running, and has now {end}.")
        time.sleep(BETWEEN_COMMANDS)
    advice = "Check what was left undone, and then finish again."
    return " ".join([*failures, advice]) if failures else ""


def post(route: str, content: bytes) -> bytes:
    token = launched("token")
    head = f"POST {route} HTTP/1.0\r\nx-api-key: {token}\r\ncontent-length: {len(content)}\r\n\r\n"
    with connect() as meter:
        meter.sendall(head.encode() + content)
        return meter.makefile("rb").read().partition(b"\r\n\r\n")[2]


def hook() -> int:
    event = sys.stdin.buffer.read()
    if json.loads(event).get("hook_event_name") == "Stop":
        answer = {"decision": "block", "reason": news} if (news := await_commands()) else {}
    elif "error" in (answer := json.loads(post(HOOK_ROUTE, event))):
        print(answer["error"]["message"], file=sys.stderr)
        return REFUSED
    if answer:
        print(json.dumps(answer))
    return 0


def tool_answer(request: dict[str, Any]) -> dict[str, Any]:
    if (request.get("params") or {}).get("name") == "report_done" and (news := await_commands()):
        return {"result": {"content": [{"type": "text", "text": news}], "isError": True}}
    answer = json.loads(post(TOOLS_ROUTE, json.dumps(request).encode()))
    if "result" in answer:
        return {"result": answer["result"]}
    return {"error": {"code": -32601, "message": answer["error"]["message"]}}


def tools() -> int:
    for line in sys.stdin.buffer:
        if "id" in (request := json.loads(line)):  # the rest are notifications
            answer = tool_answer(request)
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
    return 0


if __name__ == "__main__":
    here = Path.cwd()
    os.chdir(Path(__file__).parent)  # a socket's path may have only about 100 bytes
    roles = {"start": lambda: start(here), "command": lambda: command(here)}
    sys.exit((roles | {"hook": hook, "tools": tools})[sys.argv[1]]())
