"""Offer a Responses request's namespaced tools as plain ones, and translate the calls back.

Codex puts devorch's tools in a namespace, which servers other than OpenAI's skip without a word.
"""

import json
import re

from agents.models.wire import Json

Names = dict[str, Json]
"""The `namespace` and `name` of each namespaced tool, by its plain name."""

JSON_LINE = re.compile(rb"^(data: ?|)(\{.*\})(?=\r?$)", re.MULTILINE)


def names_in(body: Json) -> Names:
    return {
        _plain_name(group["name"], tool["name"]): {"namespace": group["name"], "name": tool["name"]}
        for group in body.get("tools", [])
        if group.get("type") == "namespace"
        for tool in group["tools"]
    }


def flattened(body: Json) -> Json:
    tools = []
    for tool in body.get("tools", []):
        if tool["type"] == "namespace":
            tools += [_renamed(member | {"namespace": tool["name"]}) for member in tool["tools"]]
        else:
            tools.append(tool)
    return (
        body | {"input": list(map(_renamed, body["input"]))} | ({"tools": tools} if tools else {})
    )


def restored(reply: bytes, names: Names) -> bytes:
    """Return whole events of a reply, with each call of one of these tools in its namespace."""

    def restore(item: Json) -> Json:
        is_call = item.get("type") in ("function_call", "custom_tool_call")
        return item | names.get(item.get("name", ""), {}) if is_call else item

    def rewrite(line: re.Match[bytes]) -> bytes:
        return line[1] + json.dumps(json.loads(line[2], object_hook=restore)).encode()

    return JSON_LINE.sub(rewrite, reply) if any(name.encode() in reply for name in names) else reply


def _renamed(item: Json) -> Json:
    if not item.get("namespace"):
        return item
    plain = {name: value for name, value in item.items() if name != "namespace"}
    return plain | {"name": _plain_name(item["namespace"], item["name"])}


def _plain_name(namespace: str, name: str) -> str:
    return f"{namespace}__{name}"
