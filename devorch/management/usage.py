"""What `devorch --help` prints, in place of Django's list of every installed command."""

import textwrap

from django.core.management import get_commands, load_command_class

HEADER = """\
usage: devorch COMMAND [--help]

Works through a backlog with coding agents, and returns pull requests. Start with `devorch init`.
"""
FOOTER = "\nDjango's own commands work too, such as changepassword and dumpdata."


def usage() -> str:
    rows = (
        textwrap.fill(
            f"  {name:<17}{load_command_class(app, name).help}", 100, subsequent_indent=" " * 19
        )
        for name, app in sorted(get_commands().items())
        if app == "devorch"
    )
    return "\n".join([HEADER, *rows, FOOTER])
