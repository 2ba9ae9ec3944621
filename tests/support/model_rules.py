"""Helpers shared by the model stand-in's three wire formats."""

import json

EFFORTS = ("low", "medium", "high", "xhigh", "max")
SHORTEST_CACHED = 1024


class Rejected(Exception):
    pass


def check(condition, message):
    if not condition:
        raise Rejected(message)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def event(kind, **data):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()
