"""Finding tasks by the words of their title, key or module."""

import unicodedata
from collections.abc import Iterator

from django.db.models import QuerySet

from devorch.models import Task

MOST_CHARACTERS = 200


def matching(tasks: QuerySet[Task], query: str) -> Iterator[int]:
    """Yield the ids of the tasks that contain every word of the query.

    The match is made in Python because SQLite ignores case only in ASCII.
    """
    words = _folded(query[:MOST_CHARACTERS]).split()
    for pk, *texts in tasks.values_list("pk", "title", "key", "module__name"):
        text = _folded(" ".join(filter(None, texts)))
        if all(word in text for word in words):
            yield pk


def _folded(text: str) -> str:
    """Remove case and accents from a text."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).upper().casefold()  # upper() folds dotless i
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
