"""Keys for stories and tasks. A key is also part of a branch name and of a URL."""

import hashlib
from collections.abc import Container
from itertools import count

from slugify import slugify

LONGEST_DERIVED = 48


def derive_key(title: str) -> str:
    slug = slugify(title[:1000])
    if slug and len(slug) <= LONGEST_DERIVED:
        return slug
    # Titles that differ only in what was dropped must still get different keys.
    digest = hashlib.sha256(title.encode()).hexdigest()[:6]
    return f"{slug[: LONGEST_DERIVED - 7].rstrip('-') or 'task'}-{digest}"


def first_free(stem: str, taken: Container[str]) -> str:
    """Return the first of `stem`, `stem-2`, `stem-3` and so on that is not taken."""
    return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in taken)
