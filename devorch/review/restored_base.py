"""Putting back an integration branch that a forge deleted along with the merge of its promotion."""

from devorch import holds
from devorch.adapters.repository import forge_of
from devorch.lifecycle.events import emit_on
from devorch.models import Project, PullRequest, TimelineEntry
from devorch.review.outside_changes import refresh
from devorch.runtime.locks import project_lock
from gitops.history import is_in_history
from gitops.workspace import Workspace

RESTORED = "project.base_restored"  # a kind of event


def restore_base(project: Project, workspace: Workspace) -> None:
    """Push the base again as it was promoted, once, and only if that has all that was merged."""
    promotion = project.forge and PullRequest.last_promotion_on_forge(project.slug, project.base)
    if not promotion or promotion.timeline.filter(event__kind=RESTORED).exists():
        return
    if project.base in workspace.remote.branches().heads:
        return
    refresh(promotion)  # it may have been merged since the last poll
    merges = TimelineEntry.objects.filter(
        pull__project=project, pull__target=project.base, event__kind="pr.merged"
    )
    head, latest = promotion.head_sha, merges.values_list("pull__merge_sha", flat=True).last()
    if promotion.state != PullRequest.State.MERGED:
        return
    if latest and not is_in_history(workspace, head, latest):
        return
    workspace.remote.push(head, project.base, expected="")
    _retarget(project, workspace, promotion.target)
    with project_lock(project):
        sentence = f"{project.forge} deleted {project.base} with {promotion}. devorch put it back."
        emit_on(promotion, RESTORED, sentence)
        holds.try_again_now(project)


def _retarget(project: Project, workspace: Workspace, moved_to: str) -> None:
    """Point our PRs at the base again. The forge has given them the promotion's target."""
    forge = forge_of(project, workspace)
    moved = [number for number, pull in forge.open_pulls().items() if pull.target == moved_to]
    ours = project.pulls.filter(provider_number__in=moved, state=PullRequest.State.OPEN)
    for pull in ours.filter(target=project.base):
        assert pull.provider_number
        forge.retarget(pull.provider_number, pull.target)
