"""What the stand-in's three formats share."""

import json

EFFORTS = ("low", "medium", "high", "xhigh", "max")
SHORTEST_CACHED = 1024


class Rejected(Exception):
    pass


def check(holds, message):
    if not holds:
        raise Rejected(message)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def event(kind, **data):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()
