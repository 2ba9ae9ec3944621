"""Answering a page's form, so that what was typed in it is not lost."""

from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect

from devorch.forms import CSRF_FIELD

# What the page was rendered with.
SHOWN = ("served", "served_budget", "head", "merge", "warning", "doubts")
NOT_TYPED = (CSRF_FIELD, "back", "next", "item", *SHOWN)


def is_in_place(request: HttpRequest) -> bool:
    """Sent by a script of a page that stays open."""
    return "HX-Request" in request.headers


def go_to(request: HttpRequest, url: str) -> HttpResponse:
    """The open page follows a redirect to itself in place, and must be told to load any other."""
    open_page = urlsplit(request.headers.get("HX-Current-URL", url)).path
    return redirect(url) if open_page == urlsplit(url).path else HttpResponseClientRedirect(url)


def problem_page(request: HttpRequest, problem: str, status: int, **context: str) -> HttpResponse:
    """A page that is left shows what was typed in it, unless another site sent that."""
    if is_in_place(request):
        facts = {"problem": problem, **context}
        return render(request, "devorch/parts/problem.html", facts, status=status)
    sender = request.headers.get("Sec-Fetch-Site", "same-origin")
    is_ours = request.method == "POST" and sender == "same-origin"
    typed = [
        (name, text)
        for name, text in request.POST.dict().items()
        if is_ours and text and name not in NOT_TYPED and "password" not in name
    ]
    back = request.headers.get("Referer", "")
    if not (is_ours and url_has_allowed_host_and_scheme(back, request.get_host())):
        back = ""
    page = {"problem": problem, "typed": typed, "back": back}
    return render(request, "devorch/problem.html", page, status=status)


def expired(request: HttpRequest, reason: str = "") -> HttpResponse:
    """For a post that fails the CSRF check. A page's own script sends it again, with `renewed`."""
    problem = "This form has expired, as after a new sign-in. Load it again."
    if reason.startswith(("Origin", "Referer")):
        problem = "This form came from an address that is not devorch's. See DEVORCH_PUBLIC_URL."
    return problem_page(request, problem, 403, renewed=get_token(request))
