from pathlib import Path
from typing import get_args

from django.conf import settings
from django.core.management import CommandParser

from agents.engines import BUILTIN
from agents.engines.programs import ENGINES
from agents.models.endpoints import Api
from devorch.backlog.detection import guess_commands
from devorch.backlog.detection.model import guess_model
from devorch.backlog.file import starter
from devorch.backlog.identity import name_for, reserve_workspace
from devorch.backlog.schema import ModelSpec, TaskSpec, json_schema, validated
from devorch.errors import BadInput, Refused
from devorch.management import base
from devorch.management.backlog_file import NAME, nearest_file
from devorch.runtime.forges import likely_forge
from gitops.errors import GitError
from gitops.remote import Remote
from gitops.runner import Git

SUMMARY = """\
Wrote devorch.yaml{kind}.

  engine  {engine}
  model   {model}
  setup   {setup}
  test    {test}
  checks  {checks}
  format  {format}
  budget  ${task_budget} for each task, and ${project_budget} in all
{overnight}{forge}
Next:

  devorch doctor
  devorch plan --file SPEC    # and accept its plan. For one task: devorch add {slug} "What to do"
  devorch run"""
OVERNIGHT = f"  merges  by themselves, into {starter.INTEGRATION_BRANCH}\n"
FORGE = (
    "  PRs     in devorch alone. origin is on {0}: to use that, uncomment `{0.kind}:` in the file\n"
)


class Command(base.Command):
    help = "Writes a starter devorch.yaml for the repository here."

    def add_arguments(self, parser: CommandParser) -> None:
        about = "Let agents merge by themselves, into an integration branch."
        parser.add_argument("--overnight", action="store_true", help=about)
        about = "The agent that does the work. Default: %(default)s."
        parser.add_argument("--engine", choices=ENGINES, default=BUILTIN, help=about)
        about = "Default: one that suits the key or the server in the environment."
        parser.add_argument("--model", metavar="NAME", help=about)
        parser.add_argument("--api", choices=get_args(Api), help="The format of the model's API.")
        about = "Take the address and the key from DEVORCH_ENDPOINT_<NAME>_URL and _KEY."
        parser.add_argument("--endpoint", metavar="NAME", help=about)

    def handle(self, overnight: bool, engine: str, **options: base.Options) -> None:
        root = Path.cwd()
        file = root / NAME
        if not (root / ".git").exists():
            raise BadInput(f"{root} is not the root of a git repository. Go there, or `git init`.")
        if (earlier := nearest_file()).exists():
            raise Refused(f"{earlier} exists already. Edit it, or delete it to start again.")
        wanted = validated(TaskSpec, title="Any", model=options["model"]).model or ""
        endpoint = validated(ModelSpec, endpoint=options["endpoint"]).endpoint or ""
        model = guess_model(engine, wanted, options["api"], endpoint)
        guess = guess_commands(root)
        if overnight:
            _create_integration_branch(root)
        schema = settings.HOME / "devorch.schema.json"
        schema.write_text(json_schema())
        reserve_workspace(name := name_for(root), str(root))
        origin = Git(root / ".git")("remote", "get-url", "origin", allow=(0, 2), as_user=True)
        forge = likely_forge(origin.text)
        text = starter.starter_text(name, guess, overnight, schema, engine, model, forge)
        file.write_text(text, "utf-8")
        self.say(
            SUMMARY.format(
                kind=f" for a project that uses {guess.kind}" if guess.kind else "",
                setup=guess.setup or "none",
                test=guess.test or "not recognised: write the command that runs your suite",
                checks="\n          ".join(guess.checks.values()) or "none",
                format=guess.format or "none",
                task_budget=starter.task_budget(engine),
                engine=engine,
                model="\n          ".join([model.name, *model.remarks]),
                project_budget=starter.PROJECT_BUDGET,
                overnight=OVERNIGHT if overnight else "",
                forge=FORGE.format(forge) if forge else "",
                slug=name,
            )
        )


def _create_integration_branch(root: Path) -> None:
    try:
        branches = Remote(str(root), Git()).branches()
        if starter.INTEGRATION_BRANCH not in branches.heads:
            start = branches.tip(branches.default)
            Git(root / ".git")("branch", "--no-track", starter.INTEGRATION_BRANCH, start)
    except GitError as error:
        raise BadInput(str(error)) from None
