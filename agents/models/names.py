"""What a model's name says about it: who made it, which API it speaks, and where it runs."""

import re

from agents.models.endpoints import Api, Sdk

# gpt-oss is served only by other providers, each at its own price.
SERVED_BY_OPENAI = re.compile(r"gpt-(?!oss)|o\d|codex-")
# Such as us.anthropic.claude-haiku-4-5-20251001-v1:0, alone or at the end of an ARN.
ON_BEDROCK = re.compile(
    r"(?:(?P<area>[a-z]+)\.)?(?:anthropic|openai)\.(?P<name>.+?)(-v\d+(:\d+)?)?"
)
GATEWAYS_PREFIX = re.compile(r"((anthropic|openai|openrouter|azure|azure_ai|bedrock|arn:[^/]+)/)*")


def makers_name(model: str) -> str:
    """Return the name that its maker uses, for a model under a cloud's or a gateway's name."""
    name = GATEWAYS_PREFIX.sub("", model, count=1)
    return found["name"] if (found := ON_BEDROCK.fullmatch(name)) else name


def maker_of(model: str) -> Sdk | None:
    name = makers_name(model)
    if name.startswith("claude-"):
        return "anthropic"
    return "openai" if SERVED_BY_OPENAI.match(name) else None


def is_in_one_region(model: str) -> bool:
    """Return whether this is one of Bedrock's names that cost more than the global one."""
    found = ON_BEDROCK.fullmatch(GATEWAYS_PREFIX.sub("", model, count=1))
    return found is not None and found["area"] != "global"


def api_of(model: str, stated: Api | None) -> Api:
    return stated or ("openai-responses" if SERVED_BY_OPENAI.match(model) else "anthropic")
