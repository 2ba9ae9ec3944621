"""Carry tasks to PRs through a real LiteLLM proxy in front of the stand-in, and check the ledger.

python -m benchmarks.gateway PATH_OF_LITELLM
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from benchmarks.rig import Rig, new_shop, rig
from tests.support.replies import say
from tests.support.servers import API_KEY, OPENAI_KEY, free_port, is_listening, wait_for

KEY = "sk-gateway-throwaway-0123456789"
CLAUDE, GPT = "claude-sonnet-5-5", "gpt-5.2"
TRIALS = [
    ("builtin", CLAUDE, "anthropic"),
    ("builtin", CLAUDE, "openai-chat"),
    ("builtin", GPT, "openai-chat"),
    ("builtin", GPT, "openai-responses"),
    ("claude-code", CLAUDE, "anthropic"),
    ("opencode", CLAUDE, "openai-chat"),
    ("codex", GPT, "openai-responses"),
]


@contextmanager
def litellm(program: str, stack: Rig) -> Iterator[None]:
    """Run the proxy on loopback, as the endpoint `gateway`."""
    behind = {
        CLAUDE: {"model": f"anthropic/{CLAUDE}", "api_base": stack.model.url, "api_key": API_KEY},
        GPT: {"model": f"openai/{GPT}", "api_base": f"{stack.model.url}/v1", "api_key": OPENAI_KEY},
    }
    config, port = stack.scratch / "litellm.json", free_port()
    models = [{"model_name": name, "litellm_params": params} for name, params in behind.items()]
    config.write_text(json.dumps({"model_list": models, "general_settings": {"master_key": KEY}}))
    command = [program, "--config", str(config), "--host", "127.0.0.1", "--port", str(port)]
    offline = ["LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"]
    env = {"PATH": os.environ["PATH"], "HOME": str(stack.scratch)} | dict.fromkeys(offline, "True")
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as proxy:
        try:
            wait_for(lambda: is_listening(port), seconds=180)
            os.environ["DEVORCH_ENDPOINT_GATEWAY_URL"] = f"http://127.0.0.1:{port}"
            os.environ["DEVORCH_ENDPOINT_GATEWAY_KEY"] = KEY
            yield
        finally:
            proxy.terminate()


def carry_a_task(stack: Rig, shop: Any, engine: str, model: str, api: str) -> str:
    """Return a row of the table."""
    from tests.support.engines import BUILTIN, CLAUDE_CODE, OLDER_CODEX, OPENCODE

    dialects = {each.engine: each for each in (BUILTIN, CLAUDE_CODE, OLDER_CODEX, OPENCODE)}
    dialect = replace(dialects[engine], model=model)
    look = say("Let me look.") + dialect.sh("seq 2000") + dialect.sh("ls")
    stack.model.reset()
    stack.model.script("a", look, dialect.sh("echo fine > a.txt"), dialect.done())
    shop.run("a", **dialect.settings, models={model: {"api": api, "endpoint": "gateway"}})
    assert shop.statuses() == {"a": "in_review"}, shop.task("a").blocked_reason
    assert stack.model.rejections == [], stack.model.rejections
    ledger, bill, run = shop.project.spent_micros, stack.model.bill(), shop.project.runs.get()
    assert 0 <= ledger - round(bill) <= len(stack.model.requests), (ledger, bill)
    cached = run.cached_tokens / run.prompt_tokens
    return f"| {engine} | {model} | {api} | {ledger:,} | {bill:,.1f} | {cached:.0%} |"


if __name__ == "__main__":
    with rig() as stack, litellm(sys.argv[1], stack):
        from devorch.operations.child_processes import SERVICES, ChildProcesses

        print("| Engine | Model | `api` | Ledger | Bill | Cached |\n|---|---|---|---|---|---|")
        with ChildProcesses(SERVICES, on_demand=True) as processes:
            for number, trial in enumerate(TRIALS):
                shop = new_shop(stack, f"shop-{number}", processes)
                print(carry_a_task(stack, shop, *trial), flush=True)
