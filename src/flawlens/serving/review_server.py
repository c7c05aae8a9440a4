"""The review page's server. Only this computer can reach it, and only a page that knows its secret address."""

import os
import secrets
import threading
from contextlib import ExitStack
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.core.output_folders import PICTURES
from flawlens.inspection.review.actions import Action
from flawlens.media.file_digest import read_input
from flawlens.media.image_ops import encode_jpeg, rescale
from flawlens.reporting.inspection_files import out_of_date
from flawlens.reporting.inspection_report import Report
from flawlens.workflows.review import decide, open_review, sole_review

MAX_REQUEST_BYTES = 100_000
MAX_PHOTO_SIDE = 12_000  # pixels that a browser is sent
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ReviewServer(ThreadingHTTPServer):
    """Serves the folder `results` on loopback, at `port` or any free one. It holds the review lock until closed."""

    allow_reuse_address = os.name != "nt"  # on Windows it would let two servers share a port

    def __init__(self, results: PathLike, port: int = 0) -> None:
        self.folder = Path(results)
        self.prefix = f"/{secrets.token_urlsafe(24)}/"
        self.writing = threading.Lock()
        with ExitStack() as self._held:
            self._held.enter_context(sole_review(results))
            self.inspection = open_review(results)
            try:
                super().__init__(("127.0.0.1", port), _Handler)
            except OSError as error:
                raise FlawlensError(f"Port {port} cannot be used: {error.strerror}. Leave out --port.") from error
            self._held = self._held.pop_all()  # until the server is closed

    def server_close(self) -> None:
        super().server_close()
        self._held.close()

    @property
    def url(self) -> str:
        """The page's address, with its secret."""
        return f"http://127.0.0.1:{self.server_port}{self.prefix}"


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        server = self.server
        match self._route():
            case [""]:
                with server.writing:
                    server.inspection = open_review(server.folder)
                self._send(Report(server.inspection, server.folder).review_page().encode(), "text/html; charset=utf-8")
            case [folder, name] if folder == PICTURES and name.removesuffix(".jpg").isalnum():
                self._send((server.folder / PICTURES / name).read_bytes(), "image/jpeg")
            case ["photo", place] if place.isdecimal() and int(place) < len(server.inspection.inputs):
                pixels = read_input(server.inspection, server.inspection.inputs[int(place)])
                scale = min(1, MAX_PHOTO_SIDE / max(pixels.shape))
                self._send(encode_jpeg(rescale(pixels, scale), quality=95), "image/jpeg")
            case _:
                self._refuse(HTTPStatus.NOT_FOUND, "Open the address that `flawlens review` printed.")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        match self._route():
            case ["decide", inspection_id] if length.isdecimal() and int(length) <= MAX_REQUEST_BYTES:
                action: Action = msgspec.json.decode(self.rfile.read(int(length)), type=Action)
                with self.server.writing:
                    inspection = self.server.inspection = decide(self.server.folder, inspection_id, action)
                    stale = out_of_date(self.server.folder)
                changes = Report(inspection, self.server.folder).changes(action.path) | {"out_of_date": stale}
                self._send(msgspec.json.encode(changes), "application/json")
            case _:
                self._refuse(HTTPStatus.NOT_FOUND, "Open the address that `flawlens review` printed.")

    def handle_one_request(self) -> None:
        try:
            super().handle_one_request()
        except ConnectionError:  # the browser has moved on
            pass
        except (FlawlensError, OSError, msgspec.DecodeError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))

    def _route(self) -> list[str] | None:
        """The parts of the path after the secret. Another site's page fails on its Host, its Origin or the secret."""
        own = f"127.0.0.1:{self.server.server_port}"
        prefix, rest = self.path[: len(self.server.prefix)], self.path[len(self.server.prefix) :]
        ours = self.headers.get("Host") == own and self.headers.get("Origin") in (None, f"http://{own}")
        has_secret = secrets.compare_digest(prefix.encode(), self.server.prefix.encode())
        return rest.split("/") if ours and has_secret else None

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(message.encode(errors="replace"), "text/plain; charset=utf-8", status)

    def _send(self, body: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since each line would hold the secret."""
