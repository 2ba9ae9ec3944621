"""Which changes a person must see before they are pushed, since a push can run them."""

import fnmatch

from agents.recipe import matches
from agents.text import first_few
from devorch.execution.ci_scripts import CI_DEFINITIONS, scripts_of_ci
from devorch.models import Project, Run
from gitops.workspace import Workspace
from policy.patterns import InvalidPattern, check_path_pattern, matches_path


def guarded_paths(project: Project, workspace: Workspace, base: str, commit: str) -> set[str]:
    changed = {change.path for change in workspace.changes(base, commit)}
    guarded = {p for p in changed if matches(p, CI_DEFINITIONS) or matches_path(p, project.guarded)}
    # The commit's own definitions count too: one may have been approved in an earlier push.
    commits = [base, commit] if guarded else [base]
    scripts = {path for each in commits for path in scripts_of_ci(workspace, each)}
    by_glob = (fnmatch.filter(changed, script) for script in scripts if "*" in script)
    return guarded.union(changed & scripts, *by_glob)


def caution_about_push(run: Run, workspace: Workspace) -> str:
    """Empty where the commit has no guarded change that the repository lacks so far."""
    paths = guarded_paths(run.project, workspace, run.base_commit, run.commit)
    for pushed in filter(None, (run.branch_tip, run.task.brings_in) if paths else ()):
        paths &= {change.path for change in workspace.changes(pushed, run.commit)}
    if not paths:
        return ""
    if problem := _problem_with_guarded(run.project):
        return f"a setting must be fixed: in `guarded`, {problem}"
    return f"it changes guarded paths, CI definitions or their scripts: {first_few(sorted(paths))}"


def _problem_with_guarded(project: Project) -> str:
    """An earlier release may have stored an invalid pattern, which guards every path."""
    try:
        for pattern in project.guarded:
            check_path_pattern(pattern)
    except InvalidPattern as error:
        return str(error)
    return ""
