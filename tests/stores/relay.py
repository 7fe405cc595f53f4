"""A TCP relay on loopback, to put between a store and its server, which can count and can fail."""

import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.trips = self.connections = 0
        self.received = bytearray()
        """All that the server has sent."""
        self.on_request = self.on_reply = lambda data: data
        """Each gives what to pass on of a piece, or None to hang up."""
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_next_reply(self, meanwhile=lambda: None):
        """The server gets the next request and answers it. The client is then cut off."""

        def lose(data):
            self.on_reply = lambda data: data
            meanwhile()

        self.on_reply = lose

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self.connections += 1
                self._sockets += near, far
                last_was_request = [False]
                for ends in (near, far, True), (far, near, False):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=[*ends, last_was_request], daemon=True).start()

    def _copy(self, source, sink, is_request, last_was_request):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.trips += is_request and not last_was_request[0]
                last_was_request[0] = is_request
                self.received += b"" if is_request else data
                if (data := (self.on_request if is_request else self.on_reply)(data)) is None:
                    break
                sink.sendall(data)
        _hang_up(source, sink)

    def close(self):
        _hang_up(*self._sockets)
        for each in self._sockets:
            each.close()


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


@contextmanager
def relaying(url):
    relay = Relay(url)
    try:
        yield relay
    finally:
        relay.close()
