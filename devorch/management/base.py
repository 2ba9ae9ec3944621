"""The base classes of devorch's commands, which give them a user, safe output and exit statuses."""

import shlex
import shutil
import sys
from argparse import SUPPRESS, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandParser
from django.db import transaction
from propcache import cached_property

from agents.budget import dollars
from agents.engines.programs import ENGINES
from devorch.accounts.roles import find_project, operator
from devorch.backlog.file.loading import load
from devorch.backlog.file.reading import read_plan
from devorch.backlog.pull_names import is_a_url, pull_named
from devorch.backlog.schema import Effort, parse_dollars
from devorch.backlog.tasks import find_task
from devorch.errors import BadInput, DevorchError, NotFound
from devorch.management.backlog_file import (
    nearest_file,
    project_in_file,
    refuse_namesake,
    warn_if_not_loaded,
)
from devorch.models import Action, Project, Task
from devorch.operations.services import stop_with_parent
from devorch.runtime.masking import sanitize
from gitops.checkout_update import RECORDS, recover_updates
from gitops.errors import GitError

Options = Any
PULL_HELP = "Its number, its task's key or its URL."
WORK_CONTINUES = "The work continues under `devorch run` or `devorch up`."


class Command(BaseCommand):
    requires_system_checks = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **options)
        # Allow options between arguments, as in `unblock shop --note … key`.
        vars(parser)["parse_args"] = partial(_parse, parser)
        return parser

    def run_from_argv(self, argv: list[str]) -> None:
        _settle_checkouts()
        try:
            super().run_from_argv(argv)
        except DevorchError as error:
            print(sanitize(str(error)), file=sys.stderr)
            sys.exit(error.exit_status)

    @cached_property
    def operator(self) -> User:
        return operator()

    def project(self, slug: str | None) -> Project:
        try:
            project = find_project(self.operator, project_in_file() if slug is None else slug)
        except NotFound as error:
            known = ", ".join(Project.objects.values_list("slug", flat=True)[:20])
            others = f" There are: {known}." if known else ""
            raise NotFound(f"{error}{others} `devorch load` creates one.") from None
        refuse_namesake(project)
        return project

    def loaded_project(self, slug: str | None, afresh: bool = False) -> Project:
        """Find a project. Load the file here first if the project is new, as after `init`.

        With `afresh`, also load the changes in its file, so that the latest limits apply.
        """
        slug, file = project_in_file() if slug is None else slug, nearest_file()
        is_new = not Project.objects.filter(slug=sanitize(slug)).exists()
        if file.exists() and (is_new or (afresh and slug == project_in_file())):
            for line in load(self.operator, read_plan(file)).lines * (not is_new):
                print(sanitize(line), file=sys.stderr)
        else:
            transaction.on_commit(lambda: warn_if_not_loaded(self.operator))
        return self.project(slug)

    def task(self, project: Project, name: str) -> Task:
        """Find a task by its key, or by the URL of its PR."""
        if not is_a_url(name):
            return find_task(project, name)
        if (pull := pull_named(project, name)).task is None:
            raise NotFound(f"{pull} has no task.")
        return pull.task

    def task_for_text(self, project: str | None, task_key: str, **options: Options) -> Task:
        """Find the task of a command that `add_task_and_text` has set up."""
        found = self.project(project)
        is_left_out = project is None and task_key == found.slug
        if is_left_out and not found.tasks.filter(key=task_key).exists():
            raise BadInput("Give the task's key, and then the text in quotes.")
        return self.task(found, task_key)

    def action(self, number: int) -> Action:
        action = Action.objects.filter(pk=number).first()
        if action is None:
            raise NotFound(f"There is no action {number}. `devorch status` lists those that wait.")
        return action

    def say(self, text: str = "") -> None:
        self.stdout.write(sanitize(text))


class Service(Command):
    """A command that runs until it is stopped."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--child", action="store_true", help=SUPPRESS)

    def handle(self, **options: Options) -> None:
        if options["child"]:
            stop_with_parent()
        self.serve(**options)

    def serve(self, **options: Options) -> None:
        raise NotImplementedError


def _settle_checkouts() -> None:
    """Finish or undo any update of a user's checkout that was interrupted."""
    for records in settings.HOME.glob(f"workspaces/*/{RECORDS}"):
        try:
            recover_updates(records.parent)
        except (GitError, OSError) as error:
            warning = f"A merge was interrupted, and its checkout cannot be repaired yet: {error}"
            print(sanitize(warning), file=sys.stderr)


def _parse(parser: CommandParser, args: list[str], namespace: None = None) -> Namespace:
    if "--" in args:  # parse_intermixed_args() would drop it
        return CommandParser.parse_args(parser, args)
    return parser.parse_intermixed_args(args)


def add_project(parser: CommandParser) -> None:
    parser.add_argument("project", nargs="?", help="Default: the one in the devorch.yaml here.")


def add_task_and_text(parser: CommandParser) -> None:
    add_project(parser)
    parser.add_argument("task_key")
    parser.add_argument("text")


def add_model_choices(parser: CommandParser) -> None:
    about = "For this task only."
    parser.add_argument("--model", metavar="NAME", help=about)
    parser.add_argument("--engine", metavar="NAME", help=f"{about} One of {', '.join(ENGINES)}.")
    efforts = ", ".join(get_args(Effort))
    parser.add_argument("--effort", metavar="LEVEL", help=f"{about} One of {efforts}.")


def own_name() -> str:
    """Return the shell command for devorch: `devorch`, or its full path if that is not on PATH."""
    script = Path(sys.executable).with_name("devorch")
    return "devorch" if shutil.which("devorch") or not script.exists() else shlex.quote(str(script))


def micros(text: str) -> int:
    try:
        return parse_dollars(text)
    except BadInput as error:
        raise ArgumentTypeError(str(error)) from None


def add_budget(parser: CommandParser, purpose: str) -> None:
    parser.add_argument("--budget", type=micros, metavar="USD", help=purpose)


def allowance(budget: int | None) -> str:
    return "a new task budget" if budget is None else f"{dollars(budget)} to spend"
