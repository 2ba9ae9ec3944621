"""kombu's filesystem transport, made safe for several writers and readers."""

import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    """Keeps each queue in a folder. Unlike kombu's, it never exposes a half-written message."""

    supports_fanout = False  # bindings then stay in memory, and need no shared file

    def _folder(self, queue: str) -> Path:
        return Path(self.data_folder_in, queue)

    def _messages(self, queue: str) -> list[Path]:
        return sorted(file for file in self._folder(queue).iterdir() if file.suffix == ".msg")

    def _new_queue(self, queue: str, **options: Any) -> None:
        self._folder(queue).mkdir(parents=True, exist_ok=True)

    def _put(self, queue: str, payload: Any, **options: Any) -> None:  # type: ignore[override]
        self._new_queue(queue)
        draft = self._folder(queue) / f"{time.time_ns()}-{uuid.uuid4().hex}.draft"
        draft.write_text(dumps(payload))
        draft.rename(draft.with_suffix(".msg"))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for message in self._messages(queue):
            try:
                content = message.read_bytes()
                message.unlink()  # of two readers, only one gets past this
                return loads(content)
            except (FileNotFoundError, ValueError):  # taken, or emptied by a power cut
                continue
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._messages(queue))


class Transport(filesystem.Transport):
    Channel = Channel

    _last_message = 0.0

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        # The next step's message usually follows soon, so poll quickly for a second after each.
        is_busy = time.monotonic() - self._last_message < 1
        self.polling_interval = 0.003 if is_busy else 0.05
        # The worker sends acknowledgements and notices SIGTERM only between two of these calls.
        super().drain_events(connection, min(timeout or 0.2, 0.2))  # type: ignore[no-untyped-call]
        self._last_message = time.monotonic()
