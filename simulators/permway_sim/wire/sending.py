"""Plays traffic through its outlets, on one clock."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from permway_sim.wire.outlets import Outlet, Pty
from permway_sim.wire.serial_traffic import binary_traffic
from permway_sim.wire.traffic import Columns, Traffic

_STEP_S = 0.004
_MAX_PACKETS = 2000
# A reader empties a port's buffer just after opening it.
_OPENING_S = 0.3


class Sender:
    """A thread that starts once every outlet has a listener. `finished` is set when all has been sent."""

    def __init__(self, wires: Sequence[tuple[Traffic[Any], Outlet[Any]]], speedup: float = 1.0) -> None:
        self.finished = threading.Event()
        # On the monotonic clock: when the log's first sample was taken.
        self.started_s: float | None = None
        self._failure: Exception | None = None
        # Held while sending, so that a cable can be pulled between two packets.
        self.lock = threading.Lock()
        self._wires = wires
        self._speedup = speedup
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="permway-wire", daemon=True)
        self._stack = ExitStack()

    @property
    def sources(self) -> list[dict[str, Any]]:
        """The agent's [[sources]] tables."""
        return [traffic.source | outlet.link for traffic, outlet in self._wires]

    def __enter__(self) -> Self:
        with self._stack as stack:
            for _, outlet in self._wires:
                stack.callback(outlet.unplug)
                outlet.plug()
            self._thread.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(1.0)
        self._stack.close()

    def wait(self) -> None:
        """Until all has been sent, and the reader has had time to take it."""
        self.finished.wait()
        if self._failure is not None:
            raise ConnectionError(f"sending failed: {self._failure}") from self._failure
        time.sleep(_OPENING_S)

    def _run(self) -> None:
        try:
            self._send()
        # Whatever a driver raises is for the owner of this thread to report.
        except Exception as error:
            self._failure = error
        self.finished.set()

    def _send(self) -> None:
        while sum(outlet.has_listener() for _, outlet in self._wires) < len(self._wires):
            if self._stopping.wait(0.02):
                return
        self._stopping.wait(_OPENING_S)
        self.started_s = time.monotonic()
        sent, totals = [0] * len(self._wires), [len(traffic.due_s) for traffic, _ in self._wires]
        while sent != totals and not self._stopping.wait(_STEP_S):
            for number, (traffic, outlet) in enumerate(self._wires):
                now_s = (time.monotonic() - self.started_s) * self._speedup
                due = min(int(traffic.due_s.searchsorted(now_s, side="right")), sent[number] + _MAX_PACKETS)
                if due > sent[number]:
                    with self.lock:
                        outlet.send(traffic.encode(sent[number], due))
                    sent[number] = due


class SerialTrain(Sender):
    """A whole log through one serial port, at any pace and without loss."""

    def __init__(self, columns: Columns, speedup: float = 1.0) -> None:
        folder = TemporaryDirectory(prefix="permway-")
        port = Pty(Path(folder.name) / "sensors", patient=True)
        super().__init__([(binary_traffic(columns, rows_per_frame=50), port)], speedup)
        self._stack.enter_context(folder)
        self.source = self.sources[0] | {"clock": "device", "silence_s": 2.0}
