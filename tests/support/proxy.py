"""A loopback TCP proxy that misbehaves as a mobile link does."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """`cut_after_bytes` cuts every connection in mid-send. `freeze_after_bytes` leaves one half-open."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._frozen = set()
        self.port = self._listener.getsockname()[1]
        self.cut_after_bytes = self.freeze_after_bytes = None
        self.cuts = self.connections = self.carried_bytes = self.swallowed_bytes = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self._sockets):
            _hang_up(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    broker = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                self._sockets += [client, broker]
                self.connections += 1
                for ends in ((client, broker, True), (broker, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, upstream):
        total = 0
        with suppress(OSError):
            while data := source.recv(65536):
                if self.freeze_after_bytes is not None and total > self.freeze_after_bytes:
                    self._frozen, self.freeze_after_bytes = {source, sink}, None
                if source in self._frozen:
                    self.swallowed_bytes += len(data)
                    continue
                limit = self.cut_after_bytes
                if upstream and limit is not None and total + len(data) > limit:
                    sink.sendall(data[: max(0, limit - total)])
                    self.cuts += 1
                    break
                sink.sendall(data)
                total += len(data)
                self.carried_bytes += len(data)
        if source not in self._frozen:
            _hang_up(source)
            _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
