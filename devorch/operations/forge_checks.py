"""`doctor`'s checks of a forge: the token, the repository's merge settings, and the approvers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agents.text import bullets
from devorch.adapters.repository import forge_of, workspace_of
from devorch.errors import BadInput
from devorch.models import Project
from devorch.models.project import ForgeSettings
from devorch.operations.base_checkout import scratch_folder
from devorch.operations.model_checks import Caution

if TYPE_CHECKING:
    from gitops.providers.forge import Forge


def of(forge: ForgeSettings) -> Iterator[tuple[str, Callable[[Project], str]]]:
    """Yield the checks that follow that of the token, each with its subject."""
    yield "merging", check_merging
    if forge.label or forge.approvers:
        yield "people", check_people


@contextmanager
def _opened(project: Project) -> Iterator["Forge"]:
    with scratch_folder() as root:
        yield forge_of(project, workspace_of(project, lambda: None, root))


def check_token(project: Project) -> str:
    with _opened(project) as forge:
        forge.check_access()
        lacks = list(forge.missing_permissions(with_issues=bool(project.forge_label)))
    if lacks:
        problem = BadInput if any(lack.is_essential for lack in lacks) else Caution
        raise problem(f"The token lacks:\n{bullets(lack.text for lack in lacks)}")
    return f"the token can write to {project.forge_repo}, and has every permission that is used"


def check_merging(project: Project) -> str:
    method, base = project.forge_merge_method, project.base
    with _opened(project) as forge:
        found = {branch: forge.merge_settings(branch) for branch in (base, project.default_branch)}
    for branch, allowed in ((branch, each.methods) for branch, each in found.items()):
        if allowed is not None and method not in allowed:
            others = (
                f"Set `merge_method` to {' or '.join(sorted(allowed))}, or allow"
                if allowed
                else "Allow"
            )
            raise BadInput(f"{branch} allows no `{method}`. {others} it on {forge.name}.")
    methods, is_integration = found[base].methods, base != project.default_branch
    notes = []
    if methods is None:
        notes.append(f"The token cannot see whether `{method}` is allowed.")
    elif is_integration and "merge" not in methods:
        notes.append(
            f"Allow merge commits on {base}: a task that brings {project.default_branch} into it "
            "needs one."
        )
    if found[base].deletes_branches and is_integration:
        notes.append(
            f"{forge.name} deletes a merged PR's branch automatically, and so {base} with each "
            "promotion. devorch puts it back at its next poll. Protect it from deletion instead."
        )
    if notes:
        raise Caution("\n".join(notes))
    deletion = "on, which does no harm" if found[base].deletes_branches else "off"
    return f"`{method}` is allowed, and automatic deletion of branches is {deletion}"


def check_people(project: Project) -> str:
    notes = []
    with _opened(project) as forge:
        for login in project.forge_approvers:
            if login == forge.account.lower():
                notes.append(
                    f"{login} is the token's own account, so its reviews count for nothing."
                )
            elif not forge.can_write(login):
                notes.append(
                    f"{login} has no write access that the token can see, and so cannot approve."
                )
        if teams := forge.other_editors:
            notes.append(
                f"The teams {', '.join(teams)} may edit issues, and have no write access. So no "
                "edited text reaches an agent, and an issue is imported only if it was opened with "
                "its label and is untouched since."
            )
        own = forge.account and f", but not those of the token's own account, {forge.account}"
    if notes:
        raise Caution("\n".join(notes))
    approvers = ", ".join(project.forge_approvers) or "nobody"
    return f"writers' comments count{own}. A review by {approvers} merges"
