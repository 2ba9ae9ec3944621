"""Tasks on the real llama.cpp server, whose model recites a script."""

from dataclasses import replace

import pytest

from tests.support.engines import BUILTIN, OLDER_CODEX
from tests.support.llama import NAME, PRICE, Counts, llama_server, total
from tests.support.replies import done, say, sh, write
from tests.support.servers import LLAMA_KEY


@pytest.fixture
def deliver(devorch, repo, sandbox):
    """Run a task to its PR, and check the ledger against the server's counts."""

    def deliver(dialect, api, *script):
        models = {NAME: {"api": api, "context_window": 32768, **PRICE}}
        repo.describe("shop", "a", models=models, **replace(dialect, model=NAME).settings)
        with llama_server(*script) as llama:
            addresses = {"ANTHROPIC_BASE_URL": llama.url, "OPENAI_BASE_URL": f"{llama.url}/v1"}
            devorch("run", **addresses, ANTHROPIC_API_KEY=LLAMA_KEY, OPENAI_API_KEY=LLAMA_KEY)
            calls = llama.calls()
        assert devorch.query("select status from devorch_task") == [("in_review",)]
        assert "a.txt" in devorch("show", 1).stdout
        assert devorch.query("select spent_micros from devorch_project") == [(total(calls).micros,)]
        # On OpenAI's formats the tiny call comes first, which belongs to no task.
        used = total(calls if api == "anthropic" else calls[1:])
        assert devorch.query(f"select {', '.join(Counts._fields)} from devorch_run") == [used]
        assert devorch.query("select spent_micros from devorch_task") == [(used.micros,)]
        assert used.prompt_tokens > used.cached_tokens > 0

    return deliver


@pytest.mark.parametrize("api", ["anthropic", "openai-chat", "openai-responses"])
def test_the_loop_delivers_a_task_and_the_ledger_equals_the_servers_counts(deliver, api):
    deliver(BUILTIN, api, say("Let me look.") + sh("ls") + sh("seq 200"), write("a.txt"), done())


def test_codex_delivers_a_task_and_the_ledger_equals_the_servers_counts(deliver):
    deliver(OLDER_CODEX, "openai-responses", OLDER_CODEX.sh("echo fine > a.txt"), say("Did it."))
