"""The demo's model: a server on loopback that gives fixed replies in the Messages format."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cheroot.wsgi import Server
from werkzeug import Request, Response

ToolCalls = Sequence[tuple[str, Mapping[str, object]]]
Script = Mapping[str, Sequence[ToolCalls]]  # the turns for each task, by its key
GIVE_UP = [("report_blocked", {"reason": "The script has run out.", "diagnosis": ""})]


@contextmanager
def scripted_model(script: Script, refusals: list[str]) -> Iterator[str]:
    """Serve the script and yield the URL. Each failed tool call's result goes to `refusals`."""

    @Request.application
    def application(request: Request) -> Response:
        if request.method != "POST":
            return Response(status=404)
        body = json.loads(request.data)
        messages = body["messages"]
        refusals.extend(b["content"] for b in messages[-1]["content"] if b.get("is_error"))
        opening, turn = json.dumps(messages[0]), len(messages) // 2
        turns = next((script[key] for key in script if f"# Task {key}:" in opening), [])
        events = _events(body["model"], turn, turns[turn] if turn < len(turns) else GIVE_UP)
        lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return Response(lines, content_type="text/event-stream")

    server = Server(("127.0.0.1", 0), application)
    server.prepare()
    threading.Thread(target=server.serve, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.bind_addr[1]}"
    finally:
        server.stop()


def _events(model: str, turn: int, calls: ToolCalls) -> Iterator[dict[str, Any]]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"type": "message", "usage": usage}}
    for index, (name, arguments) in enumerate(calls):
        block = {"type": "tool_use", "id": f"call_{turn}_{index}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}
    yield {"type": "message_stop"}
