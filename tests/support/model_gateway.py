"""Chat as Gemini and a gateway to Claude speak it, for the stand-in. Both sign their replies."""

import json

from tests.support.model_anthropic import MessagesPrompt
from tests.support.model_openai import ChatPrompt
from tests.support.model_rules import blocks_of, check

THOUGHT = ("Let me ", "think.")


def _signature(call):
    return f"signed-{call['id']}"


def _extra_content(call):
    return {"google": {"thought_signature": _signature(call)}}


def _reasoning(**fields):
    return {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, **fields}


class GatewayPrompt(ChatPrompt):
    def __init__(self, body):
        super().__init__(body)
        self.is_gemini = body["model"].startswith("gemini")

    def _validate_conversation(self):
        super()._validate_conversation()
        for message in self.body["messages"]:
            for call in message.get("tool_calls", [])[:1]:
                if self.is_gemini:
                    is_signed = call.get("extra_content") == _extra_content(call)
                    check(is_signed, "Function call is missing a thought_signature.")
                else:
                    whole = _reasoning(text="".join(THOUGHT), signature=_signature(call))
                    check(message.get("reasoning_details") == [whole], "Invalid signature.")

    def reply(self, turn, server):
        """Claude caches only up to a marker, and charges more for what it writes there."""
        if self.is_gemini:
            return super().reply(turn, server)
        messages = [
            {"role": each["role"], "content": blocks_of(each.get("content") or "")}
            for each in self.body["messages"]
        ]
        claude = MessagesPrompt(self.body | {"messages": messages})
        check(len(claude.markers) <= 4, "At most 4 blocks may have cache_control.")
        counted = claude.usage(server.cache)
        read, written = counted["cache_read_input_tokens"], counted["cache_creation_input_tokens"]
        whole, (*_, output) = super().reply(turn, server)
        whole["usage"] |= {
            "prompt_tokens": claude.tokens,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            "total_tokens": claude.tokens + output,
        }
        return whole, [counted["input_tokens"], read, written, 0, output]

    def _whole(self, turn, stop, thinks):
        return super()._whole(turn, stop, thinks=False)

    def events(self, whole, cut):
        def chunk(delta, reason=None, **more):
            choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
            return (
                f"data: {json.dumps({'id': whole['id'], 'choices': choices} | more)}\n\n".encode()
            )

        [choice] = whole["choices"]
        calls = choice["message"].get("tool_calls", [])
        yield b": still working\n\n"
        if calls and not self.is_gemini:
            for text in THOUGHT:
                yield chunk({"reasoning": text, "reasoning_details": [_reasoning(text=text)]})
            yield chunk({"reasoning_details": [_reasoning(signature=_signature(calls[0]))]})
        yield chunk({"role": "assistant", "content": choice["message"]["content"]})
        for index, call in enumerate(calls):
            if not self.is_gemini:
                yield chunk({"tool_calls": [call | {"index": index}]})
            else:  # it numbers no call, and signs only the first
                signed = {"extra_content": _extra_content(call)} if index == 0 else {}
                yield chunk({"tool_calls": [call | signed]})
        yield chunk({}, "stop" if self.is_gemini else choice["finish_reason"], usage=whole["usage"])
        yield b"data: [DONE]\n\n"
