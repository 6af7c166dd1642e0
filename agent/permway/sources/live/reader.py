"""The thread that keeps one device open and stamps what arrives."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from errno import EAGAIN
from typing import Generic

from permway.sources.live.adapter import Adapter, Chunk

# No multiple of a USB adapter's 16 ms or of a round frame rate, so some reads fall just after a burst.
POLL_S = 0.0233
# A loose plug is back at once. An absent device is tried less often.
FIRST_RETRY_S = 0.25
LAST_RETRY_S = 2.0
# A bus-off or a half-open connection shows only as silence.
REOPEN_AFTER_SILENCES = 5


class Reader(threading.Thread, Generic[Chunk]):
    """A full backlog loses its oldest chunks. With `lossless` it waits instead, and so does the sender."""

    def __init__(
        self, adapter: Adapter[Chunk], now_s: Callable[[], float], silence_s: float, lossless: bool
    ) -> None:
        super().__init__(name=f"permway-{adapter.name}", daemon=True)
        self.is_open = False
        self.failure: str | None = None
        # Whatever arrived before this has been queued.
        self.polled_s = 0.0
        self.reopens = self.overruns = 0
        self.stopping = False
        self._adapter = adapter
        self._now_s = now_s
        self._reopen_after_s = REOPEN_AFTER_SILENCES * silence_s
        self._lossless = lossless
        self._lock = threading.Lock()
        self._chunks: deque[tuple[float, Chunk, bool]] = deque()
        self._backlog = 0
        # Free while a prompt waits. A bare lock is the cheapest thing to wait on, forty times a second.
        self._prompted = threading.Lock()
        self._prompted.acquire()

    def prompt(self) -> None:
        """Read now, without waiting for the next turn."""
        if self._prompted.locked():
            self._prompted.release()

    def take(self) -> deque[tuple[float, Chunk, bool]]:
        """The chunks so far, each with its arrival time and whether something is missing before it."""
        with self._lock:
            chunks, self._chunks, self._backlog = self._chunks, deque(), 0
        return chunks

    def run(self) -> None:
        """Read until stopped, and open the device again whenever it fails."""
        retry_s = FIRST_RETRY_S
        while not self.stopping:
            try:
                with self._adapter.connect() as read:
                    self.reopens += self.failure is not None
                    self.is_open, self.failure, retry_s = True, None, FIRST_RETRY_S
                    self._read_until_stopped(read)
            # Drivers raise errors of every type, and none of them may end the attempts.
            except Exception as error:
                self.is_open, self.failure = False, f"{self._adapter.place}: {_cause(error)}"
            resume_s, retry_s = self._now_s() + retry_s, min(2 * retry_s, LAST_RETRY_S)
            while not self.stopping and self._now_s() < resume_s:
                time.sleep(FIRST_RETRY_S / 2)

    def _read_until_stopped(self, read: Callable[[], Chunk]) -> None:
        heard_s, after_break = self._now_s(), True
        while not self.stopping:
            began_s = self._now_s()
            if self._lossless and self._backlog > self._adapter.backlog_limit // 16:
                heard_s = began_s
            elif len(chunk := read()):
                heard_s = self._now_s()
                self.put(heard_s, chunk, after_break)
                after_break = False
            elif began_s - heard_s > self._reopen_after_s:
                raise TimeoutError(f"nothing received for {self._reopen_after_s:g} s")
            self.polled_s = began_s
            self._prompted.acquire(timeout=POLL_S)

    def put(self, arrival_s: float, chunk: Chunk, after_break: bool) -> None:
        """Queue a chunk. Beyond the adapter's backlog limit, the oldest are dropped."""
        with self._lock:
            self._chunks.append((arrival_s, chunk, after_break))
            self._backlog += len(chunk)
            while self._backlog > self._adapter.backlog_limit and len(self._chunks) > 1:
                self._backlog -= len(self._chunks.popleft()[1])
                self._chunks[0] = (*self._chunks[0][:2], True)
                self.overruns += 1


def _cause(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.errno or error.errno < 0:
        return str(error) or type(error).__name__
    return "in use by another program" if error.errno == EAGAIN else os.strerror(error.errno)
