"""Errors in the words of real servers, and the kind that each is."""

import httpx2
import pytest

from agents.failures import ModelUnfit, NoAccess, Outage, PromptTooLong, RequestRejected
from agents.models.endpoints import Endpoint
from agents.models.errors import classify, failure_of

IN_STREAM = None
ERRORS = {
    PromptTooLong: [
        (400, "invalid_request_error", "prompt is too long: 212000 tokens > 200000 maximum"),
        (400, "", "input length and `max_tokens` exceed context limit: 198000 + 16000 > 200000"),
        (400, "", "This model's maximum context length is 262144 tokens. However, you requested"),
        (400, "", "The input token count (1200000) exceeds the maximum number of tokens allowed"),
        (400, "", "tokens in request more than max tokens allowed"),
        (400, "", "Input is too long for requested model."),
        (400, "", "This model's maximum prompt length is 131072 but the request has 140000 tokens"),
        (400, "", "The input (9000 tokens) is longer than the model's context length (4096)."),
        (400, "", "litellm.ContextWindowExceededError: too many tokens"),
        (401, "", "This model supports only 256K context"),
        (413, "request_too_large", "Request exceeds the maximum size"),
        (429, "rate_limit_exceeded", "Request too large for gpt-5.2 on tokens per min (TPM)"),
        (500, "", "the request exceeds the available context size"),
        (IN_STREAM, "context_length_exceeded", "Your input exceeds what this model takes."),
        (IN_STREAM, "exceed_context_size_error", "No."),
    ],
    RequestRejected: [
        (500, "", "While executing CallExpression\nError: Jinja Exception: Roles must alternate."),
        (400, "invalid_request_error", "context_management: Extra inputs are not permitted"),
        (400, "", "Unsupported value for reasoning.context"),
        (400, "", "Unknown parameter: 'context_length'."),
        (400, "", "The long context window is not available for this request."),
        (400, "", "Invalid 'tools[0].name': string too long."),
        (400, "", "This content is not allowed in this context, despite our best effort."),
        (403, "", "Your input was flagged by moderation."),
        (IN_STREAM, "bio_policy", "No."),
        (IN_STREAM, "misalignment_policy_violation", "No."),
        (IN_STREAM, "invalid_image", "No."),
        (IN_STREAM, "image_too_large", "No."),
        (IN_STREAM, "invalid_request_error", "Output blocked by content filtering policy"),
    ],
    ModelUnfit: [
        (400, "", '"auto" tool choice requires --enable-auto-tool-choice to be set'),
        (404, "", "No endpoints found that support tool use."),
        (500, "api_error", "no user query found in messages"),
    ],
    NoAccess: [
        (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
        (400, "", "Unsupported value: 'reasoning.effort' does not support 'max'."),
        (429, "credit_balance_exhausted", "No."),
        (429, "project_spend_limit_exceeded", "No."),
        (IN_STREAM, "insufficient_quota", "No."),
        (IN_STREAM, "data_residency_mismatch", "No."),
        (IN_STREAM, "authentication_error", "No."),
        (IN_STREAM, "invalid_api_key", "No."),
        (IN_STREAM, 402, "No."),
    ],
    Outage: [
        (IN_STREAM, 500, "Context size has been exceeded."),
        (429, "rate_limit_error", "This would exceed your rate limit. Reduce the prompt length."),
        (429, "", "Too many tokens per day, please wait before trying again."),
        (429, "", "Tokens per minute limit exceeded - too many tokens processed"),
        (500, "", "context deadline exceeded"),
        (504, "", "The request took too long."),
        (IN_STREAM, "rate_limit_exceeded", "No."),
        (IN_STREAM, "overloaded_error", "Overloaded"),
        (IN_STREAM, "unheard_of", "No."),
    ],
}


@pytest.mark.parametrize(
    ("kind", "status", "code", "said"), [(kind, *row) for kind in ERRORS for row in ERRORS[kind]]
)
def test_each_error_is_sorted_by_what_can_be_done(kind, status, code, said):
    assert isinstance(classify(Endpoint("openai"), status, {"code": code, "message": said}), kind)


@pytest.mark.parametrize(
    ("header", "said", "seconds"),
    [
        ("7", "Slow down.", 7),
        ("0.5", "Slow down.", 0.5),
        ("", "Please try again in 250ms.", 0.25),
        ("", "Please try again in 1m30.5s. Visit the page.", 90.5),
        ("", "Please retry after 20 seconds.", 20),
        ("soon", "Please try again in a while.", 0),
    ],
)
def test_the_wait_is_read_from_the_header_or_the_message(header, said, seconds):
    assert classify(Endpoint("openai"), 429, {"message": said}, header).retry_after == seconds


@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"code": 400, "message": "The real cause."}}],
        {"error": {"message": "Provider returned error", "metadata": {"raw": "The real cause."}}},
        {"error": {"message": "A long trace. " * 100 + "Jinja Exception: The real cause."}},
        {"error": "The real cause."},
    ],
)
def test_the_cause_is_found_wherever_a_server_puts_it(body):
    assert "The real cause." in str(failure_of(Endpoint("openai"), httpx2.Response(400, json=body)))
