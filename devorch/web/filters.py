"""Template filters."""

import hashlib
import re
from datetime import datetime
from typing import get_args

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from agents import budget
from agents.engines.programs import ENGINES
from agents.proof.verdict import Proof, read_proof
from devorch.actions.approvals import approval_warning, doubts_about
from devorch.backlog.schema import Effort
from devorch.backlog.tasks import unblock_warning
from devorch.execution.waits import Waits
from devorch.models import PullRequest, Task
from devorch.money import spend
from devorch.review.description import summaries_of
from devorch.review.pulls import hand_back_warning
from devorch.run_settings import settings_of_run
from devorch.runtime.model_calls import progress_of
from devorch.web import markdown

register = template.Library()
register.filter("dollars", lambda micros: budget.dollars(micros or 0))
register.filter("markdown", markdown.rendered)
register.filter("summaries", summaries_of)
register.filter("approval_warning", approval_warning)
register.filter("doubts", doubts_about)
register.filter("hand_back_warning", hand_back_warning)
register.filter("unblock_warning", unblock_warning)
register.filter("spend_by_model", spend.by_model)
register.filter("settings", settings_of_run)
register.filter("progress", progress_of)
register.filter("digest", lambda text: hashlib.sha256(text.encode()).hexdigest()[:12])
register.simple_tag(lambda: {"engine": ENGINES, "effort": get_args(Effort)}, name="fixed_choices")


@register.filter
def amount(micros: int) -> str:
    """Format micro-dollars as they are typed in a budget field, such as 0.50."""
    whole, fraction = f"{micros / budget.MICROS:.6f}".split(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


@register.filter
def ago(moment: datetime) -> str:
    seconds = (timezone.now() - moment).total_seconds()
    for unit, length in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= length:
            return f"{int(seconds // length)} {unit} ago"
    return "just now"


@register.filter
def compact(number: int) -> str:
    for suffix, size in (("M", 1_000_000), ("k", 1_000)):
        if number >= size:
            return f"{number / size:.1f}{suffix}"
    return str(number)


@register.filter
def words(code: str) -> str:
    return code.replace("_", " ")


@register.filter
def proof(pull: PullRequest) -> Proof | None:
    return read_proof(pull.proof)


@register.filter
def with_code(text: str) -> str:
    """Escape one of devorch's own messages, and show its `backticked` parts as code."""
    parts = re.split(r"`([^`]+)`", text)
    pairs = zip(parts[:-1:2], parts[1::2], strict=True)
    return format_html("{}{}", format_html_join("", "{}<code>{}</code>", pairs), parts[-1])


@register.filter
def waits_for(task: Task | None, waits: Waits) -> str:
    return with_code((task and waits.of(task)) or "")
