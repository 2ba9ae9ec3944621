"""A project's workspace, recipe and prover, built from its row."""

import json
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from django.conf import settings

from agents.proof.prover import Prover
from agents.proof.verdict import SuiteRun
from agents.recipe import Recipe
from agents.sandbox import SandboxOptions
from agents.text import SECRET_NAME, Masker
from devorch.backlog.repository import token_for
from devorch.database import persistently
from devorch.masking import own_secrets, passed_secrets
from devorch.models import GreenSuite, Project
from gitops.files import break_if_stale, try_lock
from gitops.workspace import Workspace

Interrupt = Callable[[], None]
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
SLOT_GRACE_SECONDS = 1  # for a new holder to stamp its slot
ASSIGNMENT = re.compile(r"^\s*(?:export\s+)?(\w+)\s*[=:]\s*[\"']?(.*?)[\"']?\s*$", re.MULTILINE)


def workspace_of(project: Project, before_call: Interrupt, root: Path | None = None) -> Workspace:
    return Workspace(
        root or project.workspace_root,
        project.repo,
        before_call=before_call,
        token=token_for(project.repo) if project.github_repo else None,
        lock_patience=4 * settings.ENV.lease_seconds,
    )


def recipe_of(project: Project) -> Recipe:
    return Recipe(
        test=project.test,
        setup=project.setup,
        services=project.services,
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
        ),
    )


def masker_of(recipe: Recipe) -> Masker:
    """devorch's own secrets, and those that the project passes or copies into the sandbox."""
    copied = b"\n".join(recipe.copied_files().values()).decode(errors="replace")
    in_files = [value for name, value in ASSIGNMENT.findall(copied) if SECRET_NAME.search(name)]
    return Masker([*own_secrets(), *passed_secrets(recipe.sandbox.env), *in_files])


def prover_of(project: Project, workspace: Workspace, interrupt: Interrupt) -> Prover:
    recipe = recipe_of(project)
    cache = StoredGreens(project, masker_of(recipe))
    return Prover(workspace, recipe, cache, lambda: _suite_slot(recipe, interrupt), interrupt)


@dataclass
class StoredGreens:
    project: Project
    mask: Masker

    def get(self, key: str) -> SuiteRun | None:
        found = self.project.green_suites.filter(key=key).first()
        return SuiteRun(**json.loads(found.result)) if found else None

    def put(self, key: str, run: SuiteRun) -> None:
        result = json.dumps(self.mask.within(asdict(run) | {"output": ""}))
        row = GreenSuite(project=self.project, key=key, seconds=run.seconds, result=result)
        persistently(lambda: GreenSuite.objects.bulk_create([row], ignore_conflicts=True))


@contextmanager
def _suite_slot(recipe: Recipe, interrupt: Interrupt) -> Iterator[None]:
    """Shared by all workers on this machine."""
    # Containers on one machine have their own host names, but one boot id.
    machine = BOOT_ID.read_text().strip() if BOOT_ID.exists() else socket.gethostname()
    folder = settings.HOME / "suite-slots" / machine
    while True:
        for slot in (folder / str(number) for number in range(settings.ENV.parallel_suites)):
            with try_lock(slot) as held:
                if held:
                    # Its time stamp says when its holder must be done: two installs and a suite.
                    due = time.time() + 3 * recipe.seconds
                    slot.touch()
                    os.utime(slot, (due, due))
                    yield
                    return
            break_if_stale(slot, SLOT_GRACE_SECONDS)  # its holder froze
        interrupt()
        time.sleep(0.05)
