"""A server for one page, which only this machine can reach, and only through its link."""

import json
import os
import secrets
import socketserver
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

LOOPBACK = "127.0.0.1"
LONGEST_REQUEST = 1 << 20  # an answer may name every tag

Action = Callable[..., object]  # from the fields of a request to its reply


class Server(socketserver.ThreadingTCPServer):
    """`page` makes the page from the nonce that its script and style need. The script posts JSON to `actions`."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, page: Callable[[str], bytes], actions: Mapping[str, Action]) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.page, self.actions, self.token = page, actions, secrets.token_urlsafe(24)
        self.hosts = [f"{name}:{self.server_address[1]}" for name in (LOOPBACK, "localhost")]
        self.link = f"http://{self.hosts[0]}/{self.token}/"
        self.replying: set[threading.Thread] = set()
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        """Replies that are under way get a moment to arrive."""
        self.shutdown()
        self.server_close()
        for thread in self.replying.copy():
            thread.join(1)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30  # browsers open connections that they never use

    def handle(self) -> None:
        with suppress(ConnectionError):  # a tab was closed
            super().handle()
        self.server.replying.discard(threading.current_thread())

    def do_GET(self) -> None:
        if self._asks_for() != "":
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the whole link that spr fix printed.")
        nonce = secrets.token_urlsafe(16)
        allowed = f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; connect-src 'self'; "
        return self._reply(HTTPStatus.OK, "text/html", self.server.page(nonce), allowed)

    def do_POST(self) -> None:
        action = self.server.actions.get(self._asks_for() or "")
        if action is None:
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the whole link that spr fix printed.")
        self.server.replying.add(threading.current_thread())
        try:
            length = int(self.headers.get("Content-Length", 0))
            reply = action(**json.loads(self.rfile.read(length if 0 < length <= LONGEST_REQUEST else 0)))
        except (TypeError, ValueError, LookupError):
            return self._refuse(HTTPStatus.BAD_REQUEST, "The page sends no such request.")
        return self._reply(HTTPStatus.OK, "application/json", json.dumps(reply).encode())

    def _asks_for(self) -> str | None:
        """What follows the token. None without it, or for another site, even one whose name leads to this address."""
        host, (token, _, name) = self.headers.get("Host"), self.path.removeprefix("/").partition("/")
        is_own = host in self.server.hosts and self.headers.get("Origin") in (None, f"http://{host}")
        return name if is_own and secrets.compare_digest(token.encode(), self.server.token.encode()) else None

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._reply(status, "text/plain", reason.encode())

    def _reply(self, status: HTTPStatus, kind: str, body: bytes, allowed: str = "") -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": (
                f"default-src 'none'; {allowed}base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
            ),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal is the command's."""


def open_browser(link: str) -> None:
    """From a process with no terminal, so that no text browser is chosen or can take it, and Ctrl-C closes none."""

    def run() -> None:
        words, null = [sys.executable, "-I", "-m", "webbrowser", "-t", link], subprocess.DEVNULL
        names = {name: value for name, value in os.environ.items() if name != "TERM"}
        with suppress(OSError):  # the link is printed too
            subprocess.run(words, stdin=null, stdout=null, stderr=null, env=names, start_new_session=True, check=False)

    threading.Thread(target=run, daemon=True).start()
