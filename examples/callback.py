#!/usr/bin/env python3
"""A callback for observers and RabbitHub subscriptions, which prints each result once: `callback.py [PORT]`."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

last_cursors: dict[str, str] = {}


class Callback(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        """Agrees to any subscription."""
        self.answer(parse_qs(urlsplit(self.path).query).get("hub.challenge", [""])[0])

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        cursor = self.headers.get("Gridtide-Cursor", "")
        # After a failure a result may come again. Cursors only grow.
        if not cursor or cursor > last_cursors.get(self.path, ""):
            last_cursors[self.path] = cursor
            sys.stdout.write(f"{self.path} {body.decode(errors='replace').strip()}\n")
            sys.stdout.flush()
        self.answer("")

    def answer(self, text: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9000), Callback)
print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
