"""The meter of a run, for an engine that calls the model by itself."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from werkzeug import Request, Response

from agents.meter.calls import Meter, SettledCall
from agents.meter.server import Gate, Route, serving
from agents.meter.sizes import Sizes
from agents.models.client import WIRES
from agents.models.sdks import client_of
from agents.models.wire import Json, Wire
from devorch.execution import readiness
from devorch.execution.account import RunAccount
from devorch.execution.run_context import RunContext
from devorch.lifecycle import charges
from devorch.runtime.database import release_connection


@contextmanager
def metered(
    ctx: RunContext,
    socket: Path,
    *,
    iterations: int,
    on_request: Callable[[Wire, Json], Json] = lambda wire, body: body,
    on_reply: Callable[[SettledCall], None] = lambda call: None,
    routes: Mapping[str, Route] | None = None,
) -> Iterator[Meter]:
    """Serve the meter on a Unix socket, whose path may have about 100 bytes at most.

    Give the engine `meter.token` as its key. Once the engine has ended and this block is left,
    raise `meter.stop` if there is one, whatever the engine says.

    `iterations` counts the run's earlier turns too. `on_reply` sees one call at a time, before
    the engine sees the end of its reply. `routes` are further paths that take the same token, and
    may run side by side. Both run on the meter's threads, and what they raise becomes `stop`.
    """
    project, run = ctx.project, ctx.run
    readiness.check_price(project, run.model)
    endpoint = readiness.endpoint_of(project, run.model)
    key = readiness.api_key(endpoint)
    client_of(endpoint, key)  # so that the first call does not wait for the SDK's import
    meter = Meter(
        RunAccount(ctx, run.model),
        run.model,
        key,
        price_of=lambda model: readiness.price_of(project, model, endpoint),
        sizes=Sizes(project.workspace_root / "prompt-sizes" / f"{ctx.agent}.json"),
        turns_left=iterations - run.turns,
        on_reply=on_reply,
        on_request=on_request,
    )
    wires = [wire for wire in WIRES.values() if endpoint == wire.ENDPOINT]
    gate = Gate(meter, wires, routes or {})

    def answer(request: Request) -> Response:
        response = gate.answer(request)
        response.call_on_close(release_connection)
        return response

    with serving(answer, socket):
        try:
            yield meter
        finally:
            meter.finish()
    if run.reservations.exists():  # of a call that ended in neither a bill nor a model's failure
        with ctx.fenced():
            charges.forfeit(run)
