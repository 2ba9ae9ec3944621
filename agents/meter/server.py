"""The meter's HTTP server, which listens on a Unix socket."""

import hmac
import json
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from itertools import chain
from pathlib import Path

from cheroot import wsgi
from pydantic_core import from_json
from werkzeug import Request, Response

from agents.meter.calls import Closed, Meter
from agents.models.client import WIRES
from agents.models.wire import Json, NotAllowed

Route = Callable[[Json], Json]
"""A handler for a POST of a JSON object. Any exception from it closes the meter."""

THREADS = 12  # further requests are queued
LARGEST_REQUEST = 32 * 2**20  # bytes; the APIs have the same limit


@contextmanager
def serving_meter(meter: Meter, socket: Path, routes: Mapping[str, Route]) -> Iterator[None]:
    """Serve the meter, and further `routes`, on a Unix socket whose path has at most 100 bytes.

    The engine gets `meter.token` as its key. After this block, the caller must raise `meter.stop`
    if there is one, whatever the engine says.
    """
    _ = meter.server.client  # import the SDK now, so the first call does not wait
    with serving(_Application(meter, routes).answer, socket):
        try:
            yield
        finally:
            meter.finish()
    meter.account.forfeit()


class _Application:
    """The WSGI application. It serves only known routes, and only with the run's token."""

    def __init__(self, meter: Meter, routes: Mapping[str, Route]) -> None:
        self._meter, self._routes = meter, routes
        self._wires = {
            wire.ROUTE: wire for wire in WIRES.values() if meter.server.endpoint.sdk == wire.SDK
        }

    def answer(self, request: Request) -> Response:
        response = self._answer(request)
        response.call_on_close(self._meter.account.release_thread)
        return response

    def _answer(self, request: Request) -> Response:
        offered = request.headers.get("x-api-key") or request.headers.get("authorization", "")
        token = offered.removeprefix("Bearer ")
        content = request.get_data()  # a client that is still writing would miss a refusal
        if not hmac.compare_digest(token.encode(), self._meter.token.encode()):
            return _error(401, "authentication_error", "This is not the run's token.")
        if request.method != "POST" or request.path not in {*self._wires, *self._routes}:
            return _error(404, "not_found_error", "devorch passes on only calls to the model.")
        try:
            return self._dispatch(request, _parse(content))
        except NotAllowed as error:
            return _error(400, "invalid_request_error", f"devorch refused this call. {error}")
        except Exception as stop:
            if not isinstance(stop, Closed):
                self._meter.close(stop)
            # No engine retries this status.
            return _error(402, "billing_error", "devorch has stopped this run's calls.")

    def _dispatch(self, request: Request, body: Json) -> Response:
        if route := self._routes.get(request.path):
            reply = self._meter.call_route(route, body)
            return Response(json.dumps(reply), content_type="application/json")
        headers = {name.lower(): value for name, value in request.headers}
        answer = self._meter.call(self._wires[request.path], body, headers)
        chunks = chain([answer.first], answer.rest)
        response = Response(chunks, answer.status, content_type=answer.content_type)
        response.call_on_close(lambda: deque(answer.rest, maxlen=0))
        return response


def _parse(content: bytes) -> Json:
    try:
        body = from_json(content, allow_inf_nan=False)
    except ValueError as error:
        raise NotAllowed(f"Its body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise NotAllowed("Its body is not a JSON object.")
    return body


def _error(status: int, kind: str, message: str) -> Response:
    """Return an error response that the clients of all three wire formats can parse."""
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return Response(json.dumps(body), status, content_type="application/json")


@contextmanager
def serving(answer: Callable[[Request], Response], socket: Path) -> Iterator[None]:
    context = copy_context()  # so that its threads mask and log as the caller's does
    application = Request.application(lambda request: context.copy().run(answer, request))
    server = wsgi.Server(str(socket), application, numthreads=THREADS, request_queue_size=128)
    server.max_request_body_size, server.max_request_header_size = LARGEST_REQUEST, 2**16
    server.keep_alive_conn_limit = 0  # closing an idle connection would race with a new request
    listening: Future[None] = Future()

    def serve() -> None:
        try:
            server.prepare()  # called in this thread, so that its workers are daemons too
        except Exception as error:
            listening.set_exception(error)
        else:
            listening.set_result(None)
            server.serve()

    threading.Thread(target=serve, name="meter", daemon=True).start()
    listening.result()
    try:
        yield
    finally:
        socket.unlink(missing_ok=True)
        # Stop in the background: `stop` joins every thread, and one may be stuck on a silent model.
        threading.Thread(target=server.stop, name="meter-stop", daemon=True).start()
