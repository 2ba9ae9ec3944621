"""Sorting an API's errors by what can be done about them. All three formats have one shape."""

import re

from agents.budget import Bill
from agents.failures import (
    ModelFailure,
    NoAccess,
    Outage,
    PromptTooLong,
    RequestRejected,
    ServerError,
    UnknownModel,
)
from agents.models.endpoints import Endpoint
from agents.models.wire import Json

# These come as a 400, like a malformed request, but are about the account.
ACCOUNT_PROBLEM = re.compile(
    r"workspace[-_]id|usage limit|organization_on_hold|organization .*(on hold|disabled)"
    r"|inference_geo|must be verified",
    re.IGNORECASE,
)
NO_CREDIT = re.compile(r"spend_limit_reached|insufficient_quota|billing_(hard_limit|not_active)")
# An error inside a stream has no status. Any other code than these is taken for an outage.
STATUS_OF_CODE = {
    "context_length_exceeded": 400,
    "exceed_context_size_error": 400,
    "invalid_prompt": 400,
    "model_not_found": 404,
}
CODES_OF_A_500 = {"api_error", "server_error"}


def classify(
    endpoint: Endpoint, status: int | None, error: Json, retry_after: str = ""
) -> ModelFailure:
    """The failure comes with an empty bill: an error before any output costs nothing."""
    bill, said = Bill(), str(error.get("message") or error)[:500]
    details = error.get("details")
    code = details.get("error_code") if isinstance(details, dict) else None
    codes = [str(name) for name in (code, error.get("code"), error.get("type")) if name]
    code = " ".join(codes)
    status = status or (500 if codes and codes[0] in CODES_OF_A_500 else 503)
    status = next((STATUS_OF_CODE[c] for c in codes if c in STATUS_OF_CODE), status)
    if status == 402 or NO_CREDIT.search(code) or (status == 400 and "credit balance" in said):
        return NoAccess(f"The model account is out of credit. Add some. The API said: {said}", bill)
    if status in (401, 403):
        problem = f"The API refused {endpoint.key_variable}. Replace it."
        return NoAccess(f"{problem} It said: {said}", bill)
    if status == 400 and ACCOUNT_PROBLEM.search(f"{code} {said}"):
        return NoAccess(f"The model account needs attention. The API said: {said}", bill)
    if status == 400 and "effort" in f"{said} {error.get('param')}":
        advice = "Change or remove `effort`."
        return UnknownModel(f"The model refuses this effort. {advice} The API said: {said}", bill)
    if status == 404:
        advice = f"Check `model`, its `api` and {endpoint.url_variable}."
        return UnknownModel(f"The API does not know this model. {advice} It said: {said}", bill)
    if status == 413 or (status == 400 and re.search("too long|context", f"{code} {said}")):
        return PromptTooLong(said, bill)
    if status in (408, 409, 429) or status >= 500:
        wait = int(retry_after) if retry_after.isdecimal() else 0
        kind = ServerError if status == 500 else Outage
        return kind(f"The model is unavailable: {said}", bill, wait)
    return RequestRejected(f"The API rejected the request: {said}", bill)
