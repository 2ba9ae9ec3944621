"""A strict, scripted stand-in for the Messages API, which keeps its own bill."""

import json
import re
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass

from tests.support.http import StandIn
from tests.support.model_rules import Prompt, Rejected, blocks_of
from tests.support.replies import Failure, give_up, say, sh
from tests.support.servers import API_KEY

# Micro-dollars a token: input, cache read, cache write, one-hour write, output.
RATES = {
    "claude-sonnet-5-5": (2, 0.1, 2.5, 4, 10),
    "claude-sonnet-9": (2, 0.2, 2.5, 4, 10),  # newer than any table of prices
    "claude-haiku-4-5": (1, 0.1, 1.25, 2, 5),
    "dear-model": (2, 0.1, 2.5, 4, 40),
    "local-model": (0, 0, 0, 0, 0),
}


@dataclass
class Request:
    task: str
    body: dict
    received: float
    answered: float = 0
    usage: dict | None = None
    micros: float = 0

    @property
    def turn(self):
        """How many replies this conversation already has."""
        return sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def text(self):
        """Everything that the model was told."""
        blocks = [b for m in self.body["messages"] for b in blocks_of(m["content"])]
        blocks = blocks_of(self.body.get("system", [])) + blocks
        return "\n".join(str(block.get("text") or block.get("content", "")) for block in blocks)

    @property
    def results(self):
        """The tool results that are new in this request."""
        blocks = blocks_of(self.body["messages"][-1]["content"])
        return [block["content"] for block in blocks if block["type"] == "tool_result"]


class ModelServer(StandIn):
    def __init__(self, port=0):
        super().__init__(port)
        self.thinks = True
        self.reset()

    def reset(self):
        self.scripts = defaultdict(list)
        self.default = lambda request: give_up("The script has run out.")
        self.requests, self.rejections, self.cache = [], [], {}
        self.window = 1_000_000
        self.trouble = None  # a Failure, or a Turn's `cut`, for every request whatever its script
        self.region, self.speed = "global", "standard"  # as the account or a gateway sets them

    def script(self, task, *replies):
        """Each is a Turn, a Failure, or a function from the request to one."""
        self.scripts[task] += replies

    def heard(self, task):
        return [request for request in self.requests if request.task == task]

    def results(self, task):
        return [result for request in self.heard(task) for result in request.results]

    def bill(self, task=None):
        return sum(request.micros for request in self.requests if task in (None, request.task))

    def answer(self, http):
        received = time.perf_counter()
        key = http.headers.get("x-api-key") or http.headers.get("authorization", "")
        if key.removeprefix("Bearer ") != API_KEY:
            return _fail(http, Failure(401, "authentication_error", "invalid x-api-key"))
        route = http.path.partition("?")[0]
        if route == "/v1/models/claude-haiku-4-5":  # the others act as a server without this route
            return http.send(200, {"id": "claude-haiku-4-5", "max_input_tokens": self.window})
        body = json.loads(http.content or "{}")
        if route != "/v1/messages" or body.get("model") not in RATES:
            return _fail(http, Failure(404, "not_found_error", "Not found"))
        try:
            prompt = Prompt(body)
            prompt.validate()
        except (Rejected, LookupError) as error:
            self.rejections.append(repr(error))
            return _fail(http, Failure(400, "invalid_request_error", str(error)))
        if prompt.tokens > self.window:
            return _fail(http, Failure(400, "invalid_request_error", "prompt is too long"))

        task = re.search(r"# Task ([\w.-]+):", json.dumps(body["messages"][0]))
        request = Request(task[1] if task else "", body, received)
        with self.lock:
            self.requests.append(request)
            script = self.scripts[request.task]
            if isinstance(self.trouble, Failure):
                reply = self.trouble
            elif self.trouble:
                reply = sh("true").but(cut=self.trouble)
            elif not request.task:
                reply = say("Yes.")  # to the tiny call that tries a hold
            else:
                reply = script.pop(0) if script else self.default
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Failure):
            return _fail(http, reply)
        message = self._bill(request, prompt, reply)
        if reply.gate:
            reply.gate.wait(120)
        time.sleep(reply.seconds)
        if reply.cut == "dropped":
            http.close_connection = True
            return None
        payload = b"".join(_events(message, reply.cut)) if body.get("stream") else message
        request.answered = time.perf_counter()
        kind = "text/event-stream" if body.get("stream") else "application/json"
        return http.send(200, payload, content_type=kind)

    def _bill(self, request, prompt, turn):
        content = [
            {"type": "thinking", "thinking": "Hm.", "signature": prompt.hashes[-1]}
        ] * self.thinks
        content += [{"type": "text", "text": turn.text}] if turn.text else []
        content += [
            {
                "type": "tool_use",
                "id": f"toolu_{uuid.uuid4().hex[:24]}",
                "name": name,
                "input": args,
            }
            for name, args in turn.calls
        ]
        wanted = turn.output_tokens or len(json.dumps(content)) // 4
        output = min(wanted, request.body["max_tokens"])
        stop = turn.stop or ("tool_use" if turn.calls else "end_turn")
        with self.lock:
            request.usage = usage = prompt.usage(self.cache) | {"output_tokens": output}
        usage |= {"inference_geo": self.region, "speed": self.speed, "service_tier": "standard"}
        counts = [usage["input_tokens"], usage["cache_read_input_tokens"]]
        counts += [*usage["cache_creation"].values(), output]
        rates = RATES[request.body["model"]]
        request.micros = sum(count * rate for count, rate in zip(counts, rates, strict=True))
        request.micros *= (1.1 if self.region == "us" else 1) * (2 if self.speed == "fast" else 1)
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": request.body["model"],
            "content": content,
            "stop_reason": "max_tokens" if output < wanted else stop,
            "stop_sequence": None,
            "usage": usage,
        }


def _error(failure):
    details = {"details": {"error_code": failure.code}} if failure.code else {}
    return {"type": "error", "error": {"type": failure.type, "message": failure.message, **details}}


def _fail(http, failure):
    http.send(failure.status, _error(failure), failure.headers)


def _event(kind, **data):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()


def _events(message, cut):
    usage = message["usage"]
    start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield _event("message_start", message=message | start)
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            whole = json.dumps(block["input"])
            sent = whole[: len(whole) * 3 // 4] if cut else whole
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": sent}]
        else:
            names = [name for name in block if name != "type"]
            empty = dict.fromkeys(names, "")
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in names]
        yield _event("content_block_start", index=index, content_block=block | empty)
        yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
        if cut and block["type"] == "tool_use":
            if cut == "overload":
                yield _event("error", error={"type": "overloaded_error", "message": "Overloaded"})
            return
        yield _event("content_block_stop", index=index)
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield _event("message_delta", delta=delta, usage={"output_tokens": usage["output_tokens"]})
    yield _event("message_stop")
