"""git over HTTP, for a stand-in that holds bare repositories."""

import email
import os
import subprocess


def serve_git(http, root):
    path, _, query = http.path.partition("?")
    env = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "REQUEST_METHOD": http.command,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "REMOTE_USER": "bot",
        "CONTENT_TYPE": http.headers.get("content-type", ""),
        "GIT_PROTOCOL": http.headers.get("git-protocol", ""),
        "HTTP_CONTENT_ENCODING": http.headers.get("content-encoding", ""),
    }
    ran = subprocess.run(["git", "http-backend"], input=http.content, env=env, capture_output=True)
    head, _, body = ran.stdout.partition(b"\r\n\r\n")
    headers = email.message_from_bytes(head)
    status = int(headers.get("Status", "200")[:3])
    return http.send(status, body, content_type=headers.get("Content-Type", ""))
