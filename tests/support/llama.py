"""The real llama.cpp server, running a tiny model that recites a script.

The model predicts each token from the one before it, and nothing else. The chat template ends the
prompt with a cue, a token from which one reply follows. The templating, the parsing of tool calls,
the streaming, the prompt cache and the counting are all the server's own.
"""

import functools
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import gguf
import httpx2
import numpy

from tests.support.replies import call
from tests.support.servers import LLAMA_KEY, require, wait_for

NAME = "scripted"
PRICE = {"input": 3, "cache_read": 1, "output": 10}  # made up, in whole micro-dollars a token
INSTALL = "micromamba create -y -p DIR -c conda-forge 'llama.cpp=*=cpu*', and add DIR/bin to PATH"
START, END = "<|begin|>", "<|stop|>"
BABBLE = [" and so on", " and so forth", " and so on"]  # a loop
LOGGED_CALL = re.compile(
    r"(?s)prompt eval time.*?(\d+) tokens.*?eval time.*?(\d+) tokens"
    r".*?stop processing: n_tokens = (\d+)"
)

CONVERSATION = """
{%- for m in messages %}
    {{- '<|begin|>' + m.role + '\\n' + (m.content or '') }}
    CALLS
    {{- '<|stop|>' }}
{%- endfor %}
"""
CALLS = """
{%- for c in m.tool_calls or [] %}
    {{- '<tool_call>{"name": "' + c.function.name + '", "arguments": ' }}
    {{- c.function.arguments | tojson }}{{ '}</tool_call>' }}
{%- endfor %}
"""
# A reply with no call counts as a turn only if it is from the script.
TURN = """
{%- set reply = namespace(turn=0, cue='') %}
{%- for m in messages if m.role == 'assistant' and (HAS_CALLS or (m.content or '') in SCRIPT) %}
    {%- set reply.turn = reply.turn + 1 %}
{%- endfor %}
{%- set reply.cue = reply.turn if reply.turn < SCRIPT | length else 'over' %}
"""
TOOLS = """
{%- if not tools %}
    {%- set reply.cue = 'plain' %}
{%- endif %}
{%- for tool in tools or [] if tool %}
    {{- '<|begin|>tool offered\\n' }}{{ tool.function | tojson }}{{ '<|stop|>' }}
    {%- if tool.function.name == 'say_ready' %}
        {%- set reply.cue = 'probed' if reply.turn else 'probe' %}
    {%- endif %}
{%- endfor %}
"""
CUE = """
{%- if add_generation_prompt %}
    {{- '<|begin|>assistant\\n<|cue ' ~ reply.cue ~ '|>' }}
{%- endif %}
"""
RULES = {
    "ordinary": "",
    "no-tools": "",
    # Calls and their results do not count, so a user cannot speak right after a result.
    "mistral": """
{%- set due = namespace(role='user') %}
{%- for m in messages if m.role != 'tool' and not m.tool_calls %}
    {%- if m.role == 'assistant' and not m.content %}
        {{- raise_exception('An assistant message needs content or tool calls.') }}
    {%- elif m.role == due.role %}
        {%- set due.role = 'assistant' if m.role == 'user' else 'user' %}
    {%- elif m.role != 'system' or not loop.first %}
        {{- raise_exception('The user and assistant roles must alternate.') }}
    {%- endif %}
{%- endfor %}
""",
    "qwen": """
{%- for m in messages[1:] if m.role == 'system' %}
    {{- raise_exception('A system message may only be at the beginning.') }}
{%- endfor %}
""",
}


class Counts(NamedTuple):
    """Tokens, under the names that a run has for them. The prompt includes what was cached."""

    prompt_tokens: int
    cached_tokens: int
    output_tokens: int

    @property
    def micros(self):
        """What they cost at `PRICE`."""
        uncached = (self.prompt_tokens - self.cached_tokens) * PRICE["input"]
        cached = self.cached_tokens * PRICE["cache_read"]
        return uncached + cached + self.output_tokens * PRICE["output"]


@dataclass
class Llama:
    url: str
    log: Path

    def calls(self):
        """Return the server's counts for each call that it finished, in order."""
        key = {"authorization": f"Bearer {LLAMA_KEY}"}
        metrics = httpx2.get(f"{self.url}/metrics", headers=key, trust_env=False).text
        output = float(re.search(r"(?m)^llamacpp:tokens_predicted_total (\S+)", metrics)[1])
        wait_for(lambda: total(self._logged()).output_tokens >= output)  # the log lags a little
        return self._logged()

    def _logged(self):
        calls = []
        for numbers in LOGGED_CALL.findall(self.log.read_text(errors="replace")):
            uncached, output, held = map(int, numbers)
            prompt = held + 1 - output  # a slot ends with all of a call's tokens but the last
            calls.append(Counts(prompt, prompt - uncached, output))
        return calls


def total(calls):
    return Counts(*map(sum, zip(Counts(0, 0, 0), *calls, strict=True)))


@contextmanager
def llama_server(*script, context=32768, slots=1, template="ordinary", babbles=False, options=()):
    """Serve a model at the `llama` endpoint, which gives these `Turn`s in every conversation.

    The slots share `context` equally. `template` is a key of `RULES`, and `options` are more of the
    server's arguments. The server forces each call to fit an offered tool, so a scripted call that
    does not fit comes out as noise.
    """
    program = require("llama-server", how=INSTALL)
    port = urlsplit(os.environ["DEVORCH_ENDPOINT_LLAMA_URL"]).port
    with tempfile.TemporaryDirectory(prefix="devorch-llama-") as folder:
        model, server = Path(folder, "model.gguf"), f"http://127.0.0.1:{port}"
        write_model(model, script, template, babbles)
        command = [program, "-m", model, "--alias", NAME, "--host", "127.0.0.1", "--port", port]
        command += ["-c", context, "-np", slots, "-t", 1, "--api-key", LLAMA_KEY]
        command += ["--jinja", "--metrics", *options]
        llama = Llama(server, Path(folder, "log"))
        with llama.log.open("w") as log:
            env = {"PATH": os.environ["PATH"], "HOME": folder}
            process = subprocess.Popen(list(map(str, command)), env=env, stdout=log, stderr=log)
        try:
            wait_for(lambda: process.poll() is not None or _is_loaded(server))
            assert process.poll() is None, "llama-server did not start."
            yield llama
        finally:
            process.kill()
            process.wait()
            print(llama.log.read_text(errors="replace")[-6000:])  # shown if the test failed


def _is_loaded(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    return False


def write_model(path, script, template="ordinary", babbles=False):
    texts = [_text_of(turn) for turn in script]
    replies = dict(enumerate(texts)) | {"over": "The script has run out.", "plain": "Yes."}
    probe = {"probe": _text_of(call("say_ready", word="ready")), "probed": "Ready."}
    follows = dict(pairwise(BABBLE))
    for cue, text in (replies | probe).items():
        is_babble = babbles and cue not in probe
        follows[f"<|cue {cue}|>"] = BABBLE[0] if is_babble else _add_reply(text, follows)

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_chat_template(_template(template, texts))
    tokens = _add_vocabulary(writer, follows)
    _add_weights(writer, tokens, follows)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _text_of(turn):
    # The server has no namespaces, so a tool that is in one goes by its flat name.
    calls = [{"name": name.replace(".", "__"), "arguments": given} for name, given in turn.calls]
    return turn.text + "".join(f"<tool_call>{json.dumps(c)}</tool_call>" for c in calls)


def _template(kind, texts):
    if kind == "no-tools":
        parts = TURN.replace("HAS_CALLS", "false"), CONVERSATION.replace("CALLS", "")
    else:
        parts = TURN.replace("HAS_CALLS", "m.tool_calls"), TOOLS
        parts += (CONVERSATION.replace("CALLS", CALLS),)
    whole = "".join([RULES[kind], *parts, CUE]).strip()
    return whole.replace("SCRIPT", json.dumps(texts, ensure_ascii=False))


def _add_reply(text, follows):
    """Cut a reply into tokens, each of which has only one that follows it. Return the first."""
    for size in range(8, len(text) + 9):
        pieces = [text[start : start + size] for start in range(0, len(text), size)] + [END]
        known = dict(follows)
        if all(known.setdefault(piece, then) == then for piece, then in pairwise(pieces)):
            follows.update(known)
            return pieces[0]
    raise ValueError(f"This reply is also a piece of another: {text}")


@functools.cache
def _common_words():
    """Return the beginnings of our own words, enough for 3 to 4 characters a token."""
    root = Path(__file__).parents[2]
    files = sorted([*root.glob("docs/*.md"), *root.glob("agents/*.py")])
    text = "".join(file.read_text() for file in files)
    words = Counter(re.findall(r"[ _.]?[A-Za-z]+| ?[^\w\s]{1,3}\n?| {2,16}", text))
    common = [word for word, _ in words.most_common(6000)]
    common += [word.strip() for word in common] + ['": "', '", "', '": {"', '"}, "']
    return [word[:end] for word in common for end in range(1, len(word) + 1)]


def _add_vocabulary(writer, follows):
    kind = gguf.TokenType
    control = [START, END, *(token for token in follows if token.startswith("<|cue "))]
    tokens = dict.fromkeys([*_common_words(), *follows], kind.NORMAL)
    tokens |= {f"<0x{byte:02X}>": kind.BYTE for byte in range(256)}
    tokens |= dict.fromkeys(control, kind.CONTROL) | {"<unk>": kind.UNKNOWN}
    numbers = {token: number for number, token in enumerate(tokens)}
    writer.add_tokenizer_model("llama")
    # This tokenizer has a sign of its own for a space, and joins the best scoring pair first.
    writer.add_token_list([t if t in control else t.replace(" ", "▁") for t in tokens])
    writer.add_token_scores([float(len(token)) for token in tokens])
    writer.add_token_types(list(tokens.values()))
    writer.add_bos_token_id(numbers[START])
    writer.add_eos_token_id(numbers[END])
    writer.add_unk_token_id(numbers["<unk>"])
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    return numbers


def _add_weights(writer, tokens, follows):
    """Give each token of the script an axis, which the output maps to the token that follows."""
    width, head = len(follows) + 1, 32
    embedding, output = numpy.zeros((2, len(tokens), width), numpy.float32)
    embedding[:, 0], output[tokens[END], 0] = 1, 100  # any other token ends the reply
    for axis, (token, then) in enumerate(follows.items(), 1):
        embedding[tokens[token], [0, axis]] = 0, 1
        output[tokens[then], axis] = 100
    writer.add_context_length(131072)
    writer.add_embedding_length(width)
    writer.add_block_count(1)
    writer.add_feed_forward_length(head)
    writer.add_head_count(1)
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", output)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", numpy.ones(width, numpy.float32))
    # The one block is all zeros, so it passes the last token through.
    for name in ("attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"):
        writer.add_tensor(f"blk.0.{name}.weight", numpy.zeros((head, width), numpy.float32))
    for name in ("attn_output", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", numpy.zeros((width, head), numpy.float32))
