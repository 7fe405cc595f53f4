"""An HTTP server on the loopback interface, for stand-ins of outside services."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Any
    body: bytes


@dataclass
class Reply:
    body: Any
    """Bytes, or anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)


@contextmanager
def serving(answer):
    """Serve `answer(request) -> Reply`. Yields the server, with its `.url` and the `.requests` that it got."""

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(
                request := Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
            )
            reply = answer(request)
            content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            with suppress(ConnectionError):
                self.send_response(reply.status)
                for name, value in {"Content-Length": len(content), **reply.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        do_CONNECT = do_GET = do_PUT = do_POST = handle_request

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
