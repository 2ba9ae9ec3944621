"""The devorch.yaml that a command means when it is given none."""

import sys
from pathlib import Path

from django.contrib.auth.models import User
from django.core.management import CommandParser

from devorch.backlog.file.document import read_document
from devorch.backlog.file.loading import trial_load
from devorch.backlog.file.reading import read_plan
from devorch.errors import BadInput, DevorchError
from devorch.runtime.masking import sanitize

NAME = "devorch.yaml"


def nearest_file() -> Path:
    """The one here, or else the one at the root of the checkout."""
    folders = (Path.cwd(), *Path.cwd().parents)
    root = next((folder for folder in folders if (folder / ".git").exists()), Path())
    return next((file for file in (Path(NAME), root / NAME) if file.exists()), Path(NAME))


def project_in_file() -> str:
    if not (file := nearest_file()).exists():
        raise BadInput(
            f"Name a project, since there is no {NAME} here. `devorch projects` lists them."
        )
    document = read_document(file)
    name = document.data.get("project") if isinstance(document.data, dict) else None
    if not isinstance(name, str):
        raise BadInput(document.complaint(("project",), "this field is required."))
    return name


def add_file(parser: CommandParser) -> None:
    about = f"Default: {NAME}."
    parser.add_argument("file", nargs="?", type=Path, default=nearest_file(), help=about)


def warn_if_not_loaded(user: User) -> None:
    """For commands that go by the database, where a person may think that the file counts."""
    if not (file := nearest_file()).exists():
        return
    try:
        with trial_load(user, read_plan(file)) as changes:
            waiting = "; ".join(changes.lines)
        warning = waiting and f"`devorch load` has yet to apply {file}. {waiting}."
    except DevorchError as error:
        warning = f"{file} cannot be loaded as it stands. {error}"
    if warning:
        print(sanitize(warning), file=sys.stderr)
