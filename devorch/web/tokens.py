"""The page where people make and revoke their own API tokens."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from devorch.accounts.tokens import issue_token
from devorch.forms import act_once
from devorch.web.live import render_in_place
from devorch.web.submissions import go_to


@never_cache
@login_required
def tokens(request: HttpRequest) -> HttpResponse:
    user = request.user
    assert isinstance(user, User)

    def respond() -> HttpResponse:
        # Show the new token in this response. A redirect would have to store it somewhere.
        made = issue_token(user, request.POST.get("name", "")) if request.method == "POST" else ""
        context = {"title": "Tokens", "made": made, "tokens": user.api_tokens.order_by("-pk")}
        return render_in_place(request, "tokens", context, polls=False)

    return act_once(request, respond, lambda: go_to(request, reverse("tokens")))


@require_POST
@login_required
def revoke(request: HttpRequest, number: int) -> HttpResponse:
    assert isinstance(request.user, User)
    was_there, _ = request.user.api_tokens.filter(pk=number).delete()
    messages.info(request, "Revoked." if was_there else "You have no such token.")
    return redirect("tokens")
