"""An approval that was given with one base in mind must not pass to another."""

from devorch.errors import Refused
from devorch.models import Autonomy, Project
from policy import ActionType, Grants, Request, Role, Verdict, decide
from policy.decision import is_protected

ANY_BRANCH = "\0"  # no branch has this name, so only what covers them all covers it


def approves_every_merge(project: Project) -> bool:
    return _merges_by_itself(project, ANY_BRANCH)


def check_new_base(project: Project, old_base: str) -> None:
    """Call with the project as edited, if it approved every merge before."""
    if project.base == old_base or not approves_every_merge(project):
        return
    if _merges_by_itself(project, project.base):
        was_automatic = not is_protected(old_base, project.protected_patterns)
        keep = f" To go on merging only into {old_base}, allow GitMerge({old_base})."
        raise Refused(
            f"Agents would merge into {project.base} by themselves, since every merge is approved "
            "in advance: by `git_merge: auto_approve`, an agent's own autonomy or a GitMerge() "
            f"rule. Remove that first.{keep * was_automatic} If {project.base} should take "
            f'automatic merges, name it: permissions: {{allow: ["GitMerge({project.base})"]}}'
        )


def _merges_by_itself(project: Project, branch: str) -> bool:
    rules = project.read_rules()
    own = Autonomy.objects.filter(agent__project=project, action_type=ActionType.GIT_MERGE)
    verdicts = {project.autonomy.get(ActionType.GIT_MERGE), *(row.verdict for row in own)}
    request = Request(ActionType.GIT_MERGE, branch=branch)
    return any(
        decide(request, Grants(Role.MAINTAINER, each, rules, project.protected_patterns)).verdict
        is Verdict.AUTO_APPROVE
        for each in (Verdict(verdict) if verdict else None for verdict in verdicts)
    )
