"""An entrant is an engine with a model. Each works in a project and a repository of its own."""

from dataclasses import dataclass, replace

from django.contrib.auth.models import User
from django.db import transaction

from devorch.backlog.file.loading import load
from devorch.backlog.file.reading import WHOLE_REPOSITORY, BacklogFile
from devorch.backlog.keys import first_free
from devorch.backlog.repository import Repository
from devorch.backlog.schema import ProjectSpec, validated
from devorch.errors import BadInput
from devorch.evaluation.history import BRANCH
from devorch.execution import readiness
from devorch.execution.activation import activate
from devorch.models import Agent, Evaluation, Project
from gitops.remote import Branches
from gitops.runner import Git
from policy import ActionType

# The other settings are about the backlog and delivery, or could reveal later commits.
KEPT_SETTINGS = {
    "project", "repo", "setup", "test", "checks", "format", "require_test", "setup_inputs",
    "services", "copy_", "effort", "models", "review", "limits", "sandbox",
}  # fmt: skip


@dataclass(frozen=True)
class Entrant:
    engine: str
    model: str

    def __str__(self) -> str:
        return f"{self.engine} with {self.model}"


def check(user: User, backlog: BacklogFile, entrant: Entrant) -> None:
    """Raise BadInput if the entrant's settings, key or engine are unusable. Stores nothing."""
    with transaction.atomic():
        project = _load(
            user, backlog, entrant, _free_slug("evaluation"), backlog.repository.location
        )
        activate(user, project, impl=Agent.Impl.REAL)
        readiness.check_machine(project)
        transaction.set_rollback(True)


def enter(user: User, evaluation: Evaluation, backlog: BacklogFile, entrant: Entrant) -> None:
    slug = _free_slug(f"{evaluation.name[:40]}-evaluation-{evaluation.pk}")
    repository = evaluation.folder / f"{slug}.git"
    hashes = "sha256" if len(evaluation.tip) > 40 else "sha1"
    options = ("--bare", "--template=", f"--initial-branch={BRANCH}", f"--object-format={hashes}")
    Git()("init", "--quiet", *options, str(repository))
    evaluation.projects.add(_load(user, backlog, entrant, slug, str(repository)))


def renew_rules(user: User, backlog: BacklogFile, project: Project) -> None:
    """Load devorch.yaml's permissions and autonomy into a resumed entrant's project."""
    _load(user, backlog, Entrant(project.engine, project.model), project.slug, project.repo)


def _free_slug(stem: str) -> str:
    return first_free(stem, set(Project.objects.values_list("slug", flat=True)))


def _load(user: User, backlog: BacklogFile, entrant: Entrant, slug: str, location: str) -> Project:
    spec = backlog.spec
    terminal = {kind: v for kind, v in spec.autonomy.items() if kind is ActionType.TERMINAL}
    rules = {
        effect: [rule for rule in patterns if rule.startswith("Terminal")]
        for effect, patterns in spec.permissions.model_dump().items()
    }
    kept = spec.model_dump(include=KEPT_SETTINGS, by_alias=True, exclude_unset=True)
    kept.get("limits", {}).pop("daily_budget", None)  # an evaluation has a budget of its own
    values = kept | {
        "project": slug,
        "engine": entrant.engine,
        "model": entrant.model,
        "known_failures": ["*"],  # an old commit seldom passes in whole on today's dependencies
        "autonomy": terminal,
        "permissions": rules,
    }
    try:
        own = replace(
            backlog,
            spec=validated(ProjectSpec, **values),
            repository=Repository(location, backlog.repository.checkout, Branches({}, BRANCH)),
            modules={WHOLE_REPOSITORY.name: WHOLE_REPOSITORY},
            stories={},
            tasks={},
        )
        return load(user, own).project
    except BadInput as error:
        raise BadInput(f"{entrant}: {error}") from None
