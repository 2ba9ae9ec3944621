"""Classify an API's errors by what can be done about them, for all three wire formats."""

import re
from typing import Any

import httpx2

from agents.budget import Bill
from agents.failures import (
    ModelFailure,
    ModelUnfit,
    NoAccess,
    Outage,
    OutOfCredit,
    PromptTooLong,
    RequestRejected,
    Throttled,
    UnknownModel,
)
from agents.models.endpoints import Endpoint
from agents.text import clip
from agents.unfit import TOOLS_REMEDY, WINDOW_REMEDY

Json = dict[str, Any]

# Servers send these with various statuses, so they are recognised by their code or message.
NO_CREDIT = re.compile(
    r"spend_limit|insufficient_quota|billing_(error|hard_limit|not_active)|credit.balance"
    r"|(more|insufficient) (credits|balance)"
)
TOO_LONG = re.compile(
    r"(exceed|(longer|greater|larger) than|too (long|large) for|overflow)[^.]*context"
    r"|context[ _]?(length|window|size|limit)[^.]*(exceed|overflow|is only|is full)"
    r"|maximum (context|prompt) length|only \S+ context"
    r"|(prompt|input) is too long|request[ _]too[ _]large|input token count.* exceeds"
    r"|more than max tokens"
)
FLAGGED = re.compile(r"(bio|cyber|content)_policy|policy_violation|content.filter|\bflagged\b")
BAD_KEY = re.compile(r"api key not valid|valid api key|incorrect api key")
# These come as a 400, like a malformed request, but are about the account.
ACCOUNT_PROBLEM = re.compile(
    r"workspace[-_]id|usage limit|organization_on_hold|organization .*(on hold|disabled)"
    r"|inference_geo|data_residency|must be verified"
)
NO_TOOLS = re.compile(
    r"not support (tools|tool use|function call)|support tool use|requires --jinja"
    r"|enable-auto-tool-choice"
)
# A chat template's own refusal, which some servers send as a 500.
TEMPLATE_REFUSED = re.compile(r"jinja|raise_exception|chat.template|roles must alternate")
# An error inside a stream has no status, so it gets that of the first pattern matching its code.
STATUS_OF_CODE = {
    r"rate_limit|slow_down": 429,
    r"overloaded": 529,
    r"authentication|invalid_api_key": 401,
    r"permission": 403,
    r"model_not_found|not_found_error": 404,
    r"invalid_|image|data_residency": 400,
}
WAIT = re.compile(r"(?:try again in|retry after|retry in) ((?:\d+(?:\.\d+)? ?(?:ms|[hms]))+)")
SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def failure_of(endpoint: Endpoint, response: httpx2.Response) -> ModelFailure:
    wait = response.headers.get("retry-after", "")
    return classify(endpoint, response.status_code, error_in(response), wait)


def error_in(response: httpx2.Response) -> Json:
    try:
        body = response.json()
    except ValueError:  # such as a gateway's HTML error page
        body = None
    match body:
        case {"error": dict(error)} | [{"error": dict(error)}]:  # Gemini sends a list
            return error
    return {"message": f"{response.status_code} {response.text}"}


def is_loading(error: Json) -> bool:
    return "loading model" in str(error.get("message")).lower()


def classify(
    endpoint: Endpoint, status: int | None, error: Json, retry_after: str = ""
) -> ModelFailure:
    """Return the ModelFailure for an API error, with an empty bill."""
    bill, said = Bill(), _message_of(error)
    details = error.get("details")
    code = details.get("error_code") if isinstance(details, dict) else None
    code = " ".join(str(name) for name in (code, error.get("code"), error.get("type")) if name)
    status, words = status or _status_of(code), f"{code} {said}".lower()
    if NO_CREDIT.search(words):
        problem = "The model account is out of credit. Add some."
        return OutOfCredit(f"{problem} The API said: {said}", bill)
    if "context size has been exceeded" in words:  # llama.cpp's slots can share one window
        advice = "Start it with -np 1, or state `parallel: 1` under `models`."
        return Throttled(f"The server's calls together filled its window. {advice}", bill)
    if status == 413 or TOO_LONG.search(words):
        return PromptTooLong(f"The prompt is too long for the model. The API said: {said}", bill)
    if is_loading(error):
        return Outage("The server is still loading the model. Wait until it is ready.", bill)
    if NO_TOOLS.search(words):
        return ModelUnfit(f"The server takes no tools. {TOOLS_REMEDY} It said: {said}", bill)
    if "no user query found" in words:  # Ollama has dropped the task to make the rest fit
        return ModelUnfit(f"The server cut the prompt. {WINDOW_REMEDY} It said: {said}", bill)
    if TEMPLATE_REFUSED.search(words):
        return RequestRejected(f"The model's chat template refused the conversation: {said}", bill)
    if FLAGGED.search(words):
        return RequestRejected(f"The API's policy refused the conversation: {said}", bill)
    if status == 402:
        problem = "The model account may be out of credit."
        return NoAccess(f"{problem} The API said: {said}", bill)
    if status in (401, 403) or (status == 400 and BAD_KEY.search(words)):
        problem = f"The API refused {endpoint.key_variable}. Replace it."
        return NoAccess(f"{problem} It said: {said}", bill)
    if status == 400 and ACCOUNT_PROBLEM.search(words):
        return NoAccess(f"The model account needs attention. The API said: {said}", bill)
    if status == 400 and re.search(r"(?<!best.)effort", f"{said} {error.get('param')}"):
        advice = "Change or remove `effort`."
        return UnknownModel(f"The model refuses this effort. {advice} The API said: {said}", bill)
    if status == 404:
        advice = f"Check `model`, its `api` and {endpoint.url_variable}."
        return UnknownModel(f"The API does not know this model. {advice} It said: {said}", bill)
    if status in (408, 409, 429) or status >= 500:
        kind = Throttled if status in (429, 529) else Outage
        return kind(f"The model is unavailable: {said}", bill, _retry_seconds(retry_after, words))
    return RequestRejected(f"The API rejected the request: {said}", bill)


def _message_of(error: Json) -> str:
    said = str(error.get("message") or error)
    match error:
        case {"metadata": {"raw": str(raw)}}:  # OpenRouter's own message says only that it failed
            said = f"{said}: {raw}"
    said = said[max(0, said.find("Jinja Exception")) :]  # a long trace comes before its reason
    return clip(said, 500).replace("\n", " ")


def _status_of(code: str) -> int:
    """Return the HTTP status for an error code. An unknown code counts as an outage."""
    if number := re.match(r"[45]\d\d\b", code):
        return int(number[0])
    return next((status for name, status in STATUS_OF_CODE.items() if re.search(name, code)), 503)


def _retry_seconds(header: str, words: str) -> float:
    """Return the wait that the server asks for, in its header or else in its message."""
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    asked = found[1] if (found := WAIT.search(words)) else ""
    return sum(float(n) * SECONDS_IN[u] for n, u in re.findall(r"([\d.]+) ?(ms|[hms])", asked))
