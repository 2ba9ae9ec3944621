"""Which changes a person must see before they are pushed, since a push can run them."""

from agents.recipe import matches
from agents.text import first_few
from devorch.models import Project, Run
from gitops.workspace import Workspace

CI_DEFINITIONS = (
    ".github/workflows",
    ".github/actions",
    ".gitea/workflows",
    ".gitea/actions",
    ".forgejo/workflows",
    ".forgejo/actions",
    "*.gitlab-ci.yml",
    ".gitlab/ci",
    ".ci",
    ".circleci",
    ".buildkite",
    ".semaphore",
    ".teamcity",
    ".tekton",
    ".woodpecker*",
    ".cirrus.*",
    ".drone.*",
    ".travis.yml",
    "*appveyor.yml",
    "*azure-pipelines*",
    "bitbucket-pipelines.yml",
    "buildspec.y*ml",
    "cloudbuild.*",
    "Jenkinsfile*",
)


def guarded_paths(project: Project, workspace: Workspace, base: str, commit: str) -> set[str]:
    globs = [glob.removeprefix("/") for glob in (*CI_DEFINITIONS, *project.guarded)]
    patterns = (*globs, *(glob.replace("**/", "") for glob in globs))  # `**/` may be no folder
    changes = workspace.changes(base, commit)
    return {change.path for change in changes if matches(change.path, patterns)}


def caution_about_push(run: Run, workspace: Workspace) -> str:
    """Empty where the commit has no guarded change that the repository lacks so far."""
    paths = guarded_paths(run.project, workspace, run.base_commit, run.commit)
    for pushed in filter(None, (run.branch_tip, run.task.brings_in) if paths else ()):
        paths &= {change.path for change in workspace.changes(pushed, run.commit)}
    if not paths:
        return ""
    return f"it changes guarded paths or CI definitions: {first_few(sorted(paths))}"
