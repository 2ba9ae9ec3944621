"""Classify an API's errors by what can be done about them, for all three wire formats."""

import re

from agents.budget import Bill
from agents.failures import (
    ModelFailure,
    NoAccess,
    Outage,
    OutOfCredit,
    PromptTooLong,
    RequestRejected,
    Throttled,
    UnknownModel,
)
from agents.models.endpoints import Endpoint
from agents.models.wire import Json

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
# These come as a 400, like a malformed request, but are about the account.
ACCOUNT_PROBLEM = re.compile(
    r"workspace[-_]id|usage limit|organization_on_hold|organization .*(on hold|disabled)"
    r"|inference_geo|data_residency|must be verified"
)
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


def classify(
    endpoint: Endpoint, status: int | None, error: Json, retry_after: str = ""
) -> ModelFailure:
    """Return the ModelFailure for an API error, with an empty bill."""
    bill, said = Bill(), str(error.get("message") or error)[:500]
    details = error.get("details")
    code = details.get("error_code") if isinstance(details, dict) else None
    code = " ".join(str(name) for name in (code, error.get("code"), error.get("type")) if name)
    status, words = status or _status_of(code), f"{code} {said}".lower()
    if NO_CREDIT.search(words):
        problem = "The model account is out of credit. Add some."
        return OutOfCredit(f"{problem} The API said: {said}", bill)
    if status == 413 or TOO_LONG.search(words):
        return PromptTooLong(f"The prompt is too long for the model. The API said: {said}", bill)
    if FLAGGED.search(words):
        return RequestRejected(f"The API's policy refused the conversation: {said}", bill)
    if status == 402:
        problem = "The model account may be out of credit."
        return NoAccess(f"{problem} The API said: {said}", bill)
    if status in (401, 403):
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
