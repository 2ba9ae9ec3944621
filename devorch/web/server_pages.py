"""The pages that are about the server and no one project: a new project, and the workers."""

from django import forms
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.cache import never_cache

from devorch.accounts.roles import require_superuser
from devorch.errors import DevorchError, Forbidden
from devorch.forms import act_once
from devorch.operations.checkups import request_checkup
from devorch.operations.new_project import create_project
from devorch.operations.worker_list import list_workers, missing_roles
from devorch.web.live import render_in_place
from devorch.web.submissions import go_to, problem_page

COMMAND = forms.Textarea({"rows": 2, "class": "mono"})


class NewProjectForm(forms.Form):
    repo = forms.CharField(
        label="Repository",
        widget=forms.TextInput({"autofocus": True, "class": "mono"}),
        help_text="The URL to clone, or an absolute path on the server. Under Compose, paths "
        "start with /repos.",
    )
    project = forms.CharField(label="Name", required=False, help_text="Empty for the repository's.")
    base = forms.CharField(
        label="Base branch",
        required=False,
        help_text="Tasks start from it, and are merged into it. Empty for the default branch.",
    )
    setup = forms.CharField(
        required=False, widget=COMMAND, help_text="Installs the dependencies. Empty for a guess."
    )
    test = forms.CharField(
        required=False, widget=COMMAND, help_text="Runs the suite. Empty for a guess."
    )


@never_cache
@login_required
def new_project(request: HttpRequest) -> HttpResponse:
    user = request.user
    assert isinstance(user, User)
    try:
        require_superuser(user)
    except Forbidden as error:
        return problem_page(request, str(error), error.http_status)

    def respond() -> HttpResponse:
        form = NewProjectForm(request.POST or None, label_suffix="")
        if form.is_valid():
            typed = {name: text.replace("\r\n", "\n") for name, text in form.cleaned_data.items()}
            try:
                request_checkup(user, project := create_project(user, **typed))
                return go_to(request, reverse("doctor", args=[project]))
            except DevorchError as error:
                field, _, problem = str(error).partition(": ")
                form.add_error(*(field, problem) if field in form.fields else (None, str(error)))
        context, status = {"title": "New project", "form": form}, 400 if form.is_bound else 200
        return render_in_place(request, "new_project", context, polls=False, status=status)

    return act_once(request, respond, lambda: go_to(request, reverse("projects")))


@never_cache
@login_required
def workers(request: HttpRequest) -> HttpResponse:
    listed = list_workers()
    context = {"title": "Workers", "workers": listed, "missing": missing_roles(listed)}
    return render_in_place(request, "workers", context, polls=True)
