"""What `devorch --help` prints, in place of Django's list of every installed command."""

import ast
import textwrap
from pathlib import Path

HEADER = """\
usage: devorch COMMAND [--help]

Works through a backlog with coding agents, and returns pull requests. Start with `devorch init`.
"""
FOOTER = "\nDjango's own commands work too, such as changepassword and dumpdata."


def usage() -> str:
    files = sorted(Path(__file__).with_name("commands").glob("[a-z]*.py"))
    rows = (
        textwrap.fill(f"  {file.stem:<17}{_help_in(file)}", 100, subsequent_indent=" " * 19)
        for file in files
    )
    return "\n".join([HEADER, *rows, FOOTER])


def _help_in(file: Path) -> str:
    """Read a command's `help` from its source. Importing it would start Django, which is slow."""
    [command] = (
        n for n in ast.parse(file.read_bytes()).body if getattr(n, "name", "") == "Command"
    )
    assignments = (node for node in ast.iter_child_nodes(command) if isinstance(node, ast.Assign))
    [text] = (node.value for node in assignments if ast.unparse(node.targets[0]) == "help")
    return str(ast.literal_eval(text))
