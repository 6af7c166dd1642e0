"""The CAN source: receives frames through python-can. Nothing here can send one."""

import logging
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import can
import numpy as np

from permway.config.sources import CanSource
from permway.errors import InputError
from permway.sources.live.adapter import Adapter
from permway.sources.live.can_signals import Key, map_signals

MAX_READ_FRAMES = 5000
RECEIVE_BUFFER_BYTES = 4_000_000
# From linux/can/error.h. socketcand passes the same bits on.
BUS_OFF_BIT = 0x40
# How each driver is told not even to acknowledge. For SocketCAN that is set with `ip link`.
LISTEN_ONLY: dict[str, dict[str, Any]] = {
    "slcan": {"listen_only": True},
    "pcan": {"state": can.BusState.PASSIVE},
    "kvaser": {"driver_mode": False},
    "vector": {"listen_only": True},
}


@dataclass(frozen=True, slots=True)
class Frames:
    """One read. The frames' stamps are the driver's, and `wall_s` is the system clock at its end."""

    messages: list[can.Message]
    wall_s: float
    span_s: float

    def __len__(self) -> int:
        return len(self.messages)


class CanBus(Adapter[Frames]):
    backlog_limit = 50_000

    def __init__(self, name: str, config: CanSource) -> None:
        super().__init__(name, f"{config.interface} {config.channel}")
        if config.interface not in can.VALID_INTERFACES:
            known = ", ".join(sorted(can.VALID_INTERFACES))
            raise InputError(f"source {name}: '{config.interface}' is no CAN interface; choose from {known}")
        self._config = config
        self._groups = map_signals(name, config, self.counts)
        self.streams = [group.stream for groups in self._groups.values() for group in groups]
        # Some drivers warn of every read that ends inside a frame. Their failures reach us as exceptions.
        logging.getLogger("can").setLevel(logging.CRITICAL)

    @contextmanager
    def connect(self) -> Iterator[Callable[[], Frames]]:
        with can.Bus(ignore_config=True, **self._bus_arguments()) as bus:
            if isinstance(raw := getattr(bus, "socket", None), socket.socket):
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
            receive, read_s = bus.recv, time.monotonic()

            def read() -> Frames:
                nonlocal read_s
                before_s, read_s, messages = read_s, time.monotonic(), []
                for _ in range(MAX_READ_FRAMES):
                    if (message := receive(0)) is None:
                        break
                    if message.is_error_frame and message.arbitration_id & BUS_OFF_BIT:
                        raise ConnectionError("bus-off")
                    messages.append(message)
                return Frames(messages, time.time(), time.monotonic() - before_s)

            yield read

    def restart(self) -> None:
        """Frames stand alone."""

    def parse(self, chunks: Sequence[tuple[float, Frames]]) -> None:
        received: defaultdict[Key, list[tuple[float, bytearray]]] = defaultdict(list)
        for arrival_s, frames in chunks:
            for message in frames.messages:
                if message.is_error_frame:
                    self.counts["error_frames"] += 1
                    self.trouble = "error frames arrive: check the bit rate and the termination"
                elif (key := (message.arbitration_id, message.is_extended_id)) in self._groups:
                    # A stamp counts only if it falls within this read: the system clock may have stepped.
                    age_s = frames.wall_s - message.timestamp
                    stamp_s = arrival_s - age_s if 0 <= age_s <= frames.span_s else arrival_s
                    if not message.is_remote_frame:
                        received[key].append((stamp_s, message.data))
        for key, stamped in received.items():
            self._decode(key, stamped)

    def _decode(self, key: Key, stamped: list[tuple[float, bytearray]]) -> None:
        message = self._groups[key][0].message
        whole = [frame for frame in stamped if len(frame[1]) >= message.length]
        if len(whole) < len(stamped):
            self.counts["bad_frames"] += len(stamped) - len(whole)
            self.trouble = f"{message.name} is shorter than the {message.length} bytes in the DBC"
        if not whole:
            return
        stamps_s, payloads = zip(*whole, strict=True)
        data = b"".join(payloads)
        if len(data) > len(whole) * message.length:
            data = b"".join(payload[: message.length] for payload in payloads)
        for group in self._groups[key]:
            group.add(np.array(stamps_s), np.frombuffer(data, np.uint8).reshape(len(whole), -1))

    def _bus_arguments(self) -> dict[str, Any]:
        config = self._config
        arguments: dict[str, Any] = {"interface": config.interface, "channel": config.channel}
        if config.bitrate:
            arguments["bitrate"] = config.bitrate
        if config.fd or any(groups[0].message.length > 8 for groups in self._groups.values()):
            arguments["fd"] = True
        if config.listen_only:
            arguments |= LISTEN_ONLY.get(config.interface, {})
        if config.interface == "socketcan":
            # The kernel then spares us the rest of a busy bus. Other drivers would filter slowly, in Python.
            arguments["can_filters"] = [
                {"can_id": frame_id, "can_mask": 0x1FFFFFFF if extended else 0x7FF, "extended": extended}
                for frame_id, extended in self._groups
            ]
        return arguments | config.options
