"""A script that connects a sandboxed engine to devorch. It may use only the standard library.

A copy sits next to the meter's socket and `launch.json`. Its first argument selects a role: `start`
forwards a loopback port to the socket and runs the program, `hook` is the program's hook, `tools`
is the MCP server, and `command` runs a command so that the end of the work can wait for it.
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
METER_URL = "http://meter.invalid"  # replaced by the forwarder's address once its port is known
HOOK_ROUTE, TOOLS_ROUTE = "/devorch/hook", "/devorch/tools"
REFUSED = 2  # the exit status with which a hook refuses a command
BETWEEN_COMMANDS = 1  # seconds to wait in case a script starts another command


def launch_value(name: str) -> str:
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
    import subprocess  # imported here to speed up the hook, which runs before each command

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=forward, args=(listener,), daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    launch = json.loads(Path(LAUNCH).read_text("utf-8").replace(METER_URL, url))
    for name, text in launch["files"].items():
        Path(name).write_text(text, "utf-8")
    env = os.environ | launch["env"]
    # The program runs git, a shell or Node.js outside the hook, so none may be the worktree's.
    env["COMMAND_PATH"] = env["PATH"]
    folders = env["PATH"].split(":")
    env["PATH"] = ":".join(each for each in folders if not Path(each).is_relative_to(worktree))
    for name in ("NO_PROXY", "no_proxy"):  # `sandbox.env` may have set a proxy
        env[name] = ",".join(filter(None, [env.get(name), "127.0.0.1"]))
    message = "\n\n".join([Path(MESSAGE).read_text("utf-8"), *take_cut_off_commands()]).encode()
    ran = subprocess.run(launch["argv"], cwd=worktree, env=env, input=message, check=False)
    return as_shell_status(ran.returncode)


def as_shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status


def command(folder: Path) -> int:
    """Run an agent's command, holding a lock file on which `await_commands` can wait."""
    import subprocess

    for name in (signal.SIGINT, signal.SIGTERM):  # the command gets these too, and handles them
        signal.signal(name, lambda *_: None)
    path = Path(launch_value("commands"), str(os.getpid()))
    path.parent.mkdir(exist_ok=True)
    env = os.environ | {"HOME": launch_value("home")}
    env["PATH"] = f"{env['COMMAND_PATH']}:{env['PATH']}"
    with path.open("w", encoding="utf-8") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        print(json.dumps(sys.argv[2][:200]), file=record, flush=True)
        status = as_shell_status(subprocess.call(["bash", "-c", sys.argv[2]], cwd=folder, env=env))
        print(status, file=record)
        path.unlink(missing_ok=True)
    return status


def take_cut_off_commands() -> list[str]:
    """Return a warning for each command that the program's exit cut off, and delete its record."""
    records = list(Path(launch_value("commands")).glob("*"))
    commands = [record.read_text("utf-8").strip() for record in records]
    for record in records:
        record.unlink()
    return [
        f"Your command {text} was cut off, and may have done half its work." for text in commands
    ]


def await_commands() -> str:
    """Wait for running commands, and return a warning for the agent if any of them failed."""
    failures = []
    while path := next(Path(launch_value("commands")).glob("*"), None):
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
    token = launch_value("token")
    head = f"POST {route} HTTP/1.0\r\nx-api-key: {token}\r\ncontent-length: {len(content)}\r\n\r\n"
    with connect() as meter:
        meter.sendall(head.encode() + content)
        return meter.makefile("rb").read().partition(b"\r\n\r\n")[2]


def hook() -> int:
    event = sys.stdin.buffer.read()
    if json.loads(event).get("hook_event_name") == "Stop":
        answer = {"decision": "block", "reason": warning} if (warning := await_commands()) else {}
    elif "error" in (answer := json.loads(post(HOOK_ROUTE, event))):
        print(answer["error"]["message"], file=sys.stderr)
        return REFUSED
    if answer:
        print(json.dumps(answer))
    return 0


def tool_answer(request: dict[str, Any]) -> dict[str, Any]:
    if (request.get("params") or {}).get("name") == "report_done" and (warning := await_commands()):
        return {"result": {"content": [{"type": "text", "text": warning}], "isError": True}}
    answer = json.loads(post(TOOLS_ROUTE, json.dumps(request).encode()))
    if "result" in answer:
        return {"result": answer["result"]}
    return {"error": {"code": -32601, "message": answer["error"]["message"]}}


def tools() -> int:
    for line in sys.stdin.buffer:
        if "id" in (request := json.loads(line)):  # one with no id is a notification
            answer = tool_answer(request)
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
    return 0


if __name__ == "__main__":
    here = Path.cwd()
    os.chdir(Path(__file__).parent)  # a socket's path may have only about 100 bytes
    roles = {"start": lambda: start(here), "command": lambda: command(here)}
    sys.exit((roles | {"hook": hook, "tools": tools})[sys.argv[1]]())
