"""The review page's server. Only this computer can reach it, and only a page that knows its secret address."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.core.output_folders import PICTURES, THUMBNAIL_NAME
from flawlens.core.schemas.review import Action
from flawlens.reporting.out_of_date import is_out_of_date
from flawlens.reporting.review_page import ReviewPage
from flawlens.serving.review_file_writer import FileWriter
from flawlens.workflows.review import ReviewSession, sole_review

MAX_REQUEST_BYTES = 10_000_000
HTML = "text/html; charset=utf-8"
WRONG_ADDRESS = "Open the address that `flawlens review` printed."
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class SyncRequest(msgspec.Struct):
    """What a page sends after each key, and once a second."""

    inspection: str  # the id of the one that it shows
    length: int  # of the log, when it last heard
    actions: list[Action] = []  # that it has not heard are saved


class ReviewServer(ThreadingHTTPServer):
    """Serves the folder `results` on loopback, at `port` or any free one. It holds the review lock until closed."""

    allow_reuse_address = os.name != "nt"  # on Windows it would let two servers share a port
    request_queue_size = 64  # a page asks for many thumbnails at once, and its actions must not be turned away

    def __init__(self, results: PathLike, port: int = 0) -> None:
        self.prefix = f"/{secrets.token_urlsafe(24)}/"
        with ExitStack() as self._held:
            self._held.enter_context(sole_review(results))
            self.session = ReviewSession(results)
            self.page = ReviewPage(self.session.results, self.session.folder)
            self.writer = FileWriter(self.session)
            self._held.callback(self.writer.close)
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

    @contextmanager
    def current_page(self) -> Iterator[ReviewPage]:
        """The page for what the folder holds now. No action is saved during the block."""
        with self.session.mutex:
            self.session.refresh()
            if self.page.results is not self.session.results:
                self.page = ReviewPage(self.session.results, self.session.folder)
            yield self.page

    def has_input(self, inspection_id: str, place: str) -> bool:
        """Whether the page shows the inspection of this id, and `place` is the index of one of its inputs."""
        inspection = self.page.results.inspection
        return inspection_id == inspection.id and place.isdecimal() and int(place) < len(inspection.inputs)

    def sync(self, request: SyncRequest) -> dict[str, object]:
        """Save the actions of a `request`, and answer with all that has changed since its page last heard."""
        refusals = self.session.save(request.inspection, request.actions) if request.actions else {}
        with self.current_page() as page:
            changes = self.session.changes_since(request.inspection, request.length)
            if changes is None:
                return {"refusals": refusals, "reload": True}
            return {
                "refusals": refusals,
                "drawn": page.drawn_ids(action.id for action in request.actions),
                "inputs": page.changed_inputs(changes),
                "history": page.history(),
                "files": {"outOfDate": is_out_of_date(self.session.folder), "fault": self.writer.fault},
            }


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        server = self.server
        match self._route():
            case [""]:
                server.writer.write_now()
                with server.current_page() as page:
                    html = page.html()
                self._send(html.encode(), HTML)
            case ["verdict"]:
                with server.current_page() as page:
                    html = page.verdict()
                self._send(html.encode(), HTML)
            case [folder, name] if folder == PICTURES and THUMBNAIL_NAME.fullmatch(name):
                self._send(server.page.thumbnail(name), "image/jpeg")
            case ["photo", inspection_id, place] if server.has_input(inspection_id, place):
                self._send(server.page.photo(int(place)), "image/jpeg")
            case _:
                self._refuse(HTTPStatus.NOT_FOUND, WRONG_ADDRESS)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        match self._route():
            case ["sync"] if length.isdecimal() and int(length) <= MAX_REQUEST_BYTES:
                request = msgspec.json.decode(self.rfile.read(int(length)), type=SyncRequest)
                try:
                    self._send(msgspec.json.encode(self.server.sync(request)), "application/json")
                finally:  # also if the page has gone, or only some actions were saved
                    if request.actions:
                        self.server.writer.after_saving()
            case _:
                self._refuse(HTTPStatus.NOT_FOUND, WRONG_ADDRESS)

    def handle_one_request(self) -> None:
        try:
            super().handle_one_request()
        except ConnectionError:  # the browser has moved on
            pass
        except msgspec.DecodeError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except (FlawlensError, OSError) as error:  # the page tries again
            self._refuse(HTTPStatus.CONFLICT, str(error))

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
