"""Serial ports and TCP connections, read in bulk."""

import os
import select
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import serial

# Bounds one read, so that a flood cannot hold the thread.
MAX_READ_BYTES = 262_144
# Asking for more at once would have the allocator map fresh pages for each read.
_ONE_READ_BYTES = 65_536
# A serial port hands over just under 4 kB at a time. After a shorter read, nothing more is waiting.
_FULL_TERMINAL_BYTES = 4000
# The server is on the train's own network.
CONNECT_TIMEOUT_S = 3.0
# Waiting for the first byte spares a slow device, such as a receiver, most wake-ups.
FIRST_BYTE_MS = 200


@contextmanager
def serial_port(path: Path, baud: int) -> Iterator[Callable[[], bytes]]:
    """Hold a port exclusively, and give the function that reads what has arrived."""
    # Two readers would each get half of the bytes.
    with serial.Serial(str(path), baud, timeout=0, exclusive=True) as port:
        yield partial(_drain, _poller(port.fileno()), port.fileno())


@contextmanager
def tcp_stream(
    host: str, port: int, greet: Callable[[socket.socket], None] | None = None
) -> Iterator[Callable[[], bytes]]:
    """Connect, greet the server if it needs that, and give the function that reads what has arrived."""
    with socket.create_connection((host, port), CONNECT_TIMEOUT_S) as connection:
        if greet:
            greet(connection)
        yield partial(_drain, _poller(connection.fileno()), connection.fileno())


def _poller(descriptor: int) -> "select.poll":
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return poller


def _drain(poller: "select.poll", descriptor: int) -> bytes:
    data = b""
    while len(data) < MAX_READ_BYTES and poller.poll(0 if data else FIRST_BYTE_MS):
        more = os.read(descriptor, _ONE_READ_BYTES)
        if not more and not data:
            raise ConnectionError("disconnected")
        data += more
        if len(more) < _FULL_TERMINAL_BYTES:
            break
    return data
