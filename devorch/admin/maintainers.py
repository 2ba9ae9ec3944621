"""A warning before a project loses its last maintainer."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.http import HttpRequest

from devorch.admin.stale import EditsOnlyRows
from devorch.models import Membership, Project
from policy import Role

WARNED = "warned_of_no_maintainer"


def warn_once(request: HttpRequest, projects: Iterable[Project]) -> None:
    """The same save goes through the second time."""
    names = ", ".join(sorted(map(str, projects)))
    if names and request.session.pop(WARNED, None) != names:
        request.session[WARNED] = names
        raise forms.ValidationError(
            f"This leaves {names} with no maintainer, so only a superuser could approve a merge "
            "there. Save again if you mean it."
        )


def maintained_only_by(user: User) -> list[Project]:
    maintainers = Membership.objects.filter(role=Role.MAINTAINER, user__is_active=True)
    others = maintainers.exclude(user=user).values("project")
    return [row.project for row in maintainers.filter(user=user).exclude(project__in=others)]


class MemberRows(EditsOnlyRows):
    request: Any

    def clean(self) -> None:
        super().clean()
        kept = (form.cleaned_data for form in self.forms if not form.cleaned_data.get("DELETE"))
        is_maintained = any(
            r.get("role") == Role.MAINTAINER and r.get("user") and r["user"].is_active for r in kept
        )
        maintainers = self.instance.memberships.filter(role=Role.MAINTAINER, user__is_active=True)
        shown = [form.instance.pk for form in self.initial_forms]
        if maintainers.exists() and not (is_maintained or maintainers.exclude(pk__in=shown)):
            warn_once(self.request, [self.instance])
