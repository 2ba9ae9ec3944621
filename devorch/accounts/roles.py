"""Checks of a user's role in a project. Commands, pages, the admin and the API all use them."""

from pathlib import Path

from django.contrib.auth.models import User
from django.db.models import QuerySet

from devorch.errors import Forbidden, NotFound
from devorch.models import Membership, Project
from gitops.runner import Git
from policy import Role

OPERATOR = "operator"


def operator() -> User:
    """Return the account that commands act as. It has no password until someone sets one."""
    user, _ = User.objects.get_or_create(
        username=OPERATOR, defaults={"is_superuser": True, "is_staff": True, "password": "!"}
    )
    return user


def forge_user(project: Project, login: str) -> User:
    """Return the account that stands for a person on the forge. Nobody can sign in to it."""
    name = _name_on_forge(project, login)
    user, _ = User.objects.get_or_create(
        username__iexact=name, defaults={"username": name, "is_active": False, "password": "!"}
    )
    return user


def _name_on_forge(project: Project, login: str) -> str:
    return f"{login} ({project.forge})"  # no account that a person makes can have a space


def approving_role(user: User, project: Project) -> Role | None:
    """Return the role in which a user approves. One of the forge's `approvers` is a maintainer."""
    listed = {_name_on_forge(project, login).lower() for login in project.forge_approvers}
    return Role.MAINTAINER if user.username.lower() in listed else role_of(user, project)


def name_after_git_user(user: User, checkout: str) -> None:
    """If the account has no email, save git's user.name and user.email as its name and email."""
    if not user.email:
        git = Git(Path(checkout, ".git") if checkout else None)
        name, email = (
            git("config", f"user.{field}", allow=(0, 1), as_user=True).text
            for field in ("name", "email")
        )
        user.first_name, user.email = name[:150], email[:254]
        user.save(update_fields=["first_name", "email"])


def role_of(user: User | None, project: Project) -> Role | None:
    if user is None or not user.is_active:
        return None
    if user.is_superuser:
        return Role.MAINTAINER
    roles = Membership.objects.filter(project=project, user=user).values_list("role", flat=True)
    return next(map(Role, roles), None)


def has_role(user: User | None, project: Project, needed: Role) -> bool:
    role = role_of(user, project)
    return role is not None and role.covers(needed)


def require(user: User, project: Project, needed: Role) -> None:
    if not has_role(user, project, needed):
        raise Forbidden(f"That needs a {needed} of {project}.")


def require_superuser(user: User) -> None:
    if not (user.is_active and user.is_superuser):
        raise Forbidden("That needs a superuser, since it reaches into the workers' machines.")


def projects_of(user: User, needed: Role = Role.VIEWER) -> QuerySet[Project]:
    if user.is_superuser:
        return Project.objects.all()
    roles = [role for role in Role if role.covers(needed)]
    return Project.objects.filter(memberships__user=user, memberships__role__in=roles)


def find_project(user: User, slug: str) -> Project:
    """Return the project with this slug. Raise NotFound unless the user is one of its members."""
    project = projects_of(user).filter(slug=slug).first() if slug.isprintable() else None
    if project is None:
        raise NotFound(f"There is no project {slug}.")
    return project
