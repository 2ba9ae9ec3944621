"""A project's recipe, and the secrets that it brings into the sandbox."""

import re
from pathlib import Path

from django.conf import settings

from agents.recipe import Recipe
from agents.sandbox import Limits, SandboxOptions
from agents.text import SECRET_NAME, Masker
from devorch.models import Project
from devorch.runtime.masking import own_secrets, passed_secrets

ASSIGNMENT = re.compile(
    r"""\s*(?:export\s+)?(?P<name>\w+)\s*[=:]\s*
    (?P<quote>["']?)(?P<value>.*?)(?P=quote)(?:\s+\#.*|\s*)""",
    re.VERBOSE,
)


def recipe_of(project: Project) -> Recipe:
    return Recipe(
        test=project.test,
        setup=project.setup,
        services=project.services,
        checks=tuple(sorted(project.checks.items())),
        format=project.format,
        known_failures=tuple(project.known_failures),
        require_test=project.require_test,
        setup_inputs=tuple(project.setup_inputs),
        copy=tuple(project.copy),
        copy_from=Path(project.checkout or project.source_dir),
        seconds=project.test_seconds,
        sandbox=SandboxOptions(
            enabled=settings.ENV.sandbox != "none",
            network=project.sandbox_network,
            read=tuple(project.sandbox_read),
            env=tuple(project.sandbox_env),
            hidden=(settings.HOME,),
            checkout=Path(project.checkout) if project.checkout else None,
            # Half of the floor for claims, so that a task that starts has room to work.
            limits=Limits(project.memory_mb, project.processes, settings.ENV.min_free_mb // 2),
        ),
    )


def masker_of(recipe: Recipe) -> Masker:
    """devorch's own secrets, and those that the project passes or copies into the sandbox."""
    in_files = [secret for file in recipe.copied_files().values() for secret in secrets_in(file)]
    return Masker([*own_secrets(), *passed_secrets(recipe.sandbox.env), *in_files])


def secrets_in(file: bytes) -> list[str]:
    lines = file.decode("utf-8-sig", errors="replace").splitlines()
    assignments = filter(None, map(ASSIGNMENT.fullmatch, lines))
    return [found["value"] for found in assignments if SECRET_NAME.search(found["name"])]
