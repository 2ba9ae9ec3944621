"""A strict, scripted stand-in for the three model APIs, which counts what each call would cost."""

import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile

from agents.models.templates import FILLER
from tests.support.http import StandIn
from tests.support.model_anthropic import MessagesPrompt
from tests.support.model_gateway import GatewayPrompt
from tests.support.model_openai import ChatPrompt, ResponsesPrompt
from tests.support.model_rules import Rejected, blocks_of
from tests.support.replies import Failure, give_up, say, sh
from tests.support.servers import ROUTER_KEY

SIGNED_ON_CHAT = ("gemini-3-pro", "anthropic/claude-sonnet-5.5")
FORMATS = {form.ROUTE: form for form in (MessagesPrompt, ChatPrompt, ResponsesPrompt)}
# Micro-dollars a token: input, cache read, cache write, one-hour write, output.
RATES = {
    "claude-sonnet-5-5": (2, 0.1, 2.5, 4, 10),
    "claude-sonnet-9": (2, 0.2, 2.5, 4, 10),  # newer than any table of prices
    "claude-opus-5-5": (4, 0.2, 5, 8, 20),
    "claude-haiku-4-5": (1, 0.1, 1.25, 2, 5),
    "dear-model": (2, 0.1, 2.5, 4, 40),
    "gpt-5.2": (1.75, 0.175, 0, 0, 14),
    "gpt-5.3-codex": (1.75, 0.175, 0, 0, 14),
    "gpt-5.5": (5, 0.5, 0, 0, 30),
    "gpt-6.2-sol": (2, 0.1, 0, 0, 10),
    "house-coder": (2, 0.5, 2.5, 4, 10),
    "local-model": (0, 0, 0, 0, 0),
    "gemini-3-pro": (2, 0.2, 0, 0, 12),
    "anthropic/claude-sonnet-5.5": (2, 0.1, 2.5, 4, 10),
    "us.anthropic.claude-sonnet-5-5": (2.2, 0.11, 2.75, 4.4, 11),
}
FAST_RATES = {"gpt-5.5": 2.5}  # times the standard rate. For the other models it is 2


@dataclass
class Request:
    task: str
    body: dict
    received: float
    messages: list
    """The conversation in the Messages API's form whatever the route, system prompt first."""
    headers: dict
    answered: float = 0
    usage: dict | None = None
    micros: float = 0

    @property
    def turn(self):
        """The number of model replies already in this conversation."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self):
        """All the text in the request's messages."""
        blocks = [b for m in self.messages for b in blocks_of(m["content"])]
        return "\n".join(str(block.get("text") or block.get("content", "")) for block in blocks)

    @property
    def cached_share(self):
        """The share of its prompt that was read from the cache."""
        usage = self.usage
        if "cache_read_input_tokens" not in usage:
            return usage["input_tokens_details"]["cached_tokens"] / usage["input_tokens"]
        new = usage["input_tokens"] + usage["cache_creation_input_tokens"]
        return usage["cache_read_input_tokens"] / (usage["cache_read_input_tokens"] + new)

    @property
    def results(self):
        """The tool results that are new in this request."""
        filler = [{"type": "text", "text": FILLER}]
        newest_first = (m for m in reversed(self.messages) if m["content"] != filler)
        new = list(takewhile(lambda message: message["role"] != "assistant", newest_first))
        blocks = [block for message in reversed(new) for block in blocks_of(message["content"])]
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
        self.default_tier = "default"  # OpenAI's, for a request that names none. None refuses one
        self.unlimited_reasoning = 0  # tokens in each of OpenAI's replies, beyond the output limit
        self.added_prompt = 0  # tokens that a gateway puts before each of OpenAI's prompts
        self.markup = None  # with one, each reply states its cost: this many times the usual one
        self.truncates_at = None  # the most tokens of an OpenAI prompt that it reads, and counts
        self.pages = {}  # the JSON, or the Failure, of further routes that take a GET

    def script(self, task, *replies):
        """Queue replies for a task: Turns, Failures, or functions from a request to either."""
        self.scripts[task] += replies

    def heard(self, task):
        """Return the requests that were made for this task."""
        return [request for request in self.requests if request.task == task]

    def results(self, task):
        return [result for request in self.heard(task) for result in request.results]

    def bill(self, task=None):
        """Return what the calls for this task, or all calls, cost in micro-dollars."""
        return sum(request.micros for request in self.requests if task in (None, request.task))

    def answer(self, http):
        received = time.perf_counter()
        path = http.path.partition("?")[0]
        route = path.removeprefix("/router")  # the same server as a gateway, with its own key
        usual = MessagesPrompt if "anthropic-version" in http.headers else ChatPrompt
        form = FORMATS.get(route, usual)

        def fail(failure):
            if failure.status == 200:
                events = b"".join(form.error_events(failure))
                return http.send(200, events, content_type="text/event-stream")
            return http.send(failure.status, form.error(failure), failure.headers)

        key = http.headers.get("x-api-key") or http.headers.get("authorization", "")
        if key.removeprefix("Bearer ") != (form.KEY if route == path else ROUTER_KEY):
            return fail(Failure(401, "authentication_error", "invalid API key"))
        if page := self.pages.get(route):
            return fail(page) if isinstance(page, Failure) else http.send(200, page)
        name = route.removeprefix("/v1/models/")
        if name in ("claude-haiku-4-5", "gpt-5.2"):  # other models' servers lack this route
            return http.send(200, {"id": name, "max_input_tokens": self.window})
        body = json.loads(http.content or "{}")
        if route not in FORMATS or body.get("model") not in RATES:
            return fail(Failure(404, "not_found_error", "Not found"))
        if form is ChatPrompt and body["model"] in SIGNED_ON_CHAT:
            form = GatewayPrompt
        try:
            prompt = form(body)
            prompt.validate()
        except (Rejected, LookupError) as error:
            self.rejections.append(repr(error))
            return fail(Failure(400, "invalid_request_error", str(error)))
        if "service_tier" in body and self.default_tier is None:
            return fail(Failure(400, "invalid_request_error", "Unknown parameter: service_tier"))
        if prompt.tokens > self.window:
            return fail(Failure(400, "invalid_request_error", "prompt is too long", form.TOO_LONG))

        request = Request(_task_of(turns := prompt.turns), body, received, turns, http.headers)
        reply = self._next_reply(request)
        if isinstance(reply, Failure):
            return fail(reply)
        whole = self._bill(request, prompt, reply)
        if reply.gate:
            reply.gate.wait(120)
        time.sleep(reply.seconds)
        if reply.cut == "dropped":
            http.close_connection = True
            return None
        if reply.pause:
            http.trickle(prompt.events(whole, reply.cut), reply.pause)
            request.answered = time.perf_counter()
            return None
        payload = b"".join(prompt.events(whole, reply.cut)) if body.get("stream") else whole
        request.answered = time.perf_counter()
        kind = "text/event-stream" if body.get("stream") else "application/json"
        return http.send(200, payload, content_type=kind)

    def _next_reply(self, request):
        with self.lock:
            self.requests.append(request)
            script = self.scripts[request.task]
            if isinstance(self.trouble, Failure):
                reply = self.trouble
            elif self.trouble:
                reply = sh("true").but(cut=self.trouble)
            elif not request.task and not script:
                reply = say("Yes.")  # to the probe that checks a hold
            else:
                reply = script.pop(0) if script else self.default
        return reply(request) if callable(reply) else reply

    def _bill(self, request, prompt, turn):
        with self.lock:
            whole, counts = prompt.reply(turn, self)
        rates = RATES[request.body["model"]]
        micros = sum(count * rate for count, rate in zip(counts, rates, strict=True))
        surcharge = 1.1 if self.region == "us" else 1
        if self.speed == "fast" or whole.get("service_tier") == "priority":
            surcharge *= FAST_RATES.get(request.body["model"], 2)
        request.usage, request.micros = whole["usage"], micros * surcharge * (self.markup or 1)
        if self.markup:
            whole["usage"]["cost"] = request.micros / 1_000_000
        return whole


def _task_of(turns):
    opening = takewhile(lambda turn: turn["role"] != "assistant", turns)
    task = re.search(r"# Task ([\w.-]+):", json.dumps([t for t in opening if t["role"] == "user"]))
    return task[1] if task else ""
