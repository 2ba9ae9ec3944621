"""Builds a project's recipe, and finds the commits whose install may reach any host."""

from functools import partial
from pathlib import Path

from django.conf import settings
from django.db.models import Exists, OuterRef

from agents.recipe import Recipe
from agents.sandbox import Limits, SandboxOptions
from devorch.models import Action, Project, PullRequest, Run, TimelineEntry
from devorch.runtime.own_services import is_own_service
from gitops.workspace import BOTS, DEVORCH, Workspace


def recipe_of(project: Project) -> Recipe:
    return Recipe(
        test=project.test,
        setup=project.setup,
        services=project.services,
        checks=tuple(sorted(project.checks.items())),
        format=project.format,
        known_failures=tuple(project.known_failures),
        require_test=project.require_test,
        mutants=project.mutants,
        setup_inputs=tuple(project.setup_inputs),
        copy=tuple(project.copy),
        copy_from=Path(project.checkout or project.source_dir or project.files_to_copy),
        seconds=project.test_seconds,
        accepted=partial(accepted_commits, project),
        is_own_service=is_own_service,
        sandbox=SandboxOptions(
            enabled=settings.ENV.sandbox != "none",
            network=project.sandbox_network,
            hosts=tuple(project.sandbox_hosts),
            read=tuple(project.sandbox_read),
            env=tuple(project.sandbox_env),
            hidden=(settings.HOME,),
            checkout=Path(project.checkout) if project.checkout else None,
            # Commands need half the free space that claims do, so a new task has room to work.
            limits=Limits(project.memory_mb, project.processes, settings.ENV.min_free_mb // 2),
        ),
    )


def accepted_commits(project: Project, workspace: Workspace, commit: str) -> list[str]:
    """Return the newest accepted commit in `commit`'s history, and the default branch's tip.

    The tip is left out if that commit contains it. A commit is accepted if it is on the
    default branch, or if it is on the base and every agent's commit in it is on the default branch
    or was approved by a person. A protected base is not enough: it may have earlier auto-merges.
    """
    branches = workspace.remote.branches()
    source = branches.default_after(project.default_branch)
    default = workspace.fetch(source, branches.tip(source))
    newest = commit
    if not workspace.contains(default, commit):
        base = workspace.fetch(project.base, branches.tip(project.base))
        doubtful = _doubtful(project, workspace, commit, default, base)
        latest = workspace.git("rev-list", "--date-order", f"-{len(doubtful) + 1}", commit)
        newest = next((each for each in latest.text.split() if each not in doubtful), default)
    return [newest] if workspace.contains(newest, default) else [newest, default]


def _doubtful(
    project: Project, workspace: Workspace, commit: str, default: str, base: str
) -> set[str]:
    """Return those of `commit` and its ancestors that contain code that no person has accepted."""
    automatic = Action.objects.filter(
        pull=OuterRef("pk"), status=Action.Status.EXECUTED, decided_by=None
    )
    # By name, since `doctor` asks with a project that is not stored.
    merged = PullRequest.objects.filter(project__slug=project.slug, state=PullRequest.State.MERGED)
    approved = merged.exclude(Exists(automatic))
    runs = Run.objects.filter(task__pulls__in=approved)
    by_people = {*runs.values_list("commit", flat=True), *TimelineEntry.carried_heads(approved)}
    # A forge is the author of its own squashes, so find auto-approved merges by their PRs.
    by_rule = merged.filter(Exists(automatic)).exclude(task=None)
    unapproved = set(by_rule.values_list("merge_sha", flat=True))
    promoted = approved.filter(task=None, is_catch_up=False).values_list("head_sha", flat=True)
    seen = [f"^{head}" for head in (default, *filter(workspace.has_commit, promoted))]

    doubtful = set(workspace.git("rev-list", commit, f"^{base}", *seen).text.split())
    oldest_first = ("--topo-order", "--reverse", "--format=%H %P|%ae", "--no-commit-header")
    for row in workspace.git("rev-list", *oldest_first, commit, *seen).text.splitlines():
        ids, _, author = row.partition("|")
        own, *parents = ids.split()
        is_agents = author.endswith(BOTS) and author != DEVORCH.email and own not in by_people
        if is_agents or own in unapproved or not doubtful.isdisjoint(parents):
            doubtful.add(own)
    return doubtful
