"""The setting `known_failures`: what it matches, and the line that would make it match more."""

import json
from collections.abc import Sequence
from fnmatch import fnmatchcase

from agents.recipe import Recipe

LONGEST_LINE = 600  # it must fit in one event of the feed


def is_known(recipe: Recipe, failure: str) -> bool:
    name = " ".join(failure.split())  # as a setting is stored
    # Equality too, since the brackets of a parametrized id mean something else in a glob.
    return any(name == glob or fnmatchcase(name, glob) for glob in recipe.known_failures)


def line_to_paste(recipe: Recipe, failures: Sequence[str]) -> str:
    """For devorch.yaml. It keeps what is listed already."""
    names = json.dumps([*recipe.known_failures, *failures], ensure_ascii=False)
    return "known_failures: " + (names if len(names) <= LONGEST_LINE else '["*"]')


def warning(recipe: Recipe, branch: str, failures: Sequence[str]) -> str:
    return (
        f"{branch} is red, so only a task that mends it can be delivered. To tolerate what fails "
        f"there, put this in devorch.yaml:\n{line_to_paste(recipe, failures)}"
    )
