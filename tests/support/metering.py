"""A run whose meter is served in this process, and a client that plays its engine."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import httpx2

from agents.meter.calls import Meter
from agents.meter.server import serving_meter
from devorch.adapters.model import model_of
from devorch.execution.claims import claim
from devorch.execution.engines.outside import meter_of
from devorch.execution.run_context import RunContext
from devorch.runtime.leases import Lease

SCHEMA = {"type": "object"}
ASK = {"role": "user", "content": "# Task a: Do it."}
MESSAGES, CHAT, RESPONSES = "/v1/messages", "/v1/chat/completions", "/v1/responses"
REQUESTS = {
    MESSAGES: {
        "model": "claude-sonnet-5-5",
        "max_tokens": 128_000,
        "messages": [ASK],
        "tools": [{"name": "terminal", "input_schema": SCHEMA}],
    },
    CHAT: {
        "model": "house-coder",
        "messages": [ASK],
        "tools": [{"type": "function", "function": {"name": "terminal", "parameters": SCHEMA}}],
    },
    RESPONSES: {
        "model": "gpt-5.2",
        "input": [ASK],
        "tools": [{"type": "function", "name": "terminal", "parameters": SCHEMA}],
    },
}
HOUSE = {"house-coder": {"api": "openai-chat", "input": 2, "output": 10, "cache_read": 0.5}}


@dataclass
class Engine:
    meter: Meter
    socket: Path
    client: httpx2.Client
    route: str

    def ask(self, **fields):
        return self.client.post(self.route, json=REQUESTS[self.route] | {"stream": True} | fields)


@contextmanager
def engine_of(shop, route=MESSAGES, budget=5, iterations=1000, models=HOUSE, **options):
    """Claim a run that the workers ignore, serve its meter, and yield a client of that meter."""
    shop.load("a", model=REQUESTS[route]["model"], models=models, limits={"task_budget": budget})
    shop.activate(impl="real")
    claim(shop.agent().pk)
    with Lease.acquire(shop.project.runs.all()) as lease, tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "meter")
        server = model_of(shop.project, lease.row.model).server
        meter = replace(meter_of(RunContext(lease), server), turns_left=iterations, **options)
        with serving_meter(meter, socket, {}):
            transport = httpx2.HTTPTransport(uds=str(socket))
            key = {"authorization": f"Bearer {meter.token}"}
            with httpx2.Client(
                transport=transport, base_url="http://meter", headers=key, timeout=60
            ) as client:
                yield Engine(meter, socket, client, route)
