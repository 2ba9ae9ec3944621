"""The names by which people give a PR to a command: a number, a task's key or a URL."""

import re
from urllib.parse import urlsplit

from devorch.errors import NotFound, Refused
from devorch.models import Project, PullRequest

NUMBER = re.compile(r"(?:(devorch|forge):|(?:PR ?)?#?)([0-9]{1,9})", re.IGNORECASE)
PAGE = re.compile(r"(.*/pulls?/([0-9]{1,9}))(/.*)?")  # with any tab, such as /files


def is_a_url(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def pull_named(project: Project, name: str) -> PullRequest:
    """Return the PR that `name` means. Raise Refused if it could mean two."""
    name = name.strip()
    found = _at_url(project, name) if is_a_url(name) else _by_number_or_key(project, name)
    if not found:
        is_a_task = name.isprintable() and project.tasks.filter(key=name).exists()
        raise NotFound(f"{name} has no PR." if is_a_task else f"{project} has no PR {name}.")
    if found[1:]:
        choices = (f"  devorch:{p.number} for {p}, which is {p.state}: {p.title}" for p in found)
        raise Refused("\n".join([f"{name} could mean more than one PR. Write:", *choices]))
    return found[0]


def _by_number_or_key(project: Project, name: str) -> list[PullRequest]:
    pulls = project.pulls.order_by("pk")
    found = [pulls.filter(task__key=name).last() if name.isprintable() else None]
    if match := NUMBER.fullmatch(name):
        whose, number = (match[1] or "").lower(), int(match[2])
        if whose != "forge":
            found.append(pulls.filter(number=number).first())
        if whose != "devorch":
            found.append(pulls.filter(provider_number=number).last())
    return list(dict.fromkeys(pull for pull in found if pull))


def _at_url(project: Project, url: str) -> list[PullRequest]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return []
    if not (url.isprintable() and (page := PAGE.fullmatch(parts.path))):
        return []
    pulls = project.pulls.order_by("pk")
    pull = pulls.filter(url__iendswith=f"://{parts.netloc}{page[1]}").last()
    if pull is None and page[1] == f"/projects/{project}/pulls/{page[2]}":  # devorch's own page
        pull = pulls.filter(number=int(page[2])).first()
    return [pull] if pull else []


def is_not_a_key(project: Project, name: str) -> bool:
    """Return whether a command that takes a task or a PR was given a PR's number or URL."""
    is_like_a_pull = is_a_url(name) or NUMBER.fullmatch(name)
    return bool(is_like_a_pull) and not (
        name.isprintable() and project.tasks.filter(key=name).exists()
    )
