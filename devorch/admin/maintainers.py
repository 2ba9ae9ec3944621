"""Warning before an edit leaves a project with no maintainer."""

from collections.abc import Iterable

from django.contrib.auth.models import User

from devorch.admin.stale import EditsOnlyFormSet
from devorch.forms import EditsOnlyForm
from devorch.models import Membership, Project
from policy import Role


def warn_of_no_maintainer(form: EditsOnlyForm, projects: Iterable[Project]) -> None:
    if names := ", ".join(sorted(map(str, projects))):
        form.warn_once(
            f"This leaves {names} with no maintainer, so only a superuser could approve a merge "
            "there."
        )


def maintained_only_by(user: User) -> list[Project]:
    maintainers = Membership.objects.filter(role=Role.MAINTAINER, user__is_active=True)
    others = maintainers.exclude(user=user).values("project")
    return [row.project for row in maintainers.filter(user=user).exclude(project__in=others)]


class MemberFormSet(EditsOnlyFormSet):
    def clean(self) -> None:
        super().clean()
        kept = (form.cleaned_data for form in self.forms if not form.cleaned_data.get("DELETE"))
        is_maintained = any(
            r.get("role") == Role.MAINTAINER and r.get("user") and r["user"].is_active for r in kept
        )
        maintainers = self.instance.memberships.filter(role=Role.MAINTAINER, user__is_active=True)
        shown = [form.instance.pk for form in self.initial_forms]
        if maintainers.exists() and not (is_maintained or maintainers.exclude(pk__in=shown)):
            first = self.forms[0]
            assert isinstance(first, EditsOnlyForm)
            warn_of_no_maintainer(first, [self.instance])
