"""What a real agent needs before any money is spent."""

import functools
import os
from collections.abc import Callable
from decimal import Decimal

from django.conf import settings

from agents.loop import Model
from agents.prices import Price, StatedModel, UnpricedModel
from agents.sandbox import bubblewrap
from devorch.errors import BadInput
from devorch.models import Project


def api_key() -> str:
    key = os.environ.get("ANTHROPIC_API_KEY", "").strip()
    if not key:
        raise BadInput(
            "ANTHROPIC_API_KEY is not set. Export it where devorch runs (a local server takes any "
            "value), or try devorch without a model: devorch run --impl noop"
        )
    if not (key.isascii() and key.isprintable()):
        raise BadInput("ANTHROPIC_API_KEY holds a character that no key has. Copy it again.")
    return key


@functools.cache  # an exception is not cached, so a mended sandbox is noticed
def check_sandbox() -> None:
    if settings.ENV.sandbox == "bubblewrap" and (problem := bubblewrap.problem()):
        raise BadInput(problem)


def stated_model(project: Project, model: str) -> StatedModel:
    stated = dict(project.stated_models.get(model, {}))
    window = stated.pop("context_window", None)
    return StatedModel(**{k: Decimal(str(v)) for k, v in stated.items()}, context_window=window)


def check_price(project: Project, model: str) -> None:
    try:
        Price(model, stated_model(project, model))
    except UnpricedModel as error:
        raise BadInput(str(error)) from None


def model_of(
    project: Project,
    name: str,
    long_cache: Callable[[], bool],
    interrupt: Callable[[], None],
    effort: str = "",
) -> Model:
    from agents.model import AnthropicModel  # the SDK takes a second to import, so only on need

    check_price(project, name)
    interrupt()
    return AnthropicModel(
        name, stated_model(project, name), api_key(), long_cache, interrupt, effort
    )


def check_test_command(project: Project) -> None:
    if not project.test:
        raise BadInput(
            f"{project} has no `test` command, and without one the real agent's work cannot be "
            "proven. Add one to devorch.yaml."
        )


def models_of(project: Project) -> list[str]:
    overrides = project.modules.filter(removed=False).values_list("model", flat=True)
    return sorted({model or project.model for model in overrides})


def effort_asked_of(project: Project, model: str) -> str:
    """By any module that uses this model."""
    own = project.modules.filter(removed=False).values_list("model", "effort")
    efforts = (effort or project.effort for name, effort in own if (name or project.model) == model)
    return max(efforts, default="")


def check_project(project: Project) -> None:
    check_test_command(project)
    for model in models_of(project):
        check_price(project, model)
    if reviewer := (project.review or {}).get("model"):
        check_price(project, reviewer)


def github_token() -> str:
    if token := settings.ENV.github_token.get_secret_value().strip():
        return token
    raise BadInput(
        "The project uses GitHub. Set DEVORCH_GITHUB_TOKEN, best to a bot account's token."
    )


def check_machine() -> None:
    api_key()
    check_sandbox()
