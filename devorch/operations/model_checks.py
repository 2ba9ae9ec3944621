"""`doctor`'s checks of a project's models. They call only those that are free."""

from collections.abc import Iterable

from agents.engines.programs import smallest_window
from agents.failures import ModelFailure
from agents.text import counted
from agents.unfit import DROPS_TOOLS, WINDOW_REMEDY
from devorch.adapters.model import api_key, endpoint_of, is_free, model_of, stated_model
from devorch.errors import BadInput
from devorch.execution.readiness import check_key_stays_out
from devorch.models import Project


class Caution(Exception):
    """Raised by a check that passes with a warning."""


def check_keys(project: Project, models: list[str]) -> str:
    from agents.models.client import accepts_key  # slow to import

    unchecked = []
    first_of_each = {endpoint_of(project, model): model for model in reversed(models)}
    keys = {endpoint: api_key(endpoint) for endpoint in sorted(first_of_each)}
    for endpoint, key in keys.items():
        check_key_stays_out(project, model := first_of_each[endpoint])
        # A free model's key is tried with a real call, in `check_model`.
        if not (is_free(project, model) or accepts_key(endpoint, key, model)):
            unchecked.append(f"{endpoint.key_variable} is set")
    if unchecked:
        problem = "but the server has no route by which to check it for free."
        raise Caution(f"{' and '.join(unchecked)}, {problem}")
    are_all_free = all(is_free(project, model) for model in first_of_each.values())
    return "set" if are_all_free else "accepted"


def check_model(project: Project, name: str, engines: Iterable[str], effort: str = "") -> str:
    """Check a model's server, and that its window suits each engine that uses it."""
    from agents.models.round_trip import make_round_trip  # slow to import

    stated = stated_model(project, name)
    try:
        model = model_of(project, name, effort=effort)
        if not model.server.report.takes_tools:
            raise BadInput(f"{name}: {DROPS_TOOLS}")
        if stated.is_free:
            make_round_trip(model)
            model = model_of(project, name)  # some servers know the window only after a call
    except ModelFailure as failure:
        raise BadInput(f"{name}: {failure}") from None
    server = model.server
    for engine in engines:
        if server.window < (needed := smallest_window(engine)):
            problem = f"its window is {server.window:,} tokens, and the engine {engine} needs"
            raise BadInput(f"{name}: {problem} at least {needed:,}. {WINDOW_REMEDY}")
    facts = ["calls tools"] * stated.is_free
    facts += [f"has a window of {server.window:,} tokens"] * server.knows_window
    facts += [f"takes {counted(server.parallel, 'call')} at a time"] if server.parallel else []
    found = f"{name} {', '.join(facts)}" if facts else f"{name} was not called, as it is paid"
    if not server.knows_window:
        raise Caution(
            f"{found}. Its server does not say its window, so devorch assumes {server.window:,} "
            "tokens. State the real one as `context_window` under `models`."
        )
    if (stated.context_window or 0) > server.window:
        raise Caution(f"{found}. That is the server's, and less than the stated `context_window`.")
    return found
