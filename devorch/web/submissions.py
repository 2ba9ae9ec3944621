"""Responses to submitted forms, which keep what the user typed from being lost."""

from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect

from devorch.forms import CSRF_FIELD

# Hidden fields that record what the page showed.
SHOWN = ("served", "served_budget", "head", "merge", "warning", "doubts", "question", "version")
NOT_TYPED = (CSRF_FIELD, "back", "next", "item", "page", *SHOWN)


def is_in_place(request: HttpRequest) -> bool:
    """Return whether htmx sent the request, from a page that stays open."""
    return "HX-Request" in request.headers


def go_to(request: HttpRequest, url: str) -> HttpResponse:
    """Redirect to `url`. If htmx sent the request from another page, make it load `url` in full."""
    open_page = urlsplit(request.headers.get("HX-Current-URL", url)).path
    return redirect(url) if open_page == urlsplit(url).path else HttpResponseClientRedirect(url)


def problem_page(request: HttpRequest, problem: str, status: int, **context: str) -> HttpResponse:
    """Render an error. A full page also shows what the user typed, if this site sent the form."""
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
    """Respond to a POST that failed the CSRF check, with a new token for the page to retry with."""
    problem = "This form has expired, as after a new sign-in. Load it again."
    if reason.startswith(("Origin", "Referer")):
        problem = "This form came from an address that is not devorch's. See DEVORCH_PUBLIC_URL."
    return problem_page(request, problem, 403, renewed=get_token(request))
