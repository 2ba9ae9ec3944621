"""A checkout like the one in which suites run, for a person to try the project's base in."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from django.conf import settings

from agents.proof.checkout import ProofCheckout, free_checkout
from devorch.adapters.recipe import recipe_of
from devorch.adapters.repository import workspace_of
from devorch.backlog.identity import reserve_workspace
from devorch.models import Project
from gitops import lfs
from gitops.files import remove_tree


@contextmanager
def base_checkout(
    project: Project,
    interrupt: Callable[[], None] = lambda: None,
    on_output: Callable[[bytes], None] = lambda _: None,
) -> Iterator[tuple[ProofCheckout, str]]:
    """Yield a proof checkout and the base's tip. The project need not be in the database."""
    is_ours = reserve_workspace(project.slug, project.repo)
    with nullcontext(project.workspace_root) if is_ours else scratch_folder() as root:
        workspace = workspace_of(project, lambda: None, root)
        base = workspace.fetch(project.base, workspace.remote.branches().tip(project.base))
        lfs.fetch(workspace, base)
        with free_checkout(workspace, recipe_of(project), interrupt, on_output) as checkout:
            yield checkout, base


@contextmanager
def scratch_folder() -> Iterator[Path]:
    root = Path(tempfile.mkdtemp(prefix="scratch-", dir=settings.HOME))
    try:
        yield root
    finally:
        remove_tree(root)
